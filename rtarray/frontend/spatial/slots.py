"""What separators have in common: a slot in their arrays for each talker."""

import numpy as np

from rtarray.frontend.spatial.geometry import Geometry, Place, split
from rtarray.frontend.spatial.talkers import MAX_TALKERS, Talker
from rtarray.simd.vector import LANES, SPLIT, aligned

SLOTS = MAX_TALKERS + 1  # slot 0 is for all that is no talker's


class TalkerSlots:
    def __init__(self, geometry: Geometry, bins: int) -> None:
        self.slot_of: dict[Talker, int] = {}
        self.in_use = np.zeros(1, int)  # starting with 0
        self.steering = aligned((SLOTS, bins // LANES, geometry.mics), SPLIT)  # of the direct sound
        self.former_steering: dict[int, np.ndarray] = {}  # of those who moved in the last update
        self._geometry, self._bins = geometry, bins
        self._places: dict[int, Place] = {}

    def update(self, talkers: list[Talker]) -> list[Talker]:
        """Returns those who are new."""
        newcomers = [talker for talker in talkers if talker not in self.slot_of]
        if newcomers or len(talkers) != len(self.slot_of):
            self.slot_of = {t: slot for t, slot in self.slot_of.items() if t in talkers}
            for talker in newcomers:
                self.slot_of[talker] = min(set(range(1, SLOTS)) - set(self.slot_of.values()))
            self.in_use = np.array([0, *self.slot_of.values()])
        self.former_steering = {}
        for talker, slot in self.slot_of.items():
            if self._places.get(slot) is not talker.place:
                self._places[slot] = talker.place
                if talker not in newcomers:
                    self.former_steering[slot] = self.steering[slot].copy()
                self.steering[slot] = split(self._geometry.steering(talker.place, self._bins))
        return newcomers
