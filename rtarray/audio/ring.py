"""The buffer between the one thread that captures audio and the one that uses it."""

import threading
from collections import deque

import numpy as np


def period_frames(rate_hz: int) -> int:
    """How much a source delivers at once. Each wake-up costs CPU, so it is the front end's own
    block, unless resampling would leave the two out of step and the block waiting.
    """
    return 1024 if rate_hz == 16_000 else int(0.016 * rate_hz)


class Ring:
    """Each side advances only its own counter, so neither takes a lock around the audio."""

    def __init__(self, frames: int, channels: int) -> None:
        self._buffer = np.zeros((frames, channels), np.float32)
        self._written = self._read = 0
        self._losses: deque[tuple[int, int]] = deque()  # before which frame, and how many
        self._unreported, self._is_draining = 0, False
        self._times: deque[tuple[int, float]] = deque()  # up to which frame, and when it was heard
        self.heard_at = 0.0  # the last whole block that was read
        self._has_audio, self._has_room = threading.Event(), threading.Event()

    @property
    def room(self) -> int:
        return len(self._buffer) - (self._written - self._read)

    def write(self, block: np.ndarray, lost: int = 0, heard_at: float = 0.0) -> None:
        """Add a block that follows `lost` missing frames. If it does not fit, it is lost too."""
        self._unreported += lost
        # Once full, wait until half is free: a slow reader then gets few gaps, not one per block.
        self._is_draining = len(block) > self.room or (
            self._is_draining and 2 * self.room < len(self._buffer)
        )
        if self._is_draining:
            self._unreported += len(block)
            return
        if self._unreported:
            self._losses.append((self._written, self._unreported))
            self._unreported = 0
        start = self._written % len(self._buffer)
        head = min(len(block), len(self._buffer) - start)
        self._buffer[start : start + head] = block[:head]
        self._buffer[: len(block) - head] = block[head:]
        self._times.append((self._written + len(block), heard_at))
        self._written += len(block)
        self._has_audio.set()

    def wait_for_room(self, frames: int, timeout_s: float) -> bool:
        self._has_room.clear()
        return self.room >= frames or (self._has_room.wait(timeout_s) and self.room >= frames)

    def read(self, most: int, timeout_s: float) -> tuple[int, np.ndarray]:
        """How many frames were lost, and up to `most` that came next: none if the time ran out."""
        self._has_audio.clear()
        while self._written == self._read and self._has_audio.wait(timeout_s):
            self._has_audio.clear()
        end, lost = min(self._written, self._read + most), 0
        if end > self._read and self._losses and self._losses[0][0] == self._read:
            lost = self._losses.popleft()[1]
        if self._losses:
            end = min(end, self._losses[0][0])
        start = self._read % len(self._buffer)
        block = self._buffer[start : start + end - self._read].copy()
        self._read += len(block)
        while self._times and self._times[0][0] <= self._read:
            self.heard_at = self._times.popleft()[1]
        self._has_room.set()
        return lost, block
