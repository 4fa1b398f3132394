"""Any transcript, held against the first pass's scores."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rtarray.acoustic.layers import times
from rtarray.acoustic.phones import CLASSES, CLASSES_OF, SAME_SOUND, SILENCE_CLASS, Lexicon
from rtarray.simd.cache import kernel
from rtarray.simd.vector import LANES

FLOOR = -7.0  # of a log posterior
MISTAKEN = 0.3  # the weight of a sound's posterior in digits for other words, and the reverse
UNKNOWN = 0.2  # the weight of all other speech, for a word that is not in the lexicon
_SHARING = np.eye(CLASSES, CLASSES + LANES - CLASSES % LANES, dtype=np.float32)
_SHARING[range(SILENCE_CLASS), SAME_SOUND] = _SHARING[SAME_SOUND, range(SILENCE_CLASS)] = MISTAKEN
_SHARING[SILENCE_CLASS + 1 :, CLASSES] = UNKNOWN


class Alignment(NamedTuple):
    deficit: float  # how far its score is under that of each step's likeliest class
    edges: list[tuple[int, int]]  # each word's steps


class Aligner:
    """For the network's scores of one utterance."""

    def __init__(self, lexicon: Lexicon, scores: np.ndarray) -> None:
        posteriors = np.exp(np.maximum(np.delete(scores, SILENCE_CLASS + 1, axis=1), -30))
        logs = np.log(times(posteriors, _SHARING)[:, : CLASSES + 1])
        self._lexicon, self._scores = lexicon, np.maximum(logs - logs.max(axis=1)[:, None], FLOOR)

    def align(self, words: Sequence[str]) -> Alignment:
        chain, pauses = [SILENCE_CLASS], [0]
        for word in words:
            chain += CLASSES_OF.get(word) or self._lexicon.classes(word) or [CLASSES] * len(word)
            pauses.append(len(chain))
            chain.append(SILENCE_CLASS)
        classes = np.array(chain)
        score, firsts = _forced(self._scores, classes, classes == SILENCE_CLASS)
        edges = [
            (int(firsts[before + 1]), int(firsts[after])) for before, after in pairwise(pauses)
        ]
        return Alignment(min(-score, -FLOOR * len(self._scores)), edges)


@kernel
def _forced(
    scores: np.ndarray, chain: np.ndarray, is_optional: np.ndarray
) -> tuple[float, np.ndarray]:
    """The best path through a chain of emissions: its score, and the step at which it reaches or
    passes each state.
    """
    steps, states = len(scores), len(chain)
    best, moves = np.full(states, -1e9), np.zeros((steps, states), np.int8)
    for t in range(steps):
        for s in range(states - 1, -1, -1):
            if t == 0:
                best[s] = 0.0 if s < 2 else -1e9
            for back in range(1, min(s, 1 + is_optional[s - 1]) + 1 if t else 0):
                if best[s - back] > best[s]:
                    best[s], moves[t, s] = best[s - back], back
            best[s] += scores[t, chain[s]]
    s = states - 2 if states > 1 and best[-2] > best[-1] else states - 1
    score, firsts = best[s], np.full(states, steps)
    for t in range(steps - 1, -1, -1):
        firsts[s] = t
        if moves[t, s] == 2:
            firsts[s - 1] = t
        s -= moves[t, s]
    for state in range(s):
        firsts[state] = 0
    return score, firsts
