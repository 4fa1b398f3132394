"""Weighted prediction error (WPE): subtract what earlier frames predict of the present one."""

import math
from typing import Any

import numpy as np

from rtarray.frontend.spatial.matrices import accumulate, factorise, inner, mean_diagonal, solve
from rtarray.frontend.stft import BINS, BLOCK_FRAMES, BLOCK_S
from rtarray.simd.cache import helper, kernel
from rtarray.simd.vector import LANES, SPLIT, aligned, conj, fill, load, power, prefetch, store

DELAY_FRAMES = 2  # the direct sound and the earliest echoes are left alone
ORDER = 36  # taps times microphones, which is what the cost depends on
PREDICTED_BINS = 256  # rooms are drier above 4 kHz
MEMORY_S = 15.0
FORGETTING = math.exp(-BLOCK_S / MEMORY_S)
# In blocks; the tiles take turns. Once there is much evidence, a little more changes little.
SOLVE_EVERY, YOUNG_SOLVE_EVERY, YOUNG_BLOCKS = 16, 4, 64
RIDGE = 10.0  # in frames of evidence that there is no echo
POWER_FLOOR = 0.01  # of the delayed frames' power, so that no quiet frame outweighs the rest


class Dereverberator:
    """A tile's covariance is needed only when it is solved for, and fetching it costs more than
    adding to it. So each tile's frames wait, and are all added when its turn comes.
    """

    def __init__(self, mics: int) -> None:
        self.taps = min(10, max(2, round(ORDER / mics)))
        order, tiles = self.taps * mics, PREDICTED_BINS // LANES
        waiting = SOLVE_EVERY * BLOCK_FRAMES
        self._past = aligned((tiles, (DELAY_FRAMES + self.taps - 1 + waiting) * mics), SPLIT)
        self._weights = aligned((tiles, waiting, LANES))
        self._waiting = np.zeros(tiles, int)  # frames
        self._covariance = aligned((tiles, order + mics, order), SPLIT)
        self._filters = aligned((tiles, mics, order), SPLIT)
        self._stacked = aligned((BLOCK_FRAMES, order + mics), SPLIT)
        self._factor = aligned((order, order), SPLIT)
        self._blocks = 0

    def push(self, spectra: np.ndarray, out: np.ndarray, is_idle: bool = False) -> None:
        """One block, (BLOCK_FRAMES, mics, bins). When idle, it only passes through."""
        every = YOUNG_SOLVE_EVERY if self._blocks < YOUNG_BLOCKS else SOLVE_EVERY
        _dereverberate(
            np.ascontiguousarray(spectra), is_idle, self._blocks % every, every,
            self._past, self._weights, self._waiting, self._covariance, self._filters,
            self._stacked, self._factor, out,
        )  # fmt: skip
        self._blocks += not is_idle


@kernel
def _dereverberate(
    spectra: np.ndarray,
    is_idle: bool,
    turn: int,
    every: int,
    past: np.ndarray,
    weights: np.ndarray,
    waiting: np.ndarray,
    covariance: np.ndarray,
    filters: np.ndarray,
    stacked: np.ndarray,
    factor: np.ndarray,
    out: np.ndarray,
) -> None:
    """A tile's `past` is its frames in a row, so a frame's delayed ones lie side by side."""
    tiles, mics, order = filters.shape
    reach = order + (DELAY_FRAMES - 1) * mics  # from the oldest delayed frame to the present one
    for t in range(BLOCK_FRAMES):
        for m in range(mics):
            for f in range(0 if is_idle else PREDICTED_BINS, BINS, LANES):
                store(out, (t, m, f), load(spectra, (t, m, f)))
    for tile in range(tiles):
        f, row, frames = tile * LANES, past[tile], waiting[tile]
        for i in range(reach + BLOCK_FRAMES * mics):
            prefetch(past, (tile + 1, waiting[min(tile + 1, tiles - 1)] * mics + i))
        for t in range(BLOCK_FRAMES):
            delayed = row[(frames + t) * mics :]
            for m in range(mics):
                store(delayed, (reach + m,), load(spectra, (t, m, f)))
            if not is_idle:
                for m in range(mics):
                    for i in range(t, order, BLOCK_FRAMES):
                        prefetch(filters, (tile + 1, m, i))
                weight = _predict(delayed, reach, filters[tile], out[t], f)
                store(weights, (tile, frames + t, 0), weight)
        waiting[tile] = end = frames + BLOCK_FRAMES
        if is_idle or tile % every == turn or end == weights.shape[1]:
            learnt = weights[tile, : frames if is_idle else end]
            _learn(row, reach, learnt, stacked, covariance[tile])
            for i in range(reach):
                store(row, (i,), load(row, (end * mics + i,)))
            waiting[tile] = 0
            if not is_idle:
                _fit(covariance[tile], factor, filters[tile])


@helper
def _predict(delayed: Any, reach: int, filters: Any, out: Any, f: int) -> Any:
    """Write one frame's prediction error. Returns the frame's weight."""
    mics, order = filters.shape
    echo_power, error_power = fill(0.0), fill(0.0)
    for i in range(order):
        echo_power += power(load(delayed, (i,)))
    for m in range(mics):
        error = load(delayed, (reach + m,)) - inner(filters[m], delayed)
        store(out, (m, f), error)
        error_power += power(error)
    return 1 / (error_power * (1 / mics) + echo_power * (POWER_FLOOR / order) + 1e-12)


@helper
def _learn(past: Any, reach: int, weights: Any, stacked: Any, covariance: Any) -> None:
    """A stacked vector is the delayed frames, oldest first, and then the present one."""
    size, order = covariance.shape
    mics = size - order
    for first in range(0, len(weights), BLOCK_FRAMES):
        for t in range(BLOCK_FRAMES):
            for i in range(size):
                at = (first + t) * mics + (i if i < order else reach + i - order)
                store(stacked, (t, i), load(past, (at,)))
        accumulate(covariance, FORGETTING, stacked, weights[first:])


@helper
def _fit(covariance: Any, factor: Any, filters: Any) -> None:
    """Solve the normal equations."""
    mics, order = filters.shape
    factorise(covariance, RIDGE + 1e-4 * mean_diagonal(covariance), factor)
    for m in range(mics):
        for i in range(order):
            store(filters, (m, i), conj(load(covariance, (order + m, i))))
        solve(factor, filters[m], filters[m])
