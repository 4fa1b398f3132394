"""The stretch of sound that is examined, and what every check needs of it."""

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from rtarray.frontend.stft import RATE_HZ

WINDOW, HOP = 512, 256
BIN_HZ = RATE_HZ / WINDOW
TINY = 1e-24  # a power far under the last bit of any converter


def bins(low_hz: float, high_hz: float) -> slice:
    return slice(round(low_hz / BIN_HZ), round(high_hz / BIN_HZ) + 1)


def prepared(samples: np.ndarray, rate_hz: int) -> np.ndarray:
    """(samples, channels) at 16 kHz, finite and with no offset."""
    samples = np.where(np.abs(samples) < 1e5, samples, np.float32(0))
    samples -= samples.mean(axis=0, dtype=np.float64).astype(np.float32)
    return samples if rate_hz == RATE_HZ else np.asarray(soxr.resample(samples, rate_hz, RATE_HZ))


def spectra_of(samples: np.ndarray) -> np.ndarray:
    """(frames, channels, bins)"""
    frames = sliding_window_view(samples, WINDOW, axis=0)[::HOP]
    return np.fft.rfft(frames * np.hanning(WINDOW).astype(np.float32))


def coherence(spectra: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Of the phases alone, so that loud moments count no more: (bins, channels, channels).

    `weights` is (frames, bins).
    """
    units = (spectra / np.sqrt(np.abs(spectra) ** 2 + TINY)).transpose(2, 1, 0)
    shares = np.ones(units.shape[::2], np.float32) if weights is None else weights.T
    shares = shares / (shares.sum(axis=1, keepdims=True) + 1e-9)
    return np.asarray((units * shares[:, None]) @ units.conj().swapaxes(1, 2))
