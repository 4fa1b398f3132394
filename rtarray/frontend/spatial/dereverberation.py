"""Weighted prediction error (WPE): subtract what earlier frames predict of the present one."""

import math

import numpy as np

from rtarray.frontend.history import History
from rtarray.frontend.spatial.matrices import accumulate, factorise, inner, mean_diagonal, solve
from rtarray.frontend.stft import BINS, BLOCK_FRAMES, BLOCK_S
from rtarray.simd.cache import kernel
from rtarray.simd.vector import LANES, SPLIT, aligned, conj, fill, load, power, store

DELAY_FRAMES = 2  # the direct sound and the earliest echoes are left alone
ORDER = 36  # taps times microphones, which is what the cost depends on
PREDICTED_BINS = 256  # rooms are drier above 4 kHz
MEMORY_S = 15.0
# In blocks; the tiles take turns. Once there is much evidence, a little more changes little.
SOLVE_EVERY, YOUNG_SOLVE_EVERY, YOUNG_BLOCKS = 16, 4, 64
RIDGE = 10.0  # in frames of evidence that there is no echo
POWER_FLOOR = 0.01  # of the delayed frames' power, so that no quiet frame outweighs the rest


class Dereverberator:
    def __init__(self, mics: int) -> None:
        self.taps = min(10, max(2, round(ORDER / mics)))
        order, tiles = self.taps * mics, PREDICTED_BINS // LANES
        self._span = BLOCK_FRAMES + DELAY_FRAMES + self.taps - 1
        self._past = History(self._span, (mics, BINS), np.complex64)
        self._covariance = aligned((tiles, order + mics, order), SPLIT)
        self._filters = aligned((tiles, mics, order), SPLIT)
        self._stacked = aligned((BLOCK_FRAMES, order + mics), SPLIT)
        self._factor = aligned((order, order), SPLIT)
        self._blocks = 0

    def push(self, spectra: np.ndarray, out: np.ndarray, is_idle: bool = False) -> None:
        """One block, (BLOCK_FRAMES, mics, bins). When idle, it only passes through."""
        out[:] = self._past.extend(BLOCK_FRAMES)[:] = spectra[..., :BINS]
        if is_idle:
            return
        past, forgetting = self._past.last(self._span), math.exp(-BLOCK_S / MEMORY_S)
        _predict(past, self._filters, forgetting, self._covariance, self._stacked, out)
        every = YOUNG_SOLVE_EVERY if self._blocks < YOUNG_BLOCKS else SOLVE_EVERY
        _fit(self._covariance, self._blocks % every, every, self._factor, self._filters)
        self._blocks += 1


@kernel
def _predict(
    past: np.ndarray,
    filters: np.ndarray,
    forgetting: float,
    covariance: np.ndarray,
    stacked: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the block's prediction error, and add the block to the weighted covariance.

    A stacked vector is the delayed frames, oldest first, and then the present one.
    """
    tiles, mics, order = filters.shape
    weights = np.empty((BLOCK_FRAMES, LANES), np.float32)
    for tile in range(tiles):
        f = tile * LANES
        for t in range(BLOCK_FRAMES):
            echo_power, error_power = fill(0.0), fill(0.0)
            for tap in range(order // mics):
                for m in range(mics):
                    delayed = load(past, (t + tap, m, f))
                    store(stacked, (t, tap * mics + m), delayed)
                    echo_power += power(delayed)
            for m in range(mics):
                present = load(past, (len(past) - BLOCK_FRAMES + t, m, f))
                store(stacked, (t, order + m), present)
                error = present - inner(filters[tile, m], stacked[t])
                store(out, (t, m, f), error)
                error_power += power(error)
            variance = error_power * (1 / mics) + echo_power * (POWER_FLOOR / order)
            store(weights, (t, 0), 1 / (variance + 1e-12))
        accumulate(covariance[tile], forgetting, stacked, weights)


@kernel
def _fit(
    covariance: np.ndarray, turn: int, every: int, factor: np.ndarray, filters: np.ndarray
) -> None:
    """Solve the normal equations of the tiles whose turn it is."""
    tiles, mics, order = filters.shape
    for tile in range(turn, tiles, every):
        factorise(covariance[tile], RIDGE + 1e-4 * mean_diagonal(covariance[tile]), factor)
        for m in range(mics):
            for i in range(order):
                store(filters, (tile, m, i), conj(load(covariance, (tile, order + m, i))))
            solve(factor, filters[tile, m], filters[tile, m])
