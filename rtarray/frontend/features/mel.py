"""Triangular mel filters on the shared grid of bins."""

import numpy as np

from rtarray.frontend.stft import BIN_HZ, FREQUENCIES_HZ
from rtarray.simd.cache import kernel
from rtarray.simd.vector import LANES, fill, load, total


class MelBank:
    def __init__(self, bands: int, low_hz: float, high_hz: float, reach: int = 1) -> None:
        """Each filter sums to one, and falls to zero `reach` centres away on either side."""
        mels = np.linspace(np.log1p(low_hz / 700), np.log1p(high_hz / 700), bands + 2 * reach)
        edges_hz = 700 * np.expm1(mels)
        corners_hz = np.array([edges_hz[band::reach][:3] for band in range(bands)])
        shapes = [np.interp(FREQUENCIES_HZ, corners, [0, 1, 0]) for corners in corners_hz]
        self.filters = (shapes / np.sum(shapes, axis=1, keepdims=True)).astype(np.float32)
        self.spans = np.ceil(corners_hz[:, ::2] / BIN_HZ).astype(int)
        self.spans[:, 0] -= self.spans[:, 0] % LANES
        self.bands, self.centres_hz = bands, corners_hz[:, 1]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """(frames, bins) to (frames, bands)."""
        return np.asarray(
            mel_sums(np.ascontiguousarray(values, np.float32), self.filters, self.spans)
        )


def cosines(bands: int, count: int) -> np.ndarray:
    """The matrix that takes log-mel values to their first `count` cepstra."""
    return (
        np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, range(count))) * (2 / bands) ** 0.5
    )


@kernel
def mel_sums(values: np.ndarray, filters: np.ndarray, spans: np.ndarray) -> np.ndarray:
    out = np.empty((len(values), len(filters)), np.float32)
    for t in range(len(values)):
        for band in range(len(filters)):
            energy = fill(0.0)
            for f in range(spans[band, 0], spans[band, 1], LANES):
                energy += load(filters, (band, f)) * load(values, (t, f))
            out[t, band] = total(energy)
    return out
