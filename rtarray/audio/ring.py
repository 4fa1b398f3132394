"""The buffer between the one thread that captures audio and the one that uses it."""

import math
import threading
import time
from collections import deque
from contextlib import suppress
from queue import Empty, SimpleQueue

import numpy as np

from rtarray.events import AUDIO_RATE_HZ

STEP_S = 0.128  # the front end's


def period_frames(rate_hz: int) -> int:
    """How much a source delivers at once. Each wake-up costs CPU, so it is the front end's own
    step, unless resampling would leave the two out of phase and the step waiting.
    """
    return int(STEP_S / 4 * rate_hz) if rate_hz % AUDIO_RATE_HZ else round(STEP_S * rate_hz)


class Ring:
    """Each side advances only its own counter, so neither takes a lock around the audio."""

    def __init__(self, frames: int, channels: int) -> None:
        self._buffer = np.zeros((frames, channels), np.float32)
        self._written = self._read = 0
        self._losses: deque[tuple[int, int]] = deque()  # before which frame, and how many
        self._unreported, self._is_draining = 0, False
        self._times: deque[tuple[int, float]] = deque()  # up to which frame, and when it was heard
        self.heard_at = 0.0  # the last whole block that was read
        self._has_room, self._bell = threading.Event(), SimpleQueue[None]()
        self._awaited, self._written_at, self._is_closed = math.inf, 0.0, False

    @property
    def room(self) -> int:
        return len(self._buffer) - (self._written - self._read)

    def write(self, block: np.ndarray, lost: int = 0, heard_at: float = 0.0) -> None:
        """Add a block that follows `lost` missing frames. If it does not fit, it is lost too."""
        self._unreported, self._written_at = self._unreported + lost, time.monotonic()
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
        if head < len(block):
            self._buffer[: len(block) - head] = block[head:]
        self._times.append((self._written + len(block), heard_at))
        self._written += len(block)
        if self._written >= self._awaited:
            self._awaited = math.inf
            self._bell.put(None)

    def close(self) -> None:
        """No more will be written."""
        self._is_closed = True
        self._bell.put(None)

    def wait(self, frames: int, stall_s: float) -> bool:
        """For so many to read. Returns False if none have come for `stall_s`, or ever will."""
        began, needed = time.monotonic(), self._read + frames
        while True:
            self._awaited = needed  # before looking, so that no write goes unnoticed
            if self._written >= needed:
                self._awaited = math.inf
                return True
            left_s = max(began, self._written_at) + stall_s - time.monotonic()
            if left_s <= 0 or self._is_closed:
                return False
            with suppress(Empty):
                self._bell.get(timeout=left_s)

    def wait_for_room(self, frames: int, timeout_s: float) -> bool:
        self._has_room.clear()
        return self.room >= frames or (self._has_room.wait(timeout_s) and self.room >= frames)

    def read(self, most: int, timeout_s: float) -> tuple[int, np.ndarray]:
        """How many frames were lost, and up to `most` that came next: none if the time ran out."""
        if timeout_s:
            self.wait(1, timeout_s)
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
        if not self._has_room.is_set():
            self._has_room.set()
        return lost, block
