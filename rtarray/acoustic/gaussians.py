"""Emission scores of Gaussian mixtures under Gauss-Uniform evidence (the paper's equation 18).

Dirac-Uniform evidence is the case of zero variance, and a plain mixture is that at weight one.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rtarray.acoustic.scorers import Separately
from rtarray.simd.cache import helper, kernel
from rtarray.simd.math import exp, log, normal_tail
from rtarray.simd.vector import LANES, aligned_copy, fill, larger, load, sqrt, store

DELTA = np.array([-2, -1, 0, 1, 2], np.float32) / 10  # the slope through five frames
UNBOUNDED_DENSITY = 0.5  # of a feature about which nothing is known
NARROWEST_BOUNDS = 0.5
FLOOR = 1e-12  # of one feature's likelihood; also keeps a pair's product within float32


class Mixtures:
    """Diagonal mixtures, one per state: weights (states, mixes); means and variances
    (states, mixes, features). They are held with the states as lanes.
    """

    def __init__(self, weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> None:
        if means.ndim != 3 or means.shape != variances.shape or weights.shape != means.shape[:2]:
            raise ValueError("the mixtures' arrays do not fit together")
        if not (variances > 0).all() or not (weights >= 0).all():
            raise ValueError("a variance or a weight is out of range")
        self.states, _, self.features = means.shape

        def in_lanes(array: np.ndarray) -> np.ndarray:
            padded = np.pad(
                array, [(0, -self.states % LANES)] + [(0, 0)] * (array.ndim - 1), "edge"
            )
            moved = np.moveaxis(padded.reshape(-1, LANES, *array.shape[1:]), 1, -1)
            return aligned_copy(moved, np.float32)

        self._log_weights = in_lanes(np.log(weights + 1e-30))
        self._peaks = self._log_weights + in_lanes(-0.5 * np.log(2 * np.pi * variances).sum(axis=2))
        self._gaussians = in_lanes(np.stack([means, variances, variances**-0.5], axis=-1))

    def score(
        self, mean: np.ndarray, variance: np.ndarray, weight: np.ndarray, upper: np.ndarray
    ) -> np.ndarray:
        """Log-likelihoods (frames, states) of evidence (frames, features).

        The leading features, as many as `upper` has, lie between zero and it.
        """
        scores = _score(mean, variance, weight, upper, self._log_weights, self._gaussians)
        return np.asarray(scores[:, : self.states])

    def score_plainly(self, features: np.ndarray) -> np.ndarray:
        """What `score` gives at zero variance and weight one, many times faster."""
        features = np.ascontiguousarray(features, np.float32)
        return np.asarray(_score_plainly(features, self._peaks, self._gaussians)[:, : self.states])


def slopes(values: np.ndarray, taps: np.ndarray = DELTA) -> np.ndarray:
    """(frames, features) filtered along time, for the frames that have every neighbour."""
    count = max(0, len(values) - len(taps) + 1)
    return np.asarray(sum(tap * values[k : k + count] for k, tap in enumerate(taps)))


class EvidenceModel:
    def __init__(self, arrays: Mapping[str, np.ndarray], width: int, emissions: int) -> None:
        self.mixtures = Mixtures(arrays["weights"], arrays["means"], arrays["variances"])
        self.scale = float(
            arrays["scale"]
        )  # neighbouring bands and frames are far from independent
        if (self.mixtures.states, 2 * self.mixtures.features) != (emissions, width):
            raise ValueError("the mixtures do not fit the features or the units")

    def scorer(self) -> Separately[EvidenceScorer]:
        return Separately(lambda: EvidenceScorer(self))


class EvidenceScorer:
    """One talker's state: the frames that the next deltas need."""

    def __init__(self, model: EvidenceModel) -> None:
        self._model = model
        self._recent: np.ndarray | None = None

    def push(self, features: np.ndarray) -> np.ndarray:
        side = len(DELTA) // 2
        before = features[[0] * side] if self._recent is None else self._recent
        window = np.concatenate([before, features])
        self._recent = window[-2 * side :]
        mean, variance, weight, upper = window.reshape(len(window), 4, -1).swapaxes(0, 1)
        middle = slice(side, -side)
        delta_weight = slopes(weight, np.abs(DELTA) / np.abs(DELTA).sum())
        return self._model.scale * self._model.mixtures.score(
            np.hstack([mean[middle], slopes(mean)]),
            np.hstack([variance[middle], slopes(variance, DELTA**2)]),
            np.hstack([weight[middle], delta_weight]),
            upper[middle].copy(),
        )


@kernel
def _score(
    mean: np.ndarray,
    variance: np.ndarray,
    weight: np.ndarray,
    upper: np.ndarray,
    log_weights: np.ndarray,
    gaussians: np.ndarray,
) -> np.ndarray:
    frames, features = mean.shape
    tiles, mixes, _ = log_weights.shape
    out = np.empty((frames, tiles * LANES), np.float32)
    components = np.empty((mixes, LANES), np.float32)
    for tile in range(tiles):
        for t in range(frames):
            for mix in range(mixes):
                summed, product = load(log_weights, (tile, mix, 0)), fill(1.0)
                for i in range(features):
                    centre = load(gaussians, (tile, mix, i, 0, 0))
                    sharpness = 1 / sqrt(load(gaussians, (tile, mix, i, 1, 0)) + variance[t, i])
                    z = (mean[t, i] - centre) * sharpness
                    likelihood = (
                        exp(-0.5 * z * z) * sharpness * (weight[t, i] / math.sqrt(2 * math.pi))
                    )
                    if i < upper.shape[1]:
                        bound = max(upper[t, i], NARROWEST_BOUNDS)
                        z = (bound - centre) * load(gaussians, (tile, mix, i, 2, 0))
                        tail = normal_tail(z)
                        # Features are floored at zero, so a Gaussian's mass below it counts too.
                        inside = tail + (z > 0) * (1 - 2 * tail)
                        likelihood += inside * ((1 - weight[t, i]) / bound)
                    else:
                        likelihood += (1 - weight[t, i]) * UNBOUNDED_DENSITY
                    product *= larger(likelihood, FLOOR)
                    if i % 2 or i == features - 1:
                        summed, product = summed + log(product), fill(1.0)
                store(components, (mix, 0), summed)
            store(out, (t, tile * LANES), _log_sum(components))
    return out


@kernel
def _score_plainly(features: np.ndarray, peaks: np.ndarray, gaussians: np.ndarray) -> np.ndarray:
    tiles, mixes, _ = peaks.shape
    out = np.empty((len(features), tiles * LANES), np.float32)
    components = np.empty((mixes, LANES), np.float32)
    for tile in range(tiles):
        for t in range(len(features)):
            for mix in range(mixes):
                distance = fill(0.0)
                for i in range(features.shape[1]):
                    z = features[t, i] - load(gaussians, (tile, mix, i, 0, 0))
                    z *= load(gaussians, (tile, mix, i, 2, 0))
                    distance += z * z
                store(components, (mix, 0), load(peaks, (tile, mix, 0)) - 0.5 * distance)
            store(out, (t, tile * LANES), _log_sum(components))
    return out


@helper
def _log_sum(logs: np.ndarray) -> Any:
    best, summed = fill(-np.inf), fill(0.0)
    for row in range(len(logs)):
        best = larger(load(logs, (row, 0)), best)
    for row in range(len(logs)):
        summed += exp(load(logs, (row, 0)) - best)
    return best + log(summed)
