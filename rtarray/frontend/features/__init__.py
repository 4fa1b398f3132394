"""Each method's description of a talker."""

from typing import Protocol

import numpy as np

from rtarray.frontend.spatial.geometry import Geometry
from rtarray.frontend.spatial.talkers import Talker


class Features(Protocol):
    lag_frames: int

    def push(self, spectra: np.ndarray) -> dict[Talker, np.ndarray]:
        """Each talker's features (frames, width), which end `lag_frames` before this block does."""

    def sound(self, talker: Talker, frames: int) -> np.ndarray:
        """The talker's beam in the last `frames` of those features, complex (frames, bins)."""


class Extractor(Protocol):
    """What the front end needs of a method."""

    name: str
    needs_beams: bool  # whether its decoder hears the talkers' audio as well

    def features(self, geometry: Geometry) -> Features: ...
