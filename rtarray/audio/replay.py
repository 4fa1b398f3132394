"""A recording played as if it were a sound card, except that it waits rather than drop audio."""

import threading
import time

from rtarray import clock
from rtarray.audio.files import Recording
from rtarray.audio.pace import CLOCK_ERROR, Pace
from rtarray.audio.ring import Ring, period_frames

MOST_PERIODS = 4  # at once, when nobody is waiting for the audio in real time
OPENING_S = 3.0  # of a pipe, in which missing time only means that its writer started later


class Replay:
    """`speed` is 1 for real time, and 0 for as fast as the audio is taken.

    A file is heard as it is played. A pipe may be live, and flowing since `started_at`; what its
    writer drops while it is not read is counted as lost.
    """

    def __init__(self, recording: Recording, speed: float, ring: Ring, started_at: float) -> None:
        self._error: Exception | None = None
        self._is_live, self._has_ended = recording.is_pipe and speed > 0, False
        threading.Thread(
            target=self._play, args=[recording, speed, ring, started_at], daemon=True
        ).start()

    def has_ended(self) -> bool:
        """Raises whatever stopped the file early."""
        has_ended = self._has_ended
        if self._error:
            raise self._error
        return has_ended

    def _play(self, recording: Recording, speed: float, ring: Ring, started_at: float) -> None:
        periods = int(min(MOST_PERIODS, max(1, speed or MOST_PERIODS)))
        due = started_at if recording.is_pipe else clock.now()
        pace, asked_at, played_s = Pace(recording.rate_hz, started_at), clock.now(), 0.0
        speed *= 1 + CLOCK_ERROR * recording.is_pipe  # or it would hold back a fast card
        try:
            for block in recording.blocks(periods * period_frames(recording.rate_hz)):
                missing_s = pace.push(len(block), clock.now() - asked_at, clock.now())
                played_s += len(block) / recording.rate_hz
                is_gap = self._is_live and played_s > OPENING_S
                if speed:
                    due += len(block) / recording.rate_hz / speed
                    time.sleep(max(0, due - clock.now()))
                while not ring.wait_for_room(len(block), 1):
                    pass
                asked_at = clock.now()
                lost = int(missing_s * recording.rate_hz) * is_gap
                ring.write(block, lost, pace.heard_at if recording.is_pipe else asked_at)
        except Exception as error:
            self._error = error
        self._has_ended = True
        ring.close()
