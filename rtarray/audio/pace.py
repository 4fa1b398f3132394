"""What the times at which audio arrives tell: when it was heard, and its true rate."""

import math
from collections import deque

CLOCK_ERROR = 1e-3  # the most by which a sound clock is off, unless its rate is plainly wrong
HELD_UP_S = 0.5
WINDOW_S, WINDOWS = 2.0, 4
WRONG_RATE = 0.01


class Pace:
    """Audio may wait in a buffer. It was heard before it arrived, and right after the last."""

    def __init__(self, rate_hz: int, started_at: float) -> None:
        self._rate_hz, self._starved_s = rate_hz, 0.0
        self.heard_at = started_at  # the end of the latest block

    def due_at(self, frames: int) -> float:
        return self.heard_at + frames / self._rate_hz * (1 + CLOCK_ERROR)

    def push(self, frames: int, waited_s: float, now: float) -> float:
        """`waited_s` is how long the block was waited for. Returns the seconds found missing.

        A source that keeps its reader waiting, block after block, has nothing in its buffer. If
        its audio still seems old, it has dropped some, or is slow.
        """
        self.heard_at = min(now, self.due_at(frames))
        starved_s = self._starved_s + waited_s - 0.5 * frames / self._rate_hz
        self._starved_s = max(0, starved_s) if waited_s < HELD_UP_S else 0
        if self._starved_s > HELD_UP_S:
            self._starved_s = 0
            if (missing_s := now - self.heard_at) > HELD_UP_S:
                self.heard_at = now
                return missing_s
        return 0.0


class RateMeter:
    """Blocks are only ever late, so the promptest of each few seconds shows the card's clock."""

    def __init__(self, rate_hz: int) -> None:
        self._rate_hz, self._frames = rate_hz, 0
        self._promptest: deque[tuple[float, int]] = deque(maxlen=WINDOWS)
        self._best = (math.inf, 0)  # how late, and after how many frames
        self.trouble = ""

    def interrupt(self) -> None:
        """Audio was lost."""
        self._promptest.clear()
        self._best = (math.inf, 0)

    def push(self, frames: int, now: float) -> None:
        self._frames += frames
        self._best = min(self._best, (now - self._frames / self._rate_hz, self._frames))
        if self._frames % int(WINDOW_S * self._rate_hz) >= frames:
            return
        self._promptest.append(self._best)
        self._best = (math.inf, 0)
        if len(self._promptest) == WINDOWS:
            (early_s, first), *_, (late_s, last) = self._promptest
            true_hz = (last - first) / ((last - first) / self._rate_hz + late_s - early_s)
            if abs(true_hz / self._rate_hz - 1) < WRONG_RATE:
                self.trouble = ""
            elif not self.trouble:
                self.trouble = (
                    f"the card runs at about {round(true_hz, -1):.0f} Hz, not {self._rate_hz}; "
                    "check its driver, or set `rate_hz` to one that it keeps"
                )
