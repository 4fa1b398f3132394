"""Talkers separated by what is learnt of them: dereverberation, a mixture's masks, and beams."""

import math

import numpy as np

from rtarray.elementary import exp, log
from rtarray.lanes import LANES, SPLIT, aligned, fill, kernel, larger, load, power, store
from rtarray.spatial.beamformer import beam_power, distortionless, learn_steering, update_density
from rtarray.spatial.dereverberation import Dereverberator
from rtarray.spatial.geometry import Geometry, split
from rtarray.spatial.history import History
from rtarray.spatial.mixture import classify
from rtarray.spatial.seats import SLOTS, Beam, Seats
from rtarray.spatial.stft import BINS, BLOCK_FRAMES, BLOCK_S
from rtarray.spatial.talkers import Talker, Tracker

REWIND_BLOCKS = 10  # a new talker is heard from one to two times this far back
TARGET_KEEP = math.exp(-BLOCK_S / 10.0)
NOISE_KEEP = math.exp(-BLOCK_S / 5.0)
LOADING = 1e-3
EVENNESS = 0.3  # 0 weighs the noise's frames by their power, and 1 all alike


class Separator:
    """A talker is found only once they have begun. So on finding one, the separator goes back to
    a saved state and hears the last second again, this time with a class for them.
    """

    def __init__(self, geometry: Geometry) -> None:
        self._dereverberator = Dereverberator(geometry.mics)
        self.tracker = Tracker(geometry, BINS)
        self._seats = Seats(geometry, BINS)
        tiles, mics = BINS // LANES, geometry.mics
        self._spectra = History(2 * REWIND_BLOCKS * BLOCK_FRAMES, (mics, BINS), np.complex64)
        self._masks = aligned((2 * REWIND_BLOCKS * BLOCK_FRAMES, SLOTS, BINS))
        self._diffuse = split(geometry.diffuse_coherence(BINS))
        self._weights = aligned((SLOTS, tiles, mics), SPLIT)
        # The present state, then two saved ones. Each slot has a scatter, a target and a noise.
        self._matrices = aligned((3, SLOTS, 3, tiles, mics, mics), SPLIT).view(np.float32)
        self._counts = aligned((3, SLOTS, BINS))
        self._present = self._matrices[0].view(SPLIT)
        self._blocks = 0

    def push(self, spectra: np.ndarray) -> list[Beam]:
        """One block, (BLOCK_FRAMES, mics, bins)."""
        dry = self._spectra.extend(BLOCK_FRAMES)
        self._dereverberator.push(spectra, dry)
        self.tracker.push(dry)
        newcomers = self._seats.update(self.tracker.talkers)
        first = self._rewind(newcomers) if newcomers else self._blocks
        self._blocks += 1
        past = self._spectra.last((self._blocks - first) * BLOCK_FRAMES)
        masks, seats = self._masks[: len(past)], self._seats
        for start, block in enumerate(range(first, self._blocks)):
            if block % REWIND_BLOCKS == 0:
                self._copy_state(0, _saved_at(block))
            span = slice(start * BLOCK_FRAMES, (start + 1) * BLOCK_FRAMES)
            classify(
                past[span],
                seats.slots,
                seats.steering,
                self._diffuse,
                self._present,
                self._counts[0],
                masks[span],
            )
            _learn(
                past[span], masks[span], seats.slots, seats.steering, self._present, self._weights
            )
        beams = []
        for talker, slot in seats.slot_of.items():
            heard = past if talker in newcomers else dry
            beams.append(
                Beam(talker, beam_power(heard, self._weights[slot]), masks[-len(heard) :, slot])
            )
        return beams

    def _rewind(self, newcomers: list[Talker]) -> int:
        """Restore the older saved state, with clean slots for the newcomers. Returns its block."""
        block = max(0, self._blocks // REWIND_BLOCKS - 1) * REWIND_BLOCKS
        for talker in newcomers:
            slot = self._seats.slot_of[talker]
            self._weights[slot] = self._seats.steering[slot]
            self._matrices[:, slot, :2] = self._counts[:, slot] = 0
            self._matrices[:, slot, 2] = self._matrices[:, 0, 2]
        self._copy_state(_saved_at(block), 0)
        return block

    def _copy_state(self, source: int, target: int) -> None:
        for slot in self._seats.slots:
            self._matrices[target, slot] = self._matrices[source, slot]
        self._counts[target] = self._counts[source]


def _saved_at(block: int) -> int:
    return 1 + block // REWIND_BLOCKS % 2


@kernel
def _learn(
    spectra: np.ndarray,
    masks: np.ndarray,
    slots: np.ndarray,
    direct: np.ndarray,
    matrices: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Update each talker's densities and weights. Slot 0's noise is everything, for newcomers."""
    frames, mics, bins = spectra.shape
    evened = np.empty((frames, bins), np.float32)
    theirs, others = np.empty_like(evened), np.empty_like(evened)
    steering = np.empty_like(direct[0])
    for t in range(frames):
        for f in range(0, bins, LANES):
            heard = fill(1e-12)
            for m in range(mics):
                heard += power(load(spectra, (t, m, f)))
            store(evened, (t, f), exp(-EVENNESS * log(heard)))
    update_density(spectra, evened, NOISE_KEEP, matrices[0, 2])
    for slot in slots[1:]:
        for t in range(frames):
            for f in range(0, bins, LANES):
                mask = load(masks, (t, slot, f))
                store(theirs, (t, f), mask)
                store(others, (t, f), larger(1 - mask, 0) * load(evened, (t, f)))
        target, noise = matrices[slot, 1], matrices[slot, 2]
        update_density(spectra, theirs, TARGET_KEEP, target)
        update_density(spectra, others, NOISE_KEEP, noise)
        learn_steering(target, weights[slot], direct[slot], steering)
        distortionless(noise, steering, LOADING, weights[slot])
