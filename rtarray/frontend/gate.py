"""Whether anything but steady noise is heard, at a small part of the cost of finding talkers."""

import numpy as np

from rtarray.frontend.stft import FULL_SCALE, QUIETEST_POWER, WINDOW, finite, spectrum
from rtarray.simd.cache import kernel
from rtarray.simd.fft import workspace
from rtarray.simd.vector import LANES, aligned, load, power, smaller, store, total

FIRST_BIN, BANDS = 12, 24  # of LANES bins each: 190 Hz to 6.2 kHz
RISE = 2.4  # of a band's recent power over its floor. Noise alone does that once in many minutes.
RECENT_FORGETTING = 0.5  # per block
FOLLOWING, FALLING = 0.02, 0.25  # a block's share in the floor; and in one that is plainly too high
MOST_RISE = 8.0  # that the floor learns from


class Gate:
    """Each bin is held against its own mean, so that a hum hides nothing beside it."""

    def __init__(self) -> None:
        self._floor, self._recent = aligned((BANDS * LANES,)), np.ones(BANDS)
        self._work, self._blocks = workspace(), 0

    def push(self, block: np.ndarray) -> bool:
        """Whether a block, (WINDOW samples, mics), stands out. It is one frame here."""
        self._blocks += 1
        return _greatest_rise(block, self._blocks, self._floor, self._recent, self._work) > RISE


@kernel
def _greatest_rise(
    block: np.ndarray, count: int, floor: np.ndarray, recent: np.ndarray, work: np.ndarray
) -> float:
    samples, bins = np.empty(WINDOW, np.float32), np.empty(WINDOW // 2 + 1, np.complex64)
    powers = np.full(len(floor), QUIETEST_POWER, np.float32)
    for m in range(block.shape[1]):
        for n in range(WINDOW):
            samples[n] = finite(block[n, m]) * np.float32(FULL_SCALE)
        spectrum(samples.view(np.complex64), work, bins)
        for f in range(0, len(floor), LANES):
            store(powers, (f,), load(powers, (f,)) + power(load(bins, (FIRST_BIN + f,))))
    for band in range(BANDS):
        now = load(powers, (band * LANES,))
        before = load(floor, (band * LANES,)) if count > 1 else now
        rise = total(smaller(now / before, 10 * MOST_RISE)) / LANES
        recent[band] += (1 - RECENT_FORGETTING) * (rise - recent[band])
        share = max(1 / count, FALLING if recent[band] < 1 / RISE else FOLLOWING)
        store(floor, (band * LANES,), before + share * (smaller(now, MOST_RISE * before) - before))
    return max(recent)
