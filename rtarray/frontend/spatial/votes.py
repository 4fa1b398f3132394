"""Where sound is coming from: every bin in which a sound begins votes for the places that fit it.

An onset reaches the array before its echoes do. A bin that is spatially aliased splits its vote
among the places that fit, and only the true one collects votes at every frequency.
"""

import numpy as np

from rtarray.frontend.spatial.geometry import SOUND_M_S, Geometry, phasors
from rtarray.frontend.stft import BIN_HZ, QUIETEST_POWER
from rtarray.simd.cache import kernel
from rtarray.simd.vector import (
    LANES,
    SPLIT,
    aligned,
    conj,
    fill,
    larger,
    load,
    peak,
    power,
    store,
    total,
)

ONSET_RATIO = 3.0  # of a bin's power to its recent mean
RECENT_FORGETTING = 0.7  # per frame
MISFIT_FLOOR = 0.03  # what errors of geometry leave of a perfect match
TOP_HZ = 6000.0
HALF_VOTE_MISFIT = 0.3  # a bin that fits no place better than this has half a vote
FAVOUR, FAVOUR_FORGETTING = (
    0.1,
    0.95,
)  # of the places that fit, those with recent votes get more; per frame


class Voter:
    """The places are a grid: `circles` by `azimuths_deg`."""

    def __init__(self, geometry: Geometry, bins: int) -> None:
        # Too low, all places sound alike; too high, a talker falls between those of the grid.
        low_hz = np.clip(0.15 * SOUND_M_S / geometry.aperture_m, 150, 1500)
        top_hz = np.clip(6 * SOUND_M_S / geometry.aperture_m, 1500, min(TOP_HZ, bins * BIN_HZ))
        self._first_bin, end_bin = int(low_hz / BIN_HZ), int(top_hz / BIN_HZ)
        count = round(geometry.span_deg / 180 * (48 if geometry.aperture_m < 0.15 else 64))
        steps = (np.arange(count) + 0.5) / count
        self.wraps = geometry.span_deg == 360
        # A line resolves the cosine of the angle evenly, not the angle.
        turns_deg = 360 * steps if self.wraps else np.rad2deg(np.arccos(1 - 2 * steps))
        self.azimuths_deg = geometry.first_deg + turns_deg
        self.circles = geometry.circles(self.azimuths_deg, top_hz)
        delays_s = np.concatenate([geometry.delays_s(self.azimuths_deg, *c) for c in self.circles])
        self._delays_s, self._phases = (
            delays_s,
            2 * np.pi * np.linspace(low_hz, top_hz, 24)[:, None],
        )
        tiled_s = delays_s.reshape(-1, LANES, geometry.mics).transpose(0, 2, 1).astype(np.float32)
        self._steering = aligned((end_bin - self._first_bin, *tiled_s.shape[:2]), SPLIT)
        for row, f in zip(self._steering, range(self._first_bin, end_bin), strict=True):
            steering = phasors(-2 * np.pi * f * BIN_HZ * tiled_s)
            row["real"], row["imag"] = steering.real, steering.imag
        self._recent = aligned((bins,))
        self._votes, self._favour = aligned((len(delays_s),)), aligned((len(delays_s),))

    def likeness(self, first: int, second: int) -> float:
        """How alike two azimuths of the grid sound, from 0 to 1."""
        steering = phasors(self._phases * (self._delays_s[first] - self._delays_s[second]))
        return float((np.abs(steering.mean(axis=1)) ** 2).mean())

    def push(self, spectra: np.ndarray) -> np.ndarray:
        """The votes of (frames, mics, bins), as (circles, azimuths). Valid until the next call."""
        _vote(spectra, self._first_bin, self._steering, self._recent, self._favour, self._votes)
        return self._votes.reshape(len(self.circles), -1)


@kernel
def _vote(
    spectra: np.ndarray,
    first_bin: int,
    steering: np.ndarray,
    recent: np.ndarray,
    favour: np.ndarray,
    votes: np.ndarray,
) -> None:
    frames, mics, _ = spectra.shape
    phases = np.empty(mics, np.complex64)
    fits, onsets = np.empty_like(votes), np.empty_like(recent)
    votes[:] = 0
    onset_ratio = max(
        ONSET_RATIO, 11 / mics
    )  # hiss wavers more, the fewer microphones it is summed over
    for t in range(frames):
        for f in range(0, len(recent), LANES):
            now, before = fill(0.0), load(recent, (f,))
            for m in range(mics):
                now += power(load(spectra, (t, m, f)))
            rise = now / (onset_ratio * before + mics * QUIETEST_POWER)
            store(onsets, (f,), larger(1 - 1 / rise, 0))
            store(recent, (f,), RECENT_FORGETTING * before + (1 - RECENT_FORGETTING) * now)
        # A window spreads each sound over several bins: take every other one, in turn.
        for row in range(t % 2, len(steering), 2):
            if not onsets[first_bin + row]:
                continue
            for m in range(mics):
                x = spectra[t, m, first_bin + row]
                phases[m] = x * (1 / (mics * np.sqrt(x.real**2 + x.imag**2) + np.float32(1e-12)))
            best, summed = fill(0.0), fill(0.0)
            for tile in range(steering.shape[1]):
                response = fill(0j)
                for m in range(mics):
                    response += conj(load(steering, (row, tile, m))) * phases[m]
                closeness = MISFIT_FLOOR / (1 + MISFIT_FLOOR - power(response))
                best = larger(best, closeness)
                closeness *= closeness
                closeness *= closeness * (1 + load(favour, (tile * LANES,)))
                store(fits, (tile * LANES,), closeness)
                summed += closeness
            misfit = MISFIT_FLOOR / peak(best) - MISFIT_FLOOR
            weight = (
                onsets[first_bin + row] / (1 + (misfit / HALF_VOTE_MISFIT) ** 2) / total(summed)
            )
            for g in range(0, len(votes), LANES):
                store(votes, (g,), load(votes, (g,)) + weight * load(fits, (g,)))
        for g in range(0, len(votes), LANES):
            store(favour, (g,), FAVOUR_FORGETTING * load(favour, (g,)) + FAVOUR * load(votes, (g,)))
