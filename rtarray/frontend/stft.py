"""The short-time Fourier transform, on the one time-frequency grid that every method shares."""

import numpy as np

from rtarray.simd.cache import kernel
from rtarray.simd.vector import aligned

RATE_HZ = 16_000
WINDOW = 1024
HOP = 256
BINS = 480  # up to 7.5 kHz, where resamplers and microphones give out
BLOCK_FRAMES = 4  # the pipeline's step, whatever the size of the caller's blocks
BLOCK = BLOCK_FRAMES * HOP
HOP_S = HOP / RATE_HZ
BLOCK_S = BLOCK / RATE_HZ
BIN_HZ = RATE_HZ / WINDOW
FREQUENCIES_HZ = np.arange(BINS) * BIN_HZ

# Spectra are in steps of a 16-bit sample, which centres their powers in float32's range.
FULL_SCALE = 32768.0
# Far under any real noise, this keeps covariances invertible and normal in digital silence.
DITHER = 1e-4
QUIETEST_POWER = 100 * WINDOW * DITHER**2
OFFSET_SHARE = 1e-3  # of each sample in the offset that is removed: a corner at 2.5 Hz
HANN = np.hanning(WINDOW + 1)[:WINDOW].astype(np.float32)
_SCALED_HANN = WINDOW * HANN
_SYNTHESIS_WINDOW = HANN * (HOP / float(HANN @ HANN) / FULL_SCALE / WINDOW**0.5)


def frame_edge_s(frame: int) -> float:
    """The start of the hop at the centre of a frame. Frame 0 ends at sample HOP."""
    return ((frame + 0.5) * HOP - WINDOW / 2) / RATE_HZ


class Stft:
    def __init__(self, mics: int) -> None:
        self._samples = aligned((mics, WINDOW - HOP + BLOCK))
        self._windowed = aligned((BLOCK_FRAMES, mics, WINDOW))
        self._offsets = np.full(mics, np.nan)
        self._dither = np.random.default_rng(0).normal(0, DITHER, (mics, BLOCK)).astype(np.float32)

    def push(self, block: np.ndarray) -> np.ndarray:
        """BLOCK samples (samples, mics) to spectra (BLOCK_FRAMES, mics, WINDOW // 2 + 1)."""
        _window(block, self._dither, _SCALED_HANN, self._offsets, self._samples, self._windowed)
        # Only with a `norm` does NumPy work in float32, so the window is scaled to undo it.
        return np.fft.rfft(self._windowed, norm="forward")


class Synthesis:
    """The inverse for one channel. Its first sample is the first of its first frame."""

    def __init__(self) -> None:
        self._tail = np.zeros(WINDOW - HOP, np.float32)

    def push(self, spectra: np.ndarray) -> np.ndarray:
        """complex64 (frames, bins) to HOP float32 samples for each frame."""
        # Only with a `norm` does NumPy work in float32.
        frames = np.fft.irfft(spectra, WINDOW, norm="ortho").astype(np.float32, copy=False)
        return _overlap_add(frames, _SYNTHESIS_WINDOW, self._tail)


@kernel
def _overlap_add(frames: np.ndarray, window: np.ndarray, tail: np.ndarray) -> np.ndarray:
    whole = HOP * len(frames)
    samples = np.zeros(whole + len(tail), np.float32)
    for n in range(len(tail)):
        samples[n] = tail[n]
    for t in range(len(frames)):
        span = samples[t * HOP :]
        for n in range(WINDOW):
            span[n] += frames[t, n] * window[n]
    for n in range(len(tail)):
        tail[n] = samples[whole + n]
    return samples[:whole]


@kernel
def _window(
    block: np.ndarray,
    dither: np.ndarray,
    window: np.ndarray,
    offsets: np.ndarray,
    samples: np.ndarray,
    out: np.ndarray,
) -> None:
    for m in range(len(samples)):
        row = samples[m]
        for n in range(WINDOW - HOP):
            row[n] = row[n + BLOCK]
        offset = offsets[m]
        if np.isnan(offset):
            offset = block[0, m] if abs(block[0, m]) < 1e5 else 0.0
        for n in range(BLOCK):
            # NaN fails the comparison too.
            sample = block[n, m] if abs(block[n, m]) < 1e5 else 0.0
            row[WINDOW - HOP + n] = (sample - offset) * FULL_SCALE + dither[m, n]
            offset = (1 - OFFSET_SHARE) * offset + OFFSET_SHARE * sample
        offsets[m] = offset if abs(offset) > 1e-30 else 0.0  # subnormal numbers are slow
        for t in range(BLOCK_FRAMES):
            for n in range(WINDOW):
                out[t, m, n] = row[t * HOP + n] * window[n]
