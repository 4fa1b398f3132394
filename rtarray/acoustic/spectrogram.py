"""What the second pass hears: Whisper's log-mel spectrogram of a beam, and whose sound it is."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rtarray.acoustic.layers import times
from rtarray.frontend.features.enhanced import BANDS, PAIRS
from rtarray.frontend.stft import HOP, RATE_HZ, WINDOW

MEL_WINDOW, MEL_HOP, MELS = 400, 160, 80
# Of the front end's features: the mask's share of each band, and the beam's beside the others'.
SHARES = np.r_[BANDS : 2 * BANDS, 2 * BANDS + PAIRS : 2 * BANDS + 2 * PAIRS]
INPUTS = MELS + len(SHARES)
PEAK, DECADES = 1.3, 8  # where the loudest cell is put, and how far below it the floor lies
_HANN = np.hanning(MEL_WINDOW + 1)[:MEL_WINDOW].astype(np.float32)


def _filters() -> np.ndarray:
    """Triangles of equal area on Slaney's scale, (bins, MELS)."""
    per_mel, mels = np.log(6.4) / 27, np.linspace(0, 1, MELS + 2)
    mels *= 15 + np.log(8) / per_mel
    edges_hz = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp(per_mel * (mels - 15)))
    bins_hz = np.fft.rfftfreq(MEL_WINDOW, 1 / RATE_HZ)
    corners = sliding_window_view(edges_hz, 3)
    return np.column_stack(
        [np.interp(bins_hz, c, [0, 2 / (c[2] - c[0]), 0]) for c in corners]
    ).astype(np.float32)


_FILTERS = _filters()


def spectrogram(beam: np.ndarray, features: np.ndarray) -> np.ndarray:
    """(rows of 10 ms, INPUTS). The beam starts where the window of the first features does."""
    spectra = np.fft.rfft(sliding_window_view(beam, MEL_WINDOW)[::MEL_HOP] * _HANN, norm="ortho")
    logs = np.log10(times(spectra.real**2 + spectra.imag**2, _FILTERS) + np.float32(1e-25))
    frames = (np.arange(len(logs)) * MEL_HOP + (MEL_WINDOW - WINDOW + HOP) // 2) // HOP
    shares = features.take(frames, axis=0, mode="clip")[:, SHARES]
    return np.hstack([logs, shares - np.float32(0.5)], dtype=np.float32)


def levelled(rows: np.ndarray) -> np.ndarray:
    """One utterance's spectrogram on Whisper's scale, whatever the gain."""
    out, logs = rows.astype(np.float32), rows[:, :MELS].astype(np.float32)
    out[:, :MELS] = PEAK + np.maximum(logs - logs.max(), -DECADES) / 4
    return out
