"""The short-time Fourier transform, on the one time-frequency grid that every method shares."""

from typing import Any

import numpy as np

from rtarray.events import AUDIO_RATE_HZ
from rtarray.simd.cache import helper, kernel
from rtarray.simd.fft import SIZE, VECTORS, transform, untangled, workspace
from rtarray.simd.vector import LANES, aligned, cartesian, conj, imag, load, real, store

RATE_HZ = AUDIO_RATE_HZ  # 16,000
WINDOW = SIZE  # 1024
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
_KEPT = 1 - OFFSET_SHARE
_HANN_PAIRS = HANN.view(np.complex64)
_SYNTHESIS_PAIRS = _HANN_PAIRS * (HOP / float(HANN @ HANN) / FULL_SCALE / WINDOW)


def frame_edge_s(frame: int) -> float:
    """The start of the hop at the centre of a frame. Frame 0 ends at sample HOP."""
    return ((frame + 0.5) * HOP - WINDOW / 2) / RATE_HZ


class Stft:
    def __init__(self, mics: int) -> None:
        self._samples, self._work = aligned((mics, WINDOW - HOP + BLOCK)), workspace()
        self._offsets = np.full(mics, np.nan)
        self._dither = np.random.default_rng(0).normal(0, DITHER, (mics, BLOCK)).astype(np.float32)

    def push(self, block: np.ndarray) -> np.ndarray:
        """BLOCK samples (samples, mics) to spectra (BLOCK_FRAMES, mics, WINDOW // 2 + 1)."""
        return _analyse(block, self._dither, self._offsets, self._samples, self._work)


class Synthesis:
    """The inverse for one channel. Its first sample is the first of its first frame."""

    def __init__(self) -> None:
        self._tail, self._work = np.zeros(WINDOW - HOP, np.float32), workspace()

    def push(self, spectra: np.ndarray) -> np.ndarray:
        """complex64 (frames, bins) to HOP float32 samples for each frame."""
        return _synthesise(spectra, self._tail, self._work)


@helper
def finite(sample: Any) -> Any:
    """NaN fails the comparison too."""
    return sample if abs(sample) < 1e5 else np.float32(0)


@kernel
def spectrum(pairs: np.ndarray, work: np.ndarray, out: np.ndarray) -> None:
    """Of WINDOW samples, seen as complex64, under the Hann window."""
    for v in range(VECTORS):
        x, w = load(pairs, (v * LANES,)), load(_HANN_PAIRS, (v * LANES,))
        store(work, (0, v), cartesian(real(x) * real(w), imag(x) * imag(w)))
    transform(work)
    for v in range(VECTORS):
        store(out, (v * LANES,), 0.5 * untangled(work, 0, v))
    out[WINDOW // 2] = work[0, 0].real[0] - work[0, 0].imag[0]


@kernel
def _analyse(
    block: np.ndarray,
    dither: np.ndarray,
    offsets: np.ndarray,
    samples: np.ndarray,
    work: np.ndarray,
) -> np.ndarray:
    mics = len(samples)
    for m in range(mics):
        row = samples[m]
        for n in range(WINDOW - HOP):
            row[n] = row[n + BLOCK]
        offset = finite(block[0, m]) if np.isnan(offsets[m]) else offsets[m]
        for n in range(0, BLOCK, 2):  # two at a time, as each step must wait for the last
            first, second = finite(block[n, m]), finite(block[n + 1, m])
            between = _KEPT * offset + OFFSET_SHARE * first
            row[WINDOW - HOP + n] = (first - offset) * FULL_SCALE + dither[m, n]
            row[WINDOW - HOP + n + 1] = (second - between) * FULL_SCALE + dither[m, n + 1]
            offset = _KEPT**2 * offset + OFFSET_SHARE * (_KEPT * first + second)
        offsets[m] = offset if abs(offset) > 1e-30 else 0.0  # subnormal numbers are slow
    pairs = samples.view(np.complex64)
    out = np.empty((BLOCK_FRAMES, mics, WINDOW // 2 + 1), np.complex64)
    for m in range(mics):
        for t in range(BLOCK_FRAMES):
            spectrum(pairs[m, t * HOP // 2 :], work, out[t, m])
    return out


@kernel
def _synthesise(spectra: np.ndarray, tail: np.ndarray, work: np.ndarray) -> np.ndarray:
    whole = HOP * len(spectra)
    samples = np.zeros(whole + len(tail), np.float32)
    pairs, padded = samples.view(np.complex64), np.zeros(WINDOW // 2 + LANES, np.complex64)
    for n in range(len(tail)):
        samples[n] = tail[n]
    for t in range(len(spectra)):
        given = spectra[t]
        for f in range(np.uint64(min(len(given), WINDOW // 2 + 1))):
            padded[f] = given[f]
        padded[0], padded[WINDOW // 2] = padded[0].real, padded[WINDOW // 2].real
        for v in range(VECTORS + 1):
            store(work, (1, v), conj(load(padded, (v * LANES,))))
        for v in range(VECTORS):
            store(work, (0, v), untangled(work, 1, v))
        transform(work)
        for v in range(VECTORS):
            at = t * HOP // 2 + v * LANES
            x, w = conj(load(work, (0, v))), load(_SYNTHESIS_PAIRS, (v * LANES,))
            store(
                pairs, (at,), load(pairs, (at,)) + cartesian(real(x) * real(w), imag(x) * imag(w))
            )
    for n in range(len(tail)):
        tail[n] = samples[whole + n]
    return samples[:whole]
