"""A file played as if it were a sound card, except that it waits rather than drop audio."""

import threading
import time
from pathlib import Path

from rtarray.audio.files import blocks_of, open_recording
from rtarray.audio.ring import Ring
from rtarray.profile import Profile

BLOCK_S = 0.032
FAST_BLOCK_S = 0.25  # when nobody is waiting for the audio in real time


class Replay:
    """`speed` is 1 for real time, and 0 for as fast as the audio is taken."""

    def __init__(self, path: Path, profile: Profile, speed: float) -> None:
        with open_recording(path, profile) as file:
            self.rate_hz: int = file.samplerate
        self._path, self._profile, self._speed = path, profile, speed
        self._error: Exception | None = None

    def start(self, ring: Ring) -> None:
        self._thread = threading.Thread(target=self._play, args=[ring], daemon=True)
        self._thread.start()

    def has_ended(self) -> bool:
        """Raises whatever stopped the file early."""
        has_ended = not self._thread.is_alive()
        if self._error:
            raise self._error
        return has_ended

    def _play(self, ring: Ring) -> None:
        frames = int(self.rate_hz * min(FAST_BLOCK_S, BLOCK_S * max(1, self._speed or 100)))
        due = time.monotonic()
        try:
            with open_recording(self._path, self._profile) as file:
                for block in blocks_of(file, frames):
                    if self._speed:
                        due += len(block) / self.rate_hz / self._speed
                        time.sleep(max(0, due - time.monotonic()))
                    while not ring.wait_for_room(len(block), 1):
                        pass
                    ring.write(block)
        except Exception as error:
            self._error = error
