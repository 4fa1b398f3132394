"""The way from the loopback to each microphone, as a filter over frames in each bin.

It is fitted by least squares in which a frame counts by the inverse of its error's power. So the
customer's speech counts for next to nothing, and no detector of double talk is needed.
"""

import math

import numpy as np

from rtarray.frontend.spatial.matrices import accumulate, factorise, inner, solve, whiten
from rtarray.frontend.stft import BINS, BLOCK_FRAMES, BLOCK_S, QUIETEST_POWER
from rtarray.simd.cache import kernel
from rtarray.simd.vector import LANES, SPLIT, aligned, conj, fill, load, power, prefetch, store

TAPS, LEAD = 12, 1  # frames of the loopback, and how many come before the direct sound's
# Around the direct sound there are more: from the neighbouring bins, without which a window's
# leakage stops cancellation at 28 dB, and from the square and the cube, which stand for distortion.
DIRECT_TAPS, DEGREES = 3, 3
FORGETTING = math.exp(-BLOCK_S / 6.0)
MODEL_ERROR = 1e-3  # of the echo's power, so that no lucky frame outweighs the rest
RIDGE = 1e-4
SOLVE_EVERY, YOUNG_BLOCKS = 4, 48  # the tiles take turns, but not at first


class EchoPath:
    def __init__(self, mics: int, loopbacks: int) -> None:
        kinds = [(TAPS, 1, 0), (DIRECT_TAPS, 1, -1), (DIRECT_TAPS, 1, 1)]
        kinds += [(DIRECT_TAPS, degree, 0) for degree in range(2, DEGREES + 1)]
        # Each regressor's age in frames, its channel, and where its bins start.
        self._regressors = np.array(
            [
                (age, (degree - 1) * loopbacks + c, 1 + aside)
                for taps, degree, aside in kinds
                for c in range(loopbacks)
                for age in range(taps)
            ]
        )
        self._degrees = (self._regressors[:, 1] // loopbacks).tolist()
        order, tiles = len(self._regressors), BINS // LANES
        self._covariance = aligned((tiles, order + mics, order), SPLIT)
        self._factors = aligned((tiles, order, order), SPLIT)
        self._filters = aligned((tiles, mics, order), SPLIT)
        self._echo = aligned((BLOCK_FRAMES, mics, BINS), np.complex64)
        self._variance = aligned((BLOCK_FRAMES, BINS))
        self._blocks = 0

    def push(
        self, spectra: np.ndarray, played: np.ndarray, shares: np.ndarray, gains: list[float]
    ) -> tuple[np.ndarray, np.ndarray]:
        """The echo in a block (frames, mics, bins), and that estimate's variance (frames, bins).

        `played` is (frames, degrees times loopbacks, bins from -1), up to the block's youngest tap,
        and `gains` are each degree's prior power of a tap. A microphone with no share of the error
        keeps its filter.
        """
        self._blocks += 1
        every = 1 if self._blocks < YOUNG_BLOCKS else SOLVE_EVERY
        priors = np.array([gains[degree] for degree in self._degrees])
        _fit(self._covariance, priors, self._blocks % every, every, self._factors, self._filters)
        _predict(
            spectra, played, self._regressors, shares, self._filters, self._factors,
            self._covariance, self._echo, self._variance,
        )  # fmt: skip
        return self._echo, self._variance


@kernel
def _predict(
    spectra: np.ndarray,
    played: np.ndarray,
    regressors: np.ndarray,
    shares: np.ndarray,
    filters: np.ndarray,
    factors: np.ndarray,
    covariance: np.ndarray,
    echo: np.ndarray,
    variance: np.ndarray,
) -> None:
    tiles, mics, order = filters.shape
    stacked, whitened = np.empty((BLOCK_FRAMES, order + mics), SPLIT), np.empty(order, SPLIT)
    weights = np.empty((BLOCK_FRAMES, LANES), np.float32)
    for tile in range(tiles):
        f = tile * LANES
        for t in range(BLOCK_FRAMES):
            for i in range(t, order, BLOCK_FRAMES):
                for j in range(i + 1):
                    prefetch(factors, (tile + 1, i, j))
                for m in range(mics):
                    prefetch(filters, (tile + 1, m, i))
            now = len(played) - BLOCK_FRAMES + t
            for i in range(order):
                age, channel, first = regressors[i, 0], regressors[i, 1], regressors[i, 2]
                store(stacked, (t, i), load(played, (now - age, channel, first + f)))
            store(variance, (t, f), whiten(factors[tile], stacked[t], whitened))
            noise = fill(QUIETEST_POWER)
            for m in range(mics):
                estimate = inner(filters[tile, m], stacked[t])
                heard = load(spectra, (t, m, f)) if shares[m] else estimate
                store(echo, (t, m, f), estimate)
                store(stacked, (t, order + m), heard)
                noise += shares[m] * (power(heard - estimate) + MODEL_ERROR * power(estimate))
            store(weights, (t, 0), 1 / noise)
        accumulate(covariance[tile], FORGETTING, stacked, weights)


@kernel
def _fit(
    covariance: np.ndarray,
    priors: np.ndarray,
    turn: int,
    every: int,
    factors: np.ndarray,
    filters: np.ndarray,
) -> None:
    """Solve the normal equations of the tiles whose turn it is.

    The regressors differ vastly in size, so each is loaded by a share of its own power.
    """
    tiles, mics, order = filters.shape
    for tile in range(turn, tiles, every):
        factor = factors[tile]
        for i in range(order):
            for j in range(i):
                store(factor, (i, j), load(covariance, (tile, i, j)))
            store(factor, (i, i), load(covariance, (tile, i, i)) * (1 + RIDGE) + 1 / priors[i])
        factorise(factor, fill(1e-30), factor)
        for m in range(mics):
            for i in range(order):
                store(filters, (tile, m, i), conj(load(covariance, (tile, order + m, i))))
            solve(factor, filters[tile, m], filters[tile, m])
