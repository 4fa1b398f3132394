"""What the network hears of a talker: the beam's log-mel spectrum, and how much is theirs."""

import numpy as np

from rtarray.features.level import Level
from rtarray.features.mel import MelBank
from rtarray.spatial.geometry import Geometry
from rtarray.spatial.seats import Beam
from rtarray.spatial.separation import Separator
from rtarray.spatial.talkers import Talker

BANDS = 40
WIDTH = 2 * BANDS  # log powers under the talker's level, then shares from 0 to 1
FLOOR = 1e-7
SINK_DB_PER_S = 2.0


class EnhancedFeatures:
    lag_frames = 0

    def __init__(self, geometry: Geometry) -> None:
        self._separator = Separator(geometry)
        self._mel = MelBank(BANDS, 60, 7450)
        self._levels: dict[Talker, Level] = {}

    def push(self, spectra: np.ndarray) -> dict[Talker, np.ndarray]:
        beams = self._separator.push(spectra)
        self._levels = {b.talker: self._levels.get(b.talker) or Level(SINK_DB_PER_S) for b in beams}
        return {beam.talker: self._describe(beam) for beam in beams}

    def _describe(self, beam: Beam) -> np.ndarray:
        heard, theirs = self._mel(beam.power), self._mel(beam.power * beam.mask)
        level = self._levels[beam.talker].push(float(theirs.sum(axis=1).max()), len(heard))
        return np.concatenate([np.log(heard / level + FLOOR), theirs / (heard + 1e-20)], axis=1)
