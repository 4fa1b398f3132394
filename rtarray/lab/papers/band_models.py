"""The sub-band paper's recogniser: whole-word HMMs of clean MFCCs, for each band and for all."""

from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rtarray.acoustic.bands import word_scores
from rtarray.acoustic.gaussians import Mixtures
from rtarray.acoustic.units import Graph
from rtarray.acoustic.vocabulary import WORDS
from rtarray.frontend.features.mel import MelBank, cosines
from rtarray.frontend.features.subband import EDGES_HZ
from rtarray.frontend.stft import HOP, WINDOW
from rtarray.lab.data.corpus import Utterance
from rtarray.lab.simulate.utterances import retimed
from rtarray.lab.train.evidence import with_deltas
from rtarray.lab.train.hmms import Example, Recipe, assembled, first_cuts, fit_hmms

MFCC_WINDOW, MFCC_HOP = 400, 160  # the daemon's 64 ms would blur the consonants
STATES = 18
FLOOR = 1e-7
RECIPE = Recipe(mixes=8, iterations=0)
# The edges, filters and cepstra of each band, and then of the full band.
_SETS = [
    (MelBank(filters, EDGES_HZ[low], EDGES_HZ[high]), cosines(filters, count))
    for low, high, filters, count in [
        (0, 1, 12, 7), (1, 2, 10, 6), (2, 3, 10, 6), (3, 4, 8, 5), (0, 4, 26, 13),
    ]
]  # fmt: skip
_HANN = np.hanning(MFCC_WINDOW).astype(np.float32)


def described(samples: np.ndarray) -> list[np.ndarray]:
    """One utterance's MFCCs, less their mean, with deltas and their deltas, for each set."""
    frames = sliding_window_view(np.pad(samples, (MFCC_WINDOW, 0)), MFCC_WINDOW)[::MFCC_HOP]
    powers = np.abs(np.fft.rfft(frames * _HANN, WINDOW, norm="ortho")) ** 2
    floor, sets = FLOOR * _SETS[-1][0](powers).sum(axis=1).max(), []
    for bank, transform in _SETS:
        cepstra = np.log(bank(powers) + floor) @ transform
        statics, deltas = np.hsplit(with_deltas(cepstra - cepstra.mean(axis=0)), 2)
        sets.append(np.hstack([statics, with_deltas(deltas)]))
    return sets


class BandModels:
    def __init__(self, turns: Iterable[Utterance]) -> None:
        examples, self._sets = [], []
        for turn in turns:
            sets = described(turn.samples)
            cuts = first_cuts(retimed(turn.words, HOP / MFCC_HOP, 0), len(sets[0]))
            examples.append([Example(values, cuts) for values in sets])
        for own in zip(*examples, strict=True):
            hmms = fit_hmms(
                list(own), RECIPE.mixes, RECIPE.iterations, lambda n: STATES if n in WORDS else 1
            )
            units, arrays = assembled(hmms, RECIPE)
            self._sets.append((Graph(units), Mixtures(**arrays)))

    def likelihoods(self, samples: np.ndarray) -> np.ndarray:
        """Of zero to nine, as logs: (bands + 1, 10), with the full band last."""
        pairs = zip(self._sets, described(samples), strict=True)
        scores = [(graph, mixtures.score_plainly(values)) for (graph, mixtures), values in pairs]
        rows = [word_scores(graph, np.ascontiguousarray(s[:, None])) for graph, s in scores]
        return np.vstack(rows)[:, :10]
