"""The direction of each time-frequency bin, by stepwise phase difference restoration (SPIRE).

The shortest pair of microphones gives a rough direction without ambiguity. That says how many
whole turns the phase of the next longer pair has lost, which then refines the direction, and so
on. Refining by recursive least squares makes the same steps work for pairs that point any way.

A direction is a unit vector's coordinates along `Geometry.axes`: for a line, one cosine.
"""

import math

import numpy as np

from rtarray.frontend.spatial.geometry import SOUND_M_S, Geometry
from rtarray.frontend.spatial.matrices import gather, inner
from rtarray.frontend.stft import BIN_HZ, FREQUENCIES_HZ
from rtarray.simd.cache import kernel
from rtarray.simd.math import angle
from rtarray.simd.vector import (
    LANES,
    SPLIT,
    aligned,
    conj,
    fill,
    larger,
    load,
    nearest,
    power,
    store,
)

PAIRS_TRIED = 60
NEAREST_TALKER_M = 1.0


class Spire:
    def __init__(self, geometry: Geometry, bins: int) -> None:
        pairs = np.column_stack(np.triu_indices(geometry.mics, 1))
        pairs = pairs[np.argsort(geometry.spacings_m[tuple(pairs.T)], kind="stable")]
        # All the short pairs, on which the rest depend, and a spread of the longer ones.
        self.pairs = pairs[
            np.unique(np.geomspace(1, len(pairs), PAIRS_TRIED).round().astype(int) - 1)
        ]
        flat_m = geometry.positions_m @ geometry.axes.T
        self.baselines_m = flat_m[self.pairs[:, 0]] - flat_m[self.pairs[:, 1]]
        doubt, gains, unknown_m = np.eye(len(geometry.axes)), [], 0.0
        error_m = 0.1 * np.linalg.norm(self.baselines_m[0])  # of a measured path difference
        for baseline_m in self.baselines_m:
            spread = baseline_m @ doubt @ baseline_m
            gains.append(doubt @ baseline_m / (spread + error_m**2))
            doubt -= np.outer(gains[-1], baseline_m @ doubt)
            unknown_m = max(unknown_m, math.sqrt(spread))
        self.gains = np.array(gains)
        # Higher up, even the short pairs alias, or the wavefront's curve spoils the long ones.
        curve_m = geometry.aperture_m**2 / (8 * NEAREST_TALKER_M)
        self.resolved_bins = int(SOUND_M_S / (2 * max(unknown_m, 2 * curve_m)) / BIN_HZ)
        self._wavenumbers = aligned((bins,))
        self._wavenumbers[:] = 2 * np.pi * np.maximum(FREQUENCIES_HZ[:bins], BIN_HZ) / SOUND_M_S

    def __call__(
        self, spectra: np.ndarray, slots: np.ndarray, steering: np.ndarray, centres: np.ndarray
    ) -> np.ndarray:
        """Directions (frames, axes, bins) of spectra (frames, mics, bins).

        Past `resolved_bins`, restoration starts from the talker who fits the bin best: those in
        `slots`, with `steering` (slots, tiles, mics) and directions `centres` (slots, axes).
        """
        return np.asarray(
            _restore(
                spectra, self._wavenumbers, self.pairs, self.baselines_m, self.gains,
                self.resolved_bins, slots, steering, centres,
            )
        )  # fmt: skip


@kernel
def _restore(
    spectra: np.ndarray,
    wavenumbers: np.ndarray,
    pairs: np.ndarray,
    baselines_m: np.ndarray,
    gains: np.ndarray,
    resolved_bins: int,
    slots: np.ndarray,
    steering: np.ndarray,
    centres: np.ndarray,
) -> np.ndarray:
    frames, mics, _ = spectra.shape
    axes = gains.shape[1]
    out = np.zeros((frames, axes, len(wavenumbers)), np.float32)
    vectors, offset = np.empty((frames, mics), SPLIT), np.empty((axes, LANES), np.float32)
    for f in range(0, len(wavenumbers), LANES):
        gather(spectra, f, vectors)
        wavenumber = load(wavenumbers, (f,))
        for t in range(frames):
            if f + LANES > resolved_bins and len(slots):
                _start_from_talker(f, slots, steering, centres, vectors[t], out[t])
            offset[:] = 0
            for p in range(len(pairs)):
                phase = angle(
                    load(vectors, (t, pairs[p, 0])) * conj(load(vectors, (t, pairs[p, 1])))
                )
                for a in range(axes):
                    phase -= wavenumber * baselines_m[p, a] * load(offset, (a, 0))
                surprise_m = (phase - 2 * np.pi * nearest(phase * (0.5 / np.pi))) / wavenumber
                for a in range(axes):
                    store(offset, (a, 0), load(offset, (a, 0)) + gains[p, a] * surprise_m)
            for a in range(axes):
                store(out, (t, a, f), load(out, (t, a, f)) + load(offset, (a, 0)))
    return out


@kernel
def _start_from_talker(
    f: int,
    slots: np.ndarray,
    steering: np.ndarray,
    centres: np.ndarray,
    vector: np.ndarray,
    start: np.ndarray,
) -> None:
    """Take the best-fitting talker's phase out of `vector`, and put their direction in `start`."""
    heard, best = vector.copy(), fill(-1.0)
    for slot in slots:
        direct = steering[slot, f // LANES]
        fit = power(inner(direct, heard))
        wins, best = fit > best, larger(fit, best)
        for m in range(len(vector)):
            turned = load(heard, (m,)) * conj(load(direct, (m,)))
            store(vector, (m,), wins * turned + (1 - wins) * load(vector, (m,)))
        for a in range(len(start)):
            store(start, (a, f), wins * centres[slot, a] + (1 - wins) * load(start, (a, f)))
