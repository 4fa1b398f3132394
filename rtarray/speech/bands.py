"""Emission scores from one set of mixtures for each band, weighted by the bands' shares of speech:
equations 10 and 16 of the sub-band paper.
"""

from collections.abc import Mapping

import numpy as np

from rtarray.lanes import kernel
from rtarray.spatial.history import History
from rtarray.speech.gaussians import DELTA, Mixtures, slopes
from rtarray.speech.grammar import SILENCE
from rtarray.speech.network import STRIDE
from rtarray.speech.scorers import Separately
from rtarray.speech.viterbi import Graph
from rtarray.speech.vocabulary import WORDS

SIDE = len(DELTA) - 1  # frames that slopes of slopes need before and after
LEAST_SHARE = 0.05
SCORES_KEPT, SHARES_KEPT = 128, 2048  # steps
MARGIN_STEPS = 4  # around a lone word, within which each band may place it


def with_slopes(window: np.ndarray) -> np.ndarray:
    """Features, slopes and slopes of slopes, at each step but for SIDE frames at either end."""
    first = slopes(window)
    parts = [window[SIDE:-SIDE], first[SIDE // 2 : -SIDE // 2], slopes(first)]
    return np.concatenate(parts, axis=-1)[::STRIDE]


def weights_of(shares: np.ndarray) -> np.ndarray:
    """Equation 16, along the last axis."""
    shares = np.maximum(shares, LEAST_SHARE)
    return np.asarray(shares / shares.sum(axis=-1, keepdims=True))


class BandModel:
    """`bands` says which band's mixtures each column of `with_slopes` belongs to. States from
    `emissions - 1` on are all other speech.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray], width: int, emissions: int) -> None:
        weights, means, variances = arrays["weights"], arrays["means"], arrays["variances"]
        bands, self.scale = arrays["bands"], float(arrays["scale"])
        if (
            weights.ndim != 3
            or not means.shape == variances.shape == (*weights.shape[1:], 3 * width)
            or len(means) < emissions
            or bands.shape != (3 * width,)
            or set(bands.tolist()) != set(range(len(weights)))
        ):
            raise ValueError("the mixtures do not fit the features or the units")
        self._columns = [np.flatnonzero(bands == band) for band in range(len(weights))]
        self._mixtures = [
            Mixtures(weights[band], means[..., columns], variances[..., columns])
            for band, columns in enumerate(self._columns)
        ]
        self.shape, self.emissions = weights.shape[:2], emissions

    def score(self, vectors: np.ndarray) -> np.ndarray:
        """Log-likelihoods (steps, bands, states)."""
        pairs = zip(self._mixtures, self._columns, strict=True)
        return self.scale * np.stack([m.score_plainly(vectors[:, c]) for m, c in pairs], axis=1)

    def scorer(self) -> "Separately[BandScorer]":
        return Separately(lambda: BandScorer(self), STRIDE)


class BandScorer:
    """One talker's state. The last features are the bands' shares."""

    def __init__(self, model: BandModel) -> None:
        self._model, self._steps = model, 0
        self._recent: np.ndarray | None = None
        self._scores = History(SCORES_KEPT, model.shape)
        self._shares = History(SHARES_KEPT, model.shape[:1])

    def push(self, features: np.ndarray) -> np.ndarray:
        """Weighted frame by frame."""
        window = np.concatenate(
            [features[[0] * SIDE] if self._recent is None else self._recent, features]
        )
        self._recent = window[-2 * SIDE :]
        scores, shares = (
            self._model.score(with_slopes(window)),
            window[SIDE:-SIDE:STRIDE, -self._model.shape[0] :],
        )
        for history, values in ((self._scores, scores), (self._shares, shares)):
            history.extend(len(values[-SCORES_KEPT:]))[:] = values[-SCORES_KEPT:]
        self._steps += len(scores)
        weighted, other = (weights_of(shares)[:, None] @ scores)[:, 0], self._model.emissions - 1
        weighted[:, other] = np.logaddexp.reduce(weighted[:, other:], axis=1)
        return np.ascontiguousarray(weighted[:, : other + 1])

    def weights(self, start: int, end: int) -> np.ndarray:
        """The bands' weights for the word between those steps."""
        shares = self._shares.last(min(SHARES_KEPT, max(1, self._steps - start)))
        return weights_of(shares[: max(1, end - start)].mean(axis=0))

    def lone_word(self, graph: Graph, start: int, end: int) -> str:
        """Each band searched on its own, and their verdicts weighted as a whole."""
        back = min(SCORES_KEPT, self._steps, self._steps - start + MARGIN_STEPS)
        scores = self._scores.last(back)[: max(0, end - self._steps + back) + MARGIN_STEPS]
        return WORDS[int((self.weights(start, end) @ word_scores(graph, scores)).argmax())]


def word_scores(graph: Graph, scores: np.ndarray) -> np.ndarray:
    """The log-likelihood of each of WORDS, alone between silences, in each band: (bands, words)."""
    names = [unit.name for unit in graph.units]
    spans = np.array([graph.edges[names.index(name) :][:2] for name in WORDS])
    silence = graph.emissions[graph.edges[names.index(SILENCE)]]
    return np.asarray(_word_scores(scores, spans, graph.emissions, graph.moves, silence))


@kernel
def _word_scores(
    scores: np.ndarray, spans: np.ndarray, emissions: np.ndarray, moves: np.ndarray, silence: int
) -> np.ndarray:
    frames, bands, _ = scores.shape
    out = np.empty((bands, len(spans)))
    for band in range(bands):
        for word in range(len(spans)):
            first, end = spans[word]
            before, after, inside = 0.0, -1e9, np.full(end - first, -1e9)
            for t in range(frames):
                after = max(after, inside[-1] + moves[1, end - 1]) + scores[t, band, silence]
                for s in range(end - 1, first - 1, -1):
                    moved = inside[s - first - 1] + moves[1, s - 1] if s > first else before
                    stayed = inside[s - first] + moves[0, s]
                    inside[s - first] = max(moved, stayed) + scores[t, band, emissions[s]]
                before += scores[t, band, silence]
            out[band, word] = max(after, inside[-1])
    return out
