"""One take from a sound card, for commands that stop when it does."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from rtarray.audio.cards import quoted
from rtarray.audio.device import Device
from rtarray.audio.ring import Ring
from rtarray.errors import InputError, report
from rtarray.profile import Names, Profile

RING_S, STALL_S = 4, 2.0


class Recorder:
    def __init__(self, device: Device, ring: Ring, rate_hz: int, name: str) -> None:
        self.device, self._ring, self.rate_hz, self._name = device, ring, rate_hz, name

    def blocks(self, frames: int) -> Iterator[np.ndarray]:
        """Float32 (at most `frames`, channels). Silence stands in for what was lost."""
        while True:
            lost, block = self._ring.read(frames, STALL_S)
            if not len(block):
                raise InputError(f"{self._name} stopped delivering audio; check its cable")
            if lost:
                report(f"{lost / self.rate_hz:.2f} s of audio was lost, and is now silence")
                yield np.zeros((lost, block.shape[1]), np.float32)
            yield block


@contextmanager
def open_recorder(name: Names, profile: Profile) -> Iterator[Recorder]:
    device = Device(name, profile)
    rate_hz = device.find()
    ring = Ring(RING_S * rate_hz, profile.channels)
    device.start(ring)
    try:
        yield Recorder(device, ring, rate_hz, quoted(name))
    finally:
        device.release()


def first_frames(blocks: Iterator[np.ndarray], frames: float) -> Iterator[np.ndarray]:
    for block in blocks:
        yield block[: int(min(frames, len(block)))]
        if (frames := frames - len(block)) <= 0:
            return
