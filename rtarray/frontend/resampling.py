"""Any rate, brought to the front end's."""

from typing import Protocol

import numpy as np
import soxr

from rtarray.frontend.stft import RATE_HZ, finite
from rtarray.simd.cache import kernel
from rtarray.simd.vector import LANES, fill, load, store

TAPS = 60  # of each phase, so the delay is 1.9 ms
KAISER_BETA = 6.8  # flat to 7.4 kHz, and 70 dB down from 8.6 kHz


class Resampler(Protocol):
    def resample_chunk(self, samples: np.ndarray, /, *, last: bool = False) -> np.ndarray:
        """float32 (frames, channels), in and out."""


def resampler_from(rate_hz: int, channels: int) -> Resampler:
    """soxr holds back up to 40 ms, so a step would wait for the card's next period."""
    if rate_hz > RATE_HZ and not rate_hz % RATE_HZ:
        return Decimator(rate_hz // RATE_HZ)
    return soxr.ResampleStream(rate_hz, RATE_HZ, channels, quality="MQ")


class Decimator:
    """A polyphase low-pass filter, which gives a frame as soon as it has had `factor`."""

    def __init__(self, factor: int) -> None:
        size = TAPS * factor
        taps = np.sinc((np.arange(size) - (size - 1) / 2) / factor) * np.kaiser(size, KAISER_BETA)
        self._phases = np.ascontiguousarray((taps / taps.sum()).reshape(-1, factor).T, np.float32)
        self._held = np.empty(0, np.float32)

    def resample_chunk(self, samples: np.ndarray, /, *, last: bool = False) -> np.ndarray:
        factor = len(self._phases)
        if not len(self._held):  # zeros would make a click of an offset
            self._held = samples[:1].repeat((TAPS - 1) * factor, axis=0)
        if last:
            samples = np.pad(samples, ((0, TAPS * factor // 2), (0, 0)))
        whole = np.concatenate([self._held, samples])
        out = _decimate(whole, self._phases)
        self._held = whole[factor * len(out) :]
        return np.asarray(out)


@kernel
def _decimate(samples: np.ndarray, phases: np.ndarray) -> np.ndarray:
    factor, channels, span = len(phases), samples.shape[1], 4 * LANES
    count = max(0, len(samples) // factor - TAPS + 1)
    out, sums = np.empty((count, channels), np.float32), np.empty(span, np.float32)
    rows = np.zeros((factor, count + TAPS + span), np.float32)
    for channel in range(channels):
        for p in range(factor):
            for n in range(np.uint64(len(samples) // factor)):
                rows[p, n] = finite(samples[n * np.uint64(factor) + np.uint64(p), channel])
        for first in range(0, count, span):
            a = b = c = d = fill(0.0)
            for p in range(factor):
                for k in range(TAPS):
                    tap, at = phases[p, k], first + k
                    a, b = a + tap * load(rows, (p, at)), b + tap * load(rows, (p, at + LANES))
                    c += tap * load(rows, (p, at + 2 * LANES))
                    d += tap * load(rows, (p, at + 3 * LANES))
            for k, summed in enumerate((a, b, c, d)):
                store(sums, (k * LANES,), summed)
            filtered = out[first : first + span]
            for n in range(len(filtered)):
                filtered[n, channel] = sums[n]
    return out
