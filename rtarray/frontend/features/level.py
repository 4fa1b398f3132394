"""A talker's level, by which features are made independent of gain and distance."""

from rtarray.frontend.stft import HOP_S, QUIETEST_POWER


class Level:
    """Rises at once to the loudest frame, and sinks slowly."""

    def __init__(self, sink_db_per_s: float) -> None:
        self._forgetting = 10 ** (-sink_db_per_s * HOP_S / 10)
        self._power = 1e4 * QUIETEST_POWER

    def push(self, loudest_power: float, frames: int) -> float:
        sunk = self._power * self._forgetting**frames
        self._power = max(loudest_power, sunk, 1e4 * QUIETEST_POWER)
        return self._power
