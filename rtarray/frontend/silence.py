"""Digital silence, as a mute switch or a noise gate makes it."""

import numpy as np

from rtarray.frontend.stft import RATE_HZ
from rtarray.simd.cache import kernel

SHORTEST_S = 0.016  # no microphone that hears anything holds one value for so long
REPORTED_S = 10.0


class DigitalSilence:
    def __init__(self) -> None:
        self._samples = 0

    def push(self, block: np.ndarray) -> None:
        still = _still_samples(block)
        self._samples = still + self._samples * (still == len(block))

    @property
    def seconds(self) -> float:
        """For which it has lasted, or 0."""
        return self._samples / RATE_HZ if self._samples >= SHORTEST_S * RATE_HZ else 0.0

    @property
    def trouble(self) -> str:
        return "every microphone is silent; is the array muted?" * (self.seconds >= REPORTED_S)


@kernel
def _still_samples(block: np.ndarray) -> int:
    """How many at the end of (samples, mics) equal the last, on every microphone."""
    samples, mics = block.shape
    for n in range(samples - 1, -1, -1):
        for m in range(mics):
            if block[n, m] != block[samples - 1, m]:
                return samples - 1 - n
    return samples
