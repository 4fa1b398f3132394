"""What an array's coordinates imply: the places it can tell apart, and how they sound."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rtarray.frontend.stft import FREQUENCIES_HZ
from rtarray.simd.vector import LANES, SPLIT, aligned

SOUND_M_S = 343.0
# (distance_m, elevation_deg) of the circles on which talkers are sought, likeliest first.
CIRCLES = (
    *((1.5, elevation_deg) for elevation_deg in (0, 30, 50, -30)),
    *((distance_m, 0) for distance_m in (0.7, 4.0, 1.0, 2.2, 1.85, 2.9, 1.2)),
)


@dataclass(frozen=True)
class Place:
    azimuth_deg: float
    distance_m: float = 1.5
    elevation_deg: float = 0.0


class SubArray(NamedTuple):
    low_hz: float
    high_hz: float
    mics: Sequence[int]


def degrees_apart(first: float | np.ndarray, second: float | np.ndarray) -> np.ndarray:
    return np.abs((np.subtract(first, second) + 180) % 360 - 180)


def direction(azimuth_deg: float | np.ndarray, elevation_deg: float) -> np.ndarray:
    """Unit vectors, (..., 3)."""
    azimuth, elevation = np.deg2rad(azimuth_deg), np.deg2rad(elevation_deg)
    flat = np.cos(elevation)
    parts = flat * np.cos(azimuth), flat * np.sin(azimuth), np.sin(elevation) + 0 * azimuth
    return np.stack(parts, axis=-1)


def split(values: np.ndarray) -> np.ndarray:
    """Complex (..., bins) as SPLIT (tiles, ...)."""
    tiled = np.moveaxis(values.reshape(*values.shape[:-1], -1, LANES), -2, 0)
    out = aligned(tiled.shape[:-1], SPLIT)
    out["real"], out["imag"] = tiled.real, tiled.imag
    return out


def unsplit(array: np.ndarray) -> np.ndarray:
    """The inverse of `split`."""
    values = np.moveaxis(array["real"] + 1j * array["imag"], 0, -2)
    return np.asarray(values.reshape(*values.shape[:-2], -1))


def phasors(phase: np.ndarray) -> np.ndarray:
    """exp(j phase), as complex64. NumPy vectorises only the real functions."""
    phase = phase.astype(np.float32)
    out = np.empty(phase.shape, np.complex64)
    out.real, out.imag = np.cos(phase), np.sin(phase)
    return out


class Geometry:
    """Microphones about their centre, (mics, 3), and what their user knows: the sub-arrays, and
    the one point where talkers stand.
    """

    def __init__(
        self,
        positions_m: np.ndarray,
        sub_arrays: Sequence[SubArray] = (),
        fixed_m: Sequence[float] | None = None,
    ) -> None:
        self.sub_arrays = sub_arrays
        self.fixed = _place_of(fixed_m - positions_m.mean(axis=0)) if fixed_m else None
        self.positions_m = positions_m - positions_m.mean(axis=0)
        self.mics = len(positions_m)
        self.spacings_m = np.linalg.norm(positions_m[:, None] - positions_m, axis=2)
        self.aperture_m = float(self.spacings_m.max())
        self.axes = _extended_axes(self.positions_m)
        level_axes = _extended_axes(self.positions_m[:, :2])
        # An array that is a line from above hears only the half-plane to the line's left.
        self.first_deg, self.span_deg = 0.0, 360.0
        if len(level_axes) == 1:
            heading_deg = round(float(np.rad2deg(np.arctan2(*level_axes[0, ::-1]))))
            self.first_deg, self.span_deg = (heading_deg + 90) % 180 - 90.0, 180.0

    def ranges_m(self, points_m: np.ndarray) -> np.ndarray:
        """From points (..., 3) to each microphone, (..., mics)."""
        return np.asarray(np.linalg.norm(points_m[..., None, :] - self.positions_m, axis=-1))

    def delays_s(
        self, azimuth_deg: float | np.ndarray, distance_m: float, elevation_deg: float
    ) -> np.ndarray:
        """When sound arrives at each microphone, about the mean, (..., mics)."""
        ranges_m = self.ranges_m(distance_m * direction(azimuth_deg, elevation_deg))
        return np.asarray((ranges_m - ranges_m.mean(axis=-1, keepdims=True)) / SOUND_M_S)

    def steering(self, place: Place, bins: int) -> np.ndarray:
        """The phase of a talker's direct sound, (mics, bins)."""
        delays_s = self.delays_s(place.azimuth_deg, place.distance_m, place.elevation_deg)
        return phasors(-2 * np.pi * delays_s[:, None] * FREQUENCIES_HZ[:bins])

    def response(self, place: Place, bins: int) -> np.ndarray:
        """Like `steering`, but nearer microphones hear more. Its mean power is one."""
        point_m = place.distance_m * direction(place.azimuth_deg, place.elevation_deg)
        gains = 1 / np.maximum(self.ranges_m(point_m), 0.05)
        return np.asarray(self.steering(place, bins) * gains[:, None] / np.sqrt(np.mean(gains**2)))

    def diffuse_coherence(self, bins: int) -> np.ndarray:
        """Of sound that comes equally from all around, (mics, mics, bins)."""
        return np.sinc(2 * self.spacings_m[..., None] * FREQUENCIES_HZ[:bins] / SOUND_M_S)

    def circles(self, azimuths_deg: np.ndarray, top_hz: float) -> list[tuple[float, float]]:
        """Those of CIRCLES that this array can tell apart below `top_hz`."""
        kept: list[tuple[float, float]] = []
        known = np.empty((0, self.mics))
        for circle in CIRCLES:
            if circle[1] and len(self.axes) == 1:
                continue  # to a line, a change of elevation is one of azimuth
            delays_s = self.delays_s(azimuths_deg, *circle)
            gaps_s = (delays_s[:, None] - known).std(axis=2).min(axis=1, initial=np.inf)
            if 2 * np.pi * top_hz * gaps_s.max() > 0.25:
                kept.append(circle)
                known = np.concatenate([known, delays_s])
        return kept


def _place_of(point_m: np.ndarray) -> Place:
    x, y, z = point_m
    azimuth_deg, elevation_deg = np.rad2deg([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    return Place(float(azimuth_deg) % 360, float(np.linalg.norm(point_m)), float(elevation_deg))


def _extended_axes(centred: np.ndarray) -> np.ndarray:
    """The principal axes along which points spread by more than a drawing error, as rows."""
    _, spreads, axes = np.linalg.svd(centred, full_matrices=False)
    return np.asarray(axes[spreads > 0.04 * spreads[0]])
