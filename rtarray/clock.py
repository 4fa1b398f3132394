"""Time that no step of the wall clock disturbs, on this host and on others."""

import hashlib
import math
import os
import time
from functools import cache
from pathlib import Path

DRIFT = 2e-4  # the most by which two hosts' clocks differ in rate


def now() -> float:
    """Monotonic, and unlike `time.monotonic` it goes on while the machine sleeps."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


@cache
def clock_id() -> str:
    """The same for processes whose `now` is the same."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    namespace = os.path.realpath("/proc/self/ns/time").rpartition("/")[2]
    return hashlib.sha256((boot + namespace).encode()).hexdigest()[:16]


class RemoteClock:
    """Bounds on what must be added to a peer's clock to give ours, by Cristian's algorithm."""

    def __init__(self) -> None:
        self.id, self.least, self.most, self._read_at = clock_id(), 0.0, 0.0, 0.0

    def observe(self, peer_id: str, reading: float, after: float, before: float) -> None:
        """The peer's clock showed `reading` at some moment between two of our times."""
        if peer_id == clock_id():
            self.least = self.most = 0.0
        else:
            drift = DRIFT * (before - self._read_at) if peer_id == self.id else math.inf
            least, most = after - reading, before - reading
            if self.least - drift <= most and least <= self.most + drift:
                least, most = max(least, self.least - drift), min(most, self.most + drift)
            self.least, self.most = least, most
        self.id, self._read_at = peer_id, before
