"""Talkers separated by direction alone, as in section 2 of the evidence-model paper, but causal."""

import math
from dataclasses import dataclass

import numpy as np

from rtarray.frontend.history import History
from rtarray.frontend.spatial.beamformer import beam, beam_power, distortionless, update_covariance
from rtarray.frontend.spatial.clustering import FUTURE_FRAMES, PAST_FRAMES, cluster
from rtarray.frontend.spatial.directions import Spire
from rtarray.frontend.spatial.geometry import Geometry, direction
from rtarray.frontend.spatial.slots import SLOTS, TalkerSlots
from rtarray.frontend.spatial.talkers import Talker, Tracker
from rtarray.frontend.stft import BLOCK_FRAMES, BLOCK_S
from rtarray.simd.vector import LANES, SPLIT, aligned

BINS = 256  # up to 4 kHz, as in the paper
YOUNGEST = 5  # blocks; by then a talker's level is known, which the features depend on
HISTORY_FRAMES = 44  # a new talker is heard from this far back
CENTRE_FORGETTING = math.exp(-BLOCK_S / 5.0)
ANCHOR_WEIGHT = 3.0  # of the tracker's direction in a centre, in frames
JAMMER_FORGETTING = math.exp(-BLOCK_S / 5.0)
LOADING = 0.04


@dataclass
class Beam:
    talker: Talker
    power: np.ndarray  # (frames, bins)
    mask: np.ndarray  # likewise


class Localiser:
    """Its output lags its input by FUTURE_FRAMES."""

    def __init__(self, geometry: Geometry) -> None:
        self.tracker = Tracker(geometry, BINS)
        self._geometry, self._spire, self._slots = (
            geometry,
            Spire(geometry, BINS),
            TalkerSlots(geometry, BINS),
        )
        tiles, mics = BINS // LANES, geometry.mics
        self._spectra = History(
            PAST_FRAMES + HISTORY_FRAMES + FUTURE_FRAMES, (mics, BINS), np.complex64
        )
        self._sums = np.zeros((SLOTS, len(geometry.axes) + 1))
        self._jammers = aligned((SLOTS, tiles, mics, mics), SPLIT)
        self._weights = aligned((SLOTS, tiles, mics), SPLIT)
        # The error of a bin's direction falls in step with its frequency.
        self._precision = (np.arange(BINS) ** 2 / (np.arange(BINS) ** 2).sum()).astype(np.float32)
        # The wider the array, the further off a steering vector from the grid of places can be.
        self._loading = LOADING * max(1, geometry.aperture_m / 0.3) ** 2
        self._frames = 0

    def push(self, spectra: np.ndarray) -> list[Beam]:
        """The beams are all one block long, or all longer when a talker is new."""
        latest = self._spectra.extend(BLOCK_FRAMES)
        latest[:] = spectra[..., :BINS]
        self._frames += BLOCK_FRAMES
        self.tracker.push(latest)
        newcomers = self._slots.update([t for t in self.tracker.talkers if t.age >= YOUNGEST])
        count = min(HISTORY_FRAMES, self._frames - FUTURE_FRAMES) if newcomers else BLOCK_FRAMES
        context = self._spectra.last(PAST_FRAMES + count + FUTURE_FRAMES)
        heard = context[PAST_FRAMES:-FUTURE_FRAMES]
        if not self._slots.slot_of:
            return []
        for talker in newcomers:
            self._sums[self._slots.slot_of[talker]] = 0
            self._jammers[self._slots.slot_of[talker]].view(np.float32)[:] = 0
        masks = self._masks(context)[PAST_FRAMES:-FUTURE_FRAMES]
        beams = []
        for index, (talker, slot) in enumerate(self._slots.slot_of.items(), 1):
            others = (1 - masks[:, index]) ** 2  # equations 10 and 11
            for start in range(
                0 if talker in newcomers else count - BLOCK_FRAMES, count, BLOCK_FRAMES
            ):
                span = slice(start, start + BLOCK_FRAMES)
                update_covariance(heard[span], others[span], JAMMER_FORGETTING, self._jammers[slot])
            weights = self._weights[slot]
            distortionless(self._jammers[slot], self._slots.steering[slot], self._loading, weights)
            beams.append(Beam(talker, beam_power(heard, weights), masks[:, index]))
        return beams

    def sound(self, talker: Talker, frames: int) -> np.ndarray:
        heard = self._spectra.last(frames + FUTURE_FRAMES)[:frames]
        return beam(heard, self._weights[self._slots.slot_of[talker]])

    def _masks(self, context: np.ndarray) -> np.ndarray:
        slots, anchors = self._slots.in_use[1:], np.ones_like(self._sums)
        for talker, slot in self._slots.slot_of.items():
            place = talker.place
            anchors[slot, :-1] = self._geometry.axes @ direction(
                place.azimuth_deg, place.elevation_deg
            )
        directions = self._spire(context, slots, self._slots.steering, anchors[:, :-1].copy())
        self._sums *= CENTRE_FORGETTING
        sums = self._sums[slots] + ANCHOR_WEIGHT * anchors[slots]
        masks, latest = cluster(
            directions, BLOCK_FRAMES, self._precision, sums, sums[:, :-1] / sums[:, -1:]
        )
        self._sums[slots] += latest
        return np.asarray(masks)
