"""The buffer between the one thread that captures audio and the one that uses it."""

import os
import select
import threading
import weakref
from collections import deque
from collections.abc import Callable

import numpy as np

from rtarray import clock
from rtarray.audio import ring_writer as shared
from rtarray.events import AUDIO_RATE_HZ

STEP_S = 0.128  # the front end's


def period_frames(rate_hz: int) -> int:
    """How much a source delivers at once. Each wake-up costs CPU, so it is the front end's own
    step, unless resampling would leave the two out of phase and the step waiting.
    """
    return int(STEP_S / 4 * rate_hz) if rate_hz % AUDIO_RATE_HZ else round(STEP_S * rate_hz)


# From the frames that a source has given, whether it overflowed before them, and their time: how
# many frames it lost, and when the last was heard.
type Timer = Callable[[int, bool, float], tuple[int, float]]


class Ring:
    """Each side advances only its own counters, so neither takes a lock around the audio."""

    def __init__(self, frames: int, channels: int) -> None:
        self._buffer, self.state = (
            np.zeros((frames, channels), np.float32),
            np.zeros(shared.SIZE, int),
        )
        self._fields = fields = self.state.data  # which Python reads faster
        self._bell, self._poller = os.eventfd(0, os.EFD_CLOEXEC), select.poll()
        weakref.finalize(self, os.close, self._bell).atexit = False
        self._poller.register(self._bell, select.POLLIN)
        fields[shared.BELL], fields[shared.ONE], fields[shared.AWAITED] = (
            self._bell,
            1,
            shared.NEVER,
        )
        fields[shared.FRAMES], fields[shared.CHANNELS] = frames, channels
        fields[shared.ADDRESS] = self._buffer.ctypes.data
        self._losses: deque[tuple[int, int]] = deque()  # before which frame, and how many
        self._times: deque[tuple[int, float]] = deque()  # up to which frame, and when it was heard
        self._known, self._has_room, self._is_closed = 0, threading.Event(), False
        self.timer: Timer = lambda _, __, at: (0, at)
        self.heard_at = 0.0  # the last whole block that was read
        self.write(self._buffer[:0])  # these two may have to compile
        self._take_notes()

    def write(self, block: np.ndarray, lost: int = 0, heard_at: float = 0.0) -> None:
        """Add a block that follows `lost` missing frames. If it does not fit, it is lost too."""
        self._fields[shared.DROPPED] += lost
        shared.store(self.state, np.array(block, np.float32).ravel(), int(1e9 * max(heard_at, 0)))

    def close(self) -> None:
        """No more will be written."""
        self._is_closed = True
        os.eventfd_write(self._bell, 1)

    def wait(self, frames: int, stall_s: float) -> bool:
        """For so many to read. Returns False if none have come for `stall_s`, or ever will."""
        fields, began = self._fields, clock.now()
        # Before looking, so that no write goes unnoticed.
        fields[shared.AWAITED] = needed = fields[shared.READ] + frames
        while fields[shared.WRITTEN] < needed and not self._is_closed:
            left_s = max(began, fields[shared.WRITTEN_NS] / 1e9) + stall_s - clock.now()
            if left_s <= 0:
                break
            if self._poller.poll(1000 * left_s):
                os.eventfd_read(self._bell)
        fields[shared.AWAITED] = shared.NEVER
        return fields[shared.WRITTEN] >= needed

    def wait_for_room(self, frames: int, timeout_s: float) -> bool:
        self._has_room.clear()
        return self._fits(frames) or (self._has_room.wait(timeout_s) and self._fits(frames))

    def _fits(self, frames: int) -> bool:
        fields = self._fields
        return (
            fields[shared.WRITTEN] + frames - fields[shared.READ] <= len(self._buffer)
            and fields[shared.NOTED] - fields[shared.TAKEN] < shared.NOTES
        )

    def _take_notes(self) -> None:
        fields, made = self._fields, shared.notes_made(self.state)
        for number in range(fields[shared.TAKEN], made):
            first = shared.FIRST_NOTE + number % shared.NOTES * shared.NOTE
            end, dropped, has_overflowed, at_ns = fields[first : first + shared.NOTE]
            lost, at = self.timer(end - self._known + dropped, bool(has_overflowed), at_ns / 1e9)
            if lost or dropped:
                self._losses.append((self._known, lost + dropped))
            self._times.append((end, at))
            self._known = end
        fields[shared.TAKEN] = made

    def read(self, most: int, timeout_s: float) -> tuple[int, np.ndarray]:
        """How many frames were lost, and up to `most` that came next: none if the time ran out."""
        if timeout_s:
            self.wait(1, timeout_s)
        self._take_notes()
        first = self._fields[shared.READ]
        end, lost = min(self._known, first + most), 0
        if end > first and self._losses and self._losses[0][0] == first:
            lost = self._losses.popleft()[1]
        if self._losses:
            end = min(end, self._losses[0][0])
        start = first % len(self._buffer)
        block = self._buffer[start : start + end - first].copy()
        self._fields[shared.READ] = end = first + len(block)
        while self._times and self._times[0][0] <= end:
            self.heard_at = self._times.popleft()[1]
        if not self._has_room.is_set():
            self._has_room.set()
        return lost, block
