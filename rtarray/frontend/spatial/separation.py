"""Talkers separated by what is learnt of them: dereverberation, a mixture's masks, and beams."""

import math
from typing import NamedTuple

import numpy as np

from rtarray.frontend.history import History
from rtarray.frontend.spatial.beamformer import (
    beam_power,
    distortionless,
    learn_steering,
    update_covariance,
)
from rtarray.frontend.spatial.dereverberation import Dereverberator
from rtarray.frontend.spatial.geometry import Geometry, split
from rtarray.frontend.spatial.mixture import classify
from rtarray.frontend.spatial.slots import SLOTS, TalkerSlots
from rtarray.frontend.spatial.talkers import Talker, Tracker
from rtarray.frontend.stft import BINS, BLOCK_FRAMES, BLOCK_S
from rtarray.simd.cache import kernel
from rtarray.simd.vector import (
    LANES,
    SPLIT,
    aligned,
    conj,
    fill,
    larger,
    load,
    prefetch,
    sqrt,
    store,
    total,
)

REWIND_BLOCKS = 10  # a new talker is heard from one to two times this far back
# Per block. A mover's echoes change, and so does what everyone else must avoid.
TARGET_FORGETTING, MOVING_TARGET_FORGETTING = np.exp(-BLOCK_S / np.array([20.0, 0.6]))
NOISE_FORGETTING, MOVING_NOISE_FORGETTING = np.exp(-BLOCK_S / np.array([3.0, 1.2]))
_STANDING_FORGETTINGS = np.array([NOISE_FORGETTING] + [TARGET_FORGETTING] * (SLOTS - 1))
MOVING_CLASS_FORGETTING = 0.93
# Weights from the direct path must bear its errors. Those from a learnt steering vector need not.
CAUTIOUS_LOADING, LOADING = 1e-3, 1e-5
YOUNG_LOADING, YOUNG_FORGETTING = (
    0.02,
    math.exp(-BLOCK_S / 0.5),
)  # more, while little is known of a talker
PRESENCE_BINS = 256  # where speech is strong
FLOOR_FORGETTING = 0.99  # per frame
RISE_SHARE = 0.5  # of a talker's presence that a rise in their beam can give alone
SOLVE_EVERY = 2  # blocks; the lower and upper tiles take turns


class Separated(NamedTuple):
    """The latest frames: one block, or more when someone is new."""

    spectra: np.ndarray  # dereverberated, (frames, mics, bins)
    masks: np.ndarray  # (frames, slots, bins)
    newcomers: list[Talker]


