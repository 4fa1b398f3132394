"""Masks from a complex angular Gaussian mixture with a class per talker and one for the rest.

Each class learns its own spatial covariance, echoes and all. A prior draws it towards the talker's
direct sound, so a class means the same talker at every frequency.
"""

import numpy as np

from rtarray.frontend.spatial.matrices import accumulate, factorise, gather, inner, whiten
from rtarray.frontend.stft import BLOCK_FRAMES
from rtarray.simd.cache import kernel
from rtarray.simd.math import exp, log
from rtarray.simd.vector import (
    LANES,
    SPLIT,
    conj,
    fill,
    larger,
    load,
    power,
    prefetch,
    real,
    sqrt,
    store,
    total,
)

PRIOR_FRAMES, REST_FRAMES = 5.0, 10.0  # how much evidence a talker's prior and class 0's count for
PRIOR_DIFFUSE = 0.3  # diffuse sound beside the direct sound, in a talker's prior
# Noise that is independent at each microphone. Class 0 expects more, so that no talker learns it.
PRIOR_WHITE, REST_WHITE = 0.005, 0.03
MEMORY_FRAMES = 300.0  # counted only while a class is present in a bin
DECAY = 0.002  # per block, present or not
SHARPNESS = 1.7  # the likelihood's exponent is this, not the number of microphones: masks stay soft
DIRECT = 1.0  # favours the class whose direction fits, when two have learnt the same sound
SHARE_PASSES, LEAST_SHARE = 3, 0.001


@kernel
def classify(
    spectra: np.ndarray,
    masks: np.ndarray,
    slots: np.ndarray,
    steering: np.ndarray,
    scatter: np.ndarray,
    diffuse: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Write one block's `masks` (frames, slots, bins), and learn from them.

    `slots` lists the classes in use; slot 0 is the rest, and its steering is zero.
    steering (slots, tiles, mics); diffuse (tiles, mics, mics); counts (slots, bins);
    scatter (slots, any, tiles, mics, mics), of which each slot's first is used.
    """
    tiles, mics, _ = diffuse.shape
    classes = len(slots)
    units = np.empty((tiles, BLOCK_FRAMES, mics), SPLIT)
    shape, factor = np.empty((mics, mics), SPLIT), np.empty((mics, mics), SPLIT)
    whitened = np.empty(mics, SPLIT)
    distances = np.empty((BLOCK_FRAMES, classes, tiles * LANES), np.float32)
    fits = np.empty_like(distances)
    for tile in range(tiles):
        f = tile * LANES
        gather(spectra, f, units[tile])
        _normalise(units[tile])
        for k, slot in enumerate(slots):
            direct, spread = steering[slot, tile], PRIOR_DIFFUSE if slot else 1.0
            belief, white = (PRIOR_FRAMES, PRIOR_WHITE) if slot else (REST_FRAMES, REST_WHITE)
            share = 1 / (load(counts, (slot, f)) + belief)
            for i in range(mics):
                for j in range(i + 1):
                    prior = load(direct, (i,)) * conj(load(direct, (j,)))
                    prior += spread * load(diffuse, (tile, i, j)) + white * (i == j)
                    prefetch(scatter, (slot, 0, tile + 1, i, j))
                    learnt = load(scatter, (slot, 0, tile, i, j))
                    store(shape, (i, j), (learnt + belief * prior) * share)
            factorise(shape, fill(2e-5), factor)
            root = fill(1.0)  # of the inverse of the determinant
            for i in range(mics):
                root *= real(load(factor, (i, i)))
            log_scale = 2 * log(root)
            for t in range(BLOCK_FRAMES):
                distance = whiten(factor, units[tile, t], whitened) + 1e-9
                store(distances, (t, k, f), distance)
                aim = power(inner(direct, units[tile, t])) * (DIRECT / mics**2)
                store(fits, (t, k, f), SHARPNESS * (log_scale * (1 / mics) - log(distance)) + aim)
    for t in range(BLOCK_FRAMES):
        _posterior(fits[t])

    weights = np.empty((BLOCK_FRAMES, LANES), np.float32)
    for tile in range(tiles):
        f = tile * LANES
        for k, slot in enumerate(slots):
            present = fill(0.0)
            for t in range(BLOCK_FRAMES):
                mask = load(fits, (t, k, f))
                store(masks, (t, slot, f), mask)
                store(weights, (t, 0), mics * mask / load(distances, (t, k, f)))
                present += mask
            forgetting = 1 - DECAY - present * (1 / MEMORY_FRAMES)
            accumulate(scatter[slot, 0, tile], forgetting, units[tile], weights)
            store(counts, (slot, f), forgetting * load(counts, (slot, f)) + present)


@kernel
def _normalise(vectors: np.ndarray) -> None:
    """Scale each frame of (frames, mics) to a mean power of one."""
    frames, mics = vectors.shape
    for t in range(frames):
        length = fill(1e-20)
        for m in range(mics):
            length += power(load(vectors, (t, m)))
        scale = sqrt(mics / length)
        for m in range(mics):
            store(vectors, (t, m), load(vectors, (t, m)) * scale)


@kernel
def _posterior(fits: np.ndarray) -> None:
    """Turn one frame's log-likelihoods (classes, bins) into posteriors.

    The class weights belong to the frame and are shared by its bins: speech is broadband.
    """
    classes, bins = fits.shape
    for f in range(0, bins, LANES):
        best = load(fits, (0, f))
        for k in range(1, classes):
            best = larger(best, load(fits, (k, f)))
        for k in range(classes):
            store(fits, (k, f), exp(larger(load(fits, (k, f)) - best, -20)))
    shares, sums = np.ones(classes, np.float32), np.empty((classes, LANES), np.float32)
    for remaining in range(SHARE_PASSES, -1, -1):
        sums[:] = 0
        for f in range(0, bins, LANES):
            evidence = fill(0.0)
            for k in range(classes):
                evidence += shares[k] * load(fits, (k, f))
            scale = 1 / evidence
            for k in range(classes):
                posterior = shares[k] * load(fits, (k, f)) * scale
                store(sums, (k, 0), load(sums, (k, 0)) + posterior)
                if not remaining:
                    store(fits, (k, f), posterior)
        for k in range(classes):
            shares[k] = total(load(sums, (k, 0))) / bins + LEAST_SHARE
