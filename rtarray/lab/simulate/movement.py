"""Talkers who walk to and fro around the array. When all do so together, the array turns."""

import math
from dataclasses import dataclass, replace

import numpy as np

from rtarray.frontend.spatial.geometry import Place

STEP_DEG = 5.0  # at most, between the points of a walk at which the room's responses are known


@dataclass(frozen=True)
class Walk:
    swing_deg: float = 0.0  # each way
    speed_deg_s: float = 0.0  # in the middle, where it is greatest
    phase: float = 0.0

    @property
    def _points_deg(self) -> np.ndarray:
        count = 1 + math.ceil(2 * self.swing_deg / STEP_DEG)
        return np.linspace(-self.swing_deg, self.swing_deg, count)

    def places(self, middle: Place) -> list[Place]:
        return [replace(middle, azimuth_deg=middle.azimuth_deg + deg) for deg in self._points_deg]

    def offset_deg(self, time_s: float | np.ndarray) -> np.ndarray:
        rate = self.speed_deg_s / (self.swing_deg or 1)
        return np.asarray(self.swing_deg * np.sin(rate * time_s + self.phase))

    def shares(self, times_s: np.ndarray) -> np.ndarray:
        """Of the sound that comes from each of the places, (places, times)."""
        points_deg = self._points_deg
        at = np.interp(self.offset_deg(times_s), points_deg, np.arange(len(points_deg)))
        return np.maximum(0, 1 - np.abs(at - np.arange(len(points_deg))[:, None])).astype("f")


STILL = Walk()
