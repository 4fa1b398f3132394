"""How likely a word on the best path is to be right, estimated with hindsight.

The network looks too briefly ahead to be sure of a word while it lasts, so a word's mean posterior
is a poor guide. A tiny classifier sees instead how the posteriors run before, through and
after the word. It is not told which digit that is, so it can learn nothing of their order.
"""

from collections.abc import Mapping

import numpy as np

from rtarray.acoustic.perceptron import Perceptron
from rtarray.acoustic.units import Graph
from rtarray.decoding.search import HORIZON, Search, Segment
from rtarray.simd.cache import kernel

# The edges of the spans that are described, in steps from the word's start and from its end.
BEFORE, AFTER = (-160, -60, -20, -6, 0), (0, 3, 7, 12)
INSIDE = 4  # spans
SPANS = len(BEFORE) - 1 + INSIDE + len(AFTER) - 1
WORD_FEATURES = 8 * SPANS + 8
NAME = "judge"  # in model files


def word_features(search: Search, word: Segment) -> np.ndarray:
    """All of about unit size, (WORD_FEATURES,). Before a talker was heard, they were silent."""
    parts = search.graph.parts
    return np.asarray(
        _word_features(
            search.posteriors, search.steps, parts[word.unit], *search.graph.not_words,
            word.start, word.end,
        )
    )  # fmt: skip


class WordConfidence:
    def __init__(self, arrays: Mapping[str, np.ndarray], graph: Graph) -> None:
        self._classifier = Perceptron(arrays, NAME, WORD_FEATURES)
        if len(graph.not_words) < 2:
            raise ValueError("it has no unit for silence, or none for other speech")

    def __call__(self, search: Search, word: Segment) -> float:
        return self._classifier(word_features(search, word))


@kernel
def _word_features(
    posteriors: np.ndarray,
    steps: int,
    parts: np.ndarray,
    silence: int,
    filler: int,
    start: int,
    end: int,
) -> np.ndarray:
    """For each span, the mean posteriors of the word, silence, other speech and other digits, and
    their logs. A span beyond the record takes its nearest step. Then how well each part of the
    word was heard, and how long the word is and has been over.
    """
    edges = [start + offset for offset in BEFORE]
    edges += [start + (end - start) * k // INSIDE for k in range(1, INSIDE)]
    edges += [end + offset for offset in AFTER]
    out, oldest = np.empty(WORD_FEATURES, np.float32), steps - HORIZON
    for span in range(SPANS):
        first = min(max(edges[span], oldest), steps - 1)
        count = max(1, min(edges[span + 1], steps) - first)
        own = quiet = talk = 0.0
        for step in range(first, first + count):
            row = posteriors[step % HORIZON]
            quiet, talk = quiet + row[silence] + (step < 0), talk + row[filler]
            for part in parts:
                own += row[part]
        for k, summed in enumerate((own, quiet, talk, max(0.0, count - own - quiet - talk))):
            out[8 * span + k] = 2 * summed / count - 0.5
            out[8 * span + 4 + k] = np.log(summed / count + 0.01) / 2 + 1
    peaks, sums = np.zeros(len(parts)), np.zeros(len(parts))
    for step in range(max(start, oldest), end):
        for k, part in enumerate(parts):
            peaks[k] = max(peaks[k], posteriors[step % HORIZON, part])
            sums[k] += posteriors[step % HORIZON, part]
    for k, peak in enumerate((min(peaks), sum(peaks) / len(peaks), peaks[0], peaks[-1])):
        out[8 * SPANS + k] = 2 * peak - 1
    out[-4], out[-3] = np.log(min(sums) + 0.01), np.log(end - start) - 2.3
    out[-2], out[-1] = min(steps - end, AFTER[-1]) / 6 - 1, steps == end
    return out
