"""A recording played as if it were a sound card, except that it waits rather than drop audio."""

import threading
import time

from rtarray.audio.files import Recording
from rtarray.audio.ring import Ring, period_frames

MOST_PERIODS = 8  # at once, when nobody is waiting for the audio in real time


class Replay:
    """`speed` is 1 for real time, and 0 for as fast as the audio is taken."""

    def __init__(self, recording: Recording, speed: float, ring: Ring) -> None:
        self._error: Exception | None = None
        self._thread = threading.Thread(
            target=self._play, args=[recording, speed, ring], daemon=True
        )
        self._thread.start()

    def has_ended(self) -> bool:
        """Raises whatever stopped the file early."""
        has_ended = not self._thread.is_alive()
        if self._error:
            raise self._error
        return has_ended

    def _play(self, recording: Recording, speed: float, ring: Ring) -> None:
        periods = int(min(MOST_PERIODS, max(1, speed or MOST_PERIODS)))
        due = time.monotonic()
        try:
            for block in recording.blocks(periods * period_frames(recording.rate_hz)):
                if speed:
                    due += len(block) / recording.rate_hz / speed
                    time.sleep(max(0, due - time.monotonic()))
                while not ring.wait_for_room(len(block), 1):
                    pass
                ring.write(block)
        except Exception as error:
            self._error = error