class Separator:
    """A talker is found only once they have begun. So on finding one, the separator goes back to
    a saved state and hears the last second again, this time with a class for them.
    """

    def __init__(self, geometry: Geometry) -> None:
        tiles, mics = BINS // LANES, geometry.mics
        self.tracker, self.slots = Tracker(geometry, BINS), TalkerSlots(geometry, BINS)
        self.weights = aligned((SLOTS, tiles, mics), SPLIT)
        self._dereverberator = Dereverberator(mics)
        self._spectra = History(2 * REWIND_BLOCKS * BLOCK_FRAMES, (mics, BINS), np.complex64)
        self._masks = aligned((2 * REWIND_BLOCKS * BLOCK_FRAMES, SLOTS, BINS))
        self._diffuse = split(geometry.diffuse_coherence(BINS))
        # The present state, then two saved ones. Each slot has a scatter, a target and a noise.
        self._matrices = aligned((3, SLOTS, 3, tiles, mics, mics), SPLIT).view(np.float32)
        self._counts = aligned((3, SLOTS, BINS))
        self._loadings, self._floors = np.zeros(SLOTS), aligned((SLOTS, 2, PRESENCE_BINS))
        self._states = self._matrices.view(SPLIT)
        self._present = self._states[0]
        self._blocks = 0
        # Or it would be loaded or compiled only when somebody first moves.
        _carry(*self.slots.steering[:2], self._present[0, :2], self.weights[0])

    def push(self, spectra: np.ndarray) -> Separated:
        """One block, (BLOCK_FRAMES, mics, bins)."""
        dry, slots = self._spectra.extend(BLOCK_FRAMES), self.slots
        self._dereverberator.push(spectra, dry, is_idle=not slots.slot_of)
        self.tracker.push(dry)
        newcomers = slots.update(self.tracker.talkers)
        forgettings = self._follow_movers()
        first = self._rewind(newcomers) if newcomers else self._blocks
        self._blocks += 1
        past = self._spectra.last((self._blocks - first) * BLOCK_FRAMES)
        masks = self._masks[: len(past)]
        for start, block in enumerate(range(first, self._blocks)):
            if block % REWIND_BLOCKS == 0:
                self._copy_state(0, _saved_at(block))
            elif not slots.slot_of:
                break  # with nobody there, a glance now and then keeps the noise known
            span = slice(start * BLOCK_FRAMES, (start + 1) * BLOCK_FRAMES)
            heard = past[span], masks[span], slots.in_use, slots.steering, self._present
            classify(*heard, self._diffuse, self._counts[0])
            turn = -1 if start == 0 and newcomers else block % SOLVE_EVERY
            _learn(*heard, turn, self._loadings, forgettings, self._floors, self.weights)
        for slot in slots.slot_of.values():
            self._loadings[slot] = self._loadings.item(slot) * YOUNG_FORGETTING + 1e-12
        return Separated(past, masks, newcomers)

    def _follow_movers(self) -> np.ndarray:
        """Carry what is known of them along. Returns each target's forgetting; slot 0's is that of
        every noise.
        """
        forgettings = _STANDING_FORGETTINGS.copy()
        for talker, slot in self.slots.slot_of.items():
            if talker.speed and slot in self.slots.former_steering:
                steerings = self.slots.former_steering[slot], self.slots.steering[slot]
                _carry(*steerings, self._present[slot, :2], self.weights[slot])
            if talker.is_under_way:
                forgettings[[0, slot]] = MOVING_NOISE_FORGETTING, MOVING_TARGET_FORGETTING
                self._matrices[0, slot, 0] *= MOVING_CLASS_FORGETTING
                self._counts[0, slot] *= MOVING_CLASS_FORGETTING
        return forgettings

    def _rewind(self, newcomers: list[Talker]) -> int:
        """Restore the older saved state, with clean slots for the newcomers. Returns its block."""
        block = max(0, self._blocks // REWIND_BLOCKS - 1) * REWIND_BLOCKS
        for talker in newcomers:
            slot = self.slots.slot_of[talker]
            self.weights[slot].view(np.float32)[:] = 0
            self._loadings[slot] = YOUNG_LOADING
            self._matrices[:, slot, :2] = self._counts[:, slot] = self._floors[slot] = 0
            self._matrices[:, slot, 2] = self._matrices[:, 0, 2]
        self._copy_state(_saved_at(block), 0)
        return block

    def _copy_state(self, source: int, target: int) -> None:
        _copy_lower(self.slots.in_use, self._states[source], self._states[target])
        self._counts[target] = self._counts[source]


def _saved_at(block: int) -> int:
    return 1 + block // REWIND_BLOCKS % 2


@kernel
def _copy_lower(slots: np.ndarray, source: np.ndarray, target: np.ndarray) -> None:
    _, kinds, tiles, mics, _ = source.shape
    for slot in slots:
        for kind in range(kinds):
            for tile in range(tiles):
                for i in range(mics):
                    for j in range(i + 1):
                        prefetch(source, (slot, kind, tile + 1, i, j))
                        prefetch(target, (slot, kind, tile + 1, i, j))
                        at = slot, kind, tile, i, j
                        store(target, at, load(source, at))


@kernel
def _carry(old: np.ndarray, new: np.ndarray, matrices: np.ndarray, weights: np.ndarray) -> None:
    """Turn a talker's matrices and weights as the steering vector of their direct sound turned."""
    tiles, mics = old.shape
    turns = np.empty(mics, SPLIT)
    for tile in range(tiles):
        for i in range(mics):
            turn = load(new, (tile, i)) * conj(load(old, (tile, i)))
            store(turns, (i,), turn)
            store(weights, (tile, i), turn * load(weights, (tile, i)))
            for j in range(i):
                both = turn * conj(load(turns, (j,)))
                for k in range(len(matrices)):
                    store(matrices, (k, tile, i, j), both * load(matrices, (k, tile, i, j)))


@kernel
def _rise(powers: np.ndarray, floor: np.ndarray) -> float:
    """A frame's mean power over the `floor`, at least 1. That is a weighted sum and its weight for
    each bin, and learns from the frame.
    """
    summed = fill(0.0)
    for f in range(0, PRESENCE_BINS, LANES):
        summed += load(powers, (f,)) * load(floor, (1, f)) / (load(floor, (0, f)) + 1e-9)
    rise = max(total(summed) / PRESENCE_BINS, 1.0)
    for f in range(0, PRESENCE_BINS, LANES):
        now = load(powers, (f,))
        store(floor, (0, f), FLOOR_FORGETTING * load(floor, (0, f)) + now / rise + 1e-20)
        store(floor, (1, f), FLOOR_FORGETTING * load(floor, (1, f)) + now / (now + 1e-9) / rise)
    return rise


@kernel
def _learn(
    spectra: np.ndarray,
    masks: np.ndarray,
    slots: np.ndarray,
    direct: np.ndarray,
    matrices: np.ndarray,
    turn: int,
    loadings: np.ndarray,
    forgettings: np.ndarray,
    floors: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Update each talker's covariances, and the weights whose turn it is: all, if that is -1.

    A bin counts by its mask and by the talker's presence in the whole frame, which is surer. In a
    crowd the masks are weak, so a frame also counts as noise by one over its rise in the beam, as
    in independent vector extraction. Slot 0's noise is everything, for newcomers.
    """
    frames, _, bins = spectra.shape
    theirs, others = np.empty((frames, bins), np.float32), np.ones((frames, bins), np.float32)
    count = bins // LANES // SOLVE_EVERY
    tiles = slice(0, bins // LANES) if turn < 0 else slice(turn * count, (turn + 1) * count)
    steering, cautious = np.empty_like(direct[0, tiles]), np.empty_like(direct[0, tiles])
    update_covariance(spectra, others, forgettings[0], matrices[0, 2])
    for slot in slots[1:]:
        beam = beam_power(spectra, weights[slot, : PRESENCE_BINS // LANES])
        for t in range(frames):
            masked, heard = fill(0.0), fill(0.0)
            for f in range(0, PRESENCE_BINS, LANES):
                magnitude = sqrt(load(beam, (t, f)) + 1e-12)
                masked, heard = masked + magnitude * load(masks, (t, slot, f)), heard + magnitude
            presence, quiet = total(masked) / total(heard), 1 / _rise(beam[t], floors[slot])
            presence += RISE_SHARE * (1 - presence) * (1 - quiet) ** 2
            for f in range(0, bins, LANES):
                mask = load(masks, (t, slot, f))
                store(theirs, (t, f), (mask + 1e-6) * (presence + 1e-4) ** 2)
                store(others, (t, f), larger(1 - mask, 1e-4) * ((1.01 - presence) ** 2 * quiet))
        target, noise = matrices[slot, 1], matrices[slot, 2]
        update_covariance(spectra, theirs, forgettings[slot], target)
        update_covariance(spectra, others, forgettings[0], noise)
        distortionless(
            noise[tiles], direct[slot, tiles], CAUTIOUS_LOADING + loadings[slot], cautious
        )
        learn_steering(target[tiles], weights[slot, tiles], cautious, steering)
        distortionless(noise[tiles], steering, LOADING + loadings[slot], weights[slot, tiles])
