"""Masks by online fuzzy c-means on the bins' directions, refined by each bin's neighbourhood.

These are equations 4 to 7 of the evidence-model paper, with softness q = 2. Class 0 has no centre:
it lies at one fixed distance from every bin, and takes those that are no talker's.
"""

from typing import Any

import numpy as np

from rtarray.simd.cache import helper, kernel
from rtarray.simd.vector import LANES, fill, larger, load, smaller, store, total

PASSES = 5
BETA = 10  # alpha is 1
SIDE_BINS = 12  # the neighbourhood is 25 bins by 10 frames
PAST_FRAMES, FUTURE_FRAMES = 5, 4
NOBODY_DISTANCES = (0.4, 0.8, 1.0)  # for directions along one, two and three axes


@kernel
def memberships(directions: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Equation 4. (frames, axes, bins) and (talkers, axes) give (frames, 1 + talkers, bins)."""
    frames, axes, bins = directions.shape
    out = np.empty((frames, 1 + len(centres), bins), np.float32)
    for t in range(frames):
        for f in range(0, bins, LANES):
            summed = fill(NOBODY_DISTANCES[axes - 1] ** -2)
            store(out, (t, 0, f), summed)
            for k in range(len(centres)):
                squared = fill(1e-6)
                for a in range(axes):
                    gap = load(directions, (t, a, f)) - centres[k, a]
                    squared += gap * gap
                store(out, (t, 1 + k, f), 1 / squared)
                summed += 1 / squared
            for k in range(1 + len(centres)):
                store(out, (t, k, f), load(out, (t, k, f)) / summed)
    return out


@kernel
def refined(members: np.ndarray) -> np.ndarray:
    """Equations 6 and 7. A neighbourhood is cut short at the edges of (frames, classes, bins)."""
    frames, classes, bins = members.shape
    out, row = np.empty_like(members), np.zeros(bins + 2 * SIDE_BINS, np.float32)
    for t in range(frames):
        for k in range(classes):
            for f in range(0, bins, LANES):
                column = fill(0.0)
                for near in range(max(0, t - PAST_FRAMES), min(frames, t + FUTURE_FRAMES + 1)):
                    column += load(members, (near, k, f))
                store(row, (SIDE_BINS + f,), column)
            for f in range(0, bins, LANES):
                support, weighted = fill(0.0), load(members, (t, k, f))
                for near in range(f, f + 2 * SIDE_BINS + 1):
                    support += load(row, (near,))
                for _ in range(BETA):
                    weighted *= support
                store(out, (t, k, f), weighted)
        for f in range(0, bins, LANES):
            summed = fill(1e-30)
            for k in range(classes):
                summed += load(out, (t, k, f))
            for k in range(classes):
                store(out, (t, k, f), load(out, (t, k, f)) / summed)
    return out


@kernel
def moments(directions: np.ndarray, members: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The sums of equation 5 with the bins weighted: (talkers, axes + 1), the last its divisor."""
    frames, axes, bins = directions.shape
    out = np.zeros((members.shape[1] - 1, axes + 1))
    for k in range(len(out)):
        for a in range(axes + 1):
            summed = fill(0.0)
            for t in range(frames):
                for f in range(0, bins, LANES):
                    share = load(members, (t, 1 + k, f))
                    value = load(directions, (t, a, f)) if a < axes else fill(1.0)
                    summed += share * share * value * load(weights, (f,))
            out[k, a] = total(summed)
    return out


@kernel
def cluster(
    directions: np.ndarray, fresh: int, weights: np.ndarray, sums: np.ndarray, centres: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The masks of `directions`, and the moments of the `fresh` frames before the look-ahead.

    `sums` holds the moments of all earlier frames. Each pass moves `centres`.
    """
    span = slice(len(directions) - FUTURE_FRAMES - fresh, len(directions) - FUTURE_FRAMES)
    members = memberships(directions, centres)
    for _ in range(PASSES):
        latest = moments(directions[span], members[span], weights)
        centres[:] = (sums + latest)[:, :-1] / (sums + latest)[:, -1:]
        members = refined(memberships(directions, centres))
    return median_filtered(members), latest


@helper
def _sorted(a: Any, b: Any, c: Any) -> tuple[Any, Any, Any]:
    low, high = smaller(a, b), larger(a, b)
    return smaller(low, c), larger(low, smaller(high, c)), larger(high, c)


@kernel
def median_filtered(members: np.ndarray) -> np.ndarray:
    """The median of three frames by three bins, with the edges repeated."""
    frames, classes, bins = members.shape
    out, ranked = np.empty_like(members), np.empty((3, bins + 2), np.float32)
    for t in range(frames):
        before, after = max(0, t - 1), min(frames - 1, t + 1)
        for k in range(classes):
            for f in range(0, bins, LANES):
                column = _sorted(
                    load(members, (before, k, f)),
                    load(members, (t, k, f)),
                    load(members, (after, k, f)),
                )
                for rank in range(3):
                    store(ranked, (rank, f + 1), column[rank])
            for rank in range(3):
                ranked[rank, 0], ranked[rank, -1] = ranked[rank, 1], ranked[rank, -2]
            for f in range(0, bins, LANES):
                store(
                    out,
                    (t, k, f),
                    _sorted(
                        _across(ranked, 0, f)[2], _across(ranked, 1, f)[1], _across(ranked, 2, f)[0]
                    )[1],
                )
    return out


@helper
def _across(ranked: np.ndarray, rank: int, f: int) -> tuple[Any, Any, Any]:
    return _sorted(
        load(ranked, (rank, f)), load(ranked, (rank, f + 1)), load(ranked, (rank, f + 2))
    )
