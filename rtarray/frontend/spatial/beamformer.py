"""Covariances from masks, distortionless weights from covariances, and beams from weights."""

from typing import Any

import numpy as np

from rtarray.frontend.spatial.matrices import (
    accumulate,
    factorise,
    gather,
    inner,
    mean_diagonal,
    multiply,
    solve,
)
from rtarray.frontend.stft import BLOCK_FRAMES
from rtarray.simd.cache import helper, kernel
from rtarray.simd.vector import LANES, SPLIT, conj, fill, load, power, real, sqrt, store

ANCHOR = 0.5  # the pull of the cautious beam on a learnt one


@kernel
def update_covariance(
    spectra: np.ndarray, weights: np.ndarray, forgetting: float, covariance: np.ndarray
) -> None:
    """covariance = forgetting * covariance + sum(weight x x^H), over one block.

    spectra (frames, mics, bins); weights (frames, bins); covariance (tiles, mics, mics).
    """
    tiles, mics, _ = covariance.shape
    vectors = np.empty((BLOCK_FRAMES, mics), SPLIT)
    tile_weights = np.empty((BLOCK_FRAMES, LANES), np.float32)
    for tile in range(tiles):
        gather(spectra, tile * LANES, vectors)
        for t in range(BLOCK_FRAMES):
            store(tile_weights, (t, 0), load(weights, (t, tile * LANES)) + 1e-20)
        accumulate(covariance[tile], forgetting, vectors, tile_weights)


@kernel
def distortionless(
    noise: np.ndarray, steering: np.ndarray, loading: float, weights: np.ndarray
) -> None:
    """weights = R^-1 a / (a^H R^-1 a), where R is `noise` plus `loading` times its mean diagonal.

    noise (tiles, mics, mics); steering and weights (tiles, mics).
    """
    tiles, mics = steering.shape
    factor = np.empty((mics, mics), SPLIT)
    for tile in range(tiles):
        factorise(noise[tile], loading * mean_diagonal(noise[tile]) + 1e-20, factor)
        scale = 1 / solve(factor, steering[tile], weights[tile])
        for m in range(mics):
            store(weights, (tile, m), load(weights, (tile, m)) * scale)


@kernel
def learn_steering(
    target: np.ndarray, weights: np.ndarray, cautious: np.ndarray, steering: np.ndarray
) -> None:
    """The steering vector that the talker's covariance implies, with a mean power of one.

    In turn with `distortionless`, this is the power method for the beam of greatest SNR. Each step
    starts nearer the `cautious` weights, so where that covariance says nothing, they result.
    Pulling the steering vector itself towards the direct path would lose the superdirective gain.
    """
    tiles, mics = steering.shape
    start = np.empty(mics, SPLIT)
    for tile in range(tiles):
        learnt, scale = steering[tile], 1 / (mean_diagonal(target[tile]) + 1e-30)
        for m in range(mics):
            pulled = (1 - ANCHOR) * load(weights, (tile, m)) + ANCHOR * load(cautious, (tile, m))
            store(start, (m,), pulled * scale)  # the scale keeps squares within float32
        multiply(target[tile], start, learnt)
        gain, length = inner(cautious[tile], learnt), real(inner(learnt, learnt))
        turn = conj(gain) * sqrt(mics / (length * power(gain) + 1e-30))
        for m in range(mics):
            store(learnt, (m,), load(learnt, (m,)) * turn)


@kernel
def mean_power(spectra: np.ndarray, bins: int) -> np.ndarray:
    """Over the microphones, (frames, bins)."""
    frames, mics, _ = spectra.shape
    out = np.empty((frames, bins), np.float32)
    for t in range(frames):
        for f in range(0, bins, LANES):
            summed = fill(0.0)
            for m in range(mics):
                summed += power(load(spectra, (t, m, f)))
            store(out, (t, f), summed * (1 / mics))
    return out


@helper
def _steered(spectra: np.ndarray, weights: np.ndarray, t: int, tile: int) -> Any:
    summed = fill(0j)
    for m in range(weights.shape[1]):
        summed += conj(load(weights, (tile, m))) * load(spectra, (t, m, tile * LANES))
    return summed


@kernel
def beam_power(spectra: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """|w^H x|^2, (frames, bins)."""
    out = np.empty((len(spectra), len(weights) * LANES), np.float32)
    for t in range(len(spectra)):
        for tile in range(len(weights)):
            store(out, (t, tile * LANES), power(_steered(spectra, weights, t, tile)))
    return out


@kernel
def beam(spectra: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """w^H x, (frames, bins)."""
    out = np.empty((len(spectra), len(weights) * LANES), np.complex64)
    for t in range(len(spectra)):
        for tile in range(len(weights)):
            store(out, (t, tile * LANES), _steered(spectra, weights, t, tile))
    return out
