"""The device's own loudspeaker."""

import numpy as np

from rtarray.frontend.spatial.geometry import Place
from rtarray.frontend.stft import RATE_HZ


def loudspeaker_place(rng: np.random.Generator) -> Place:
    """Under the array."""
    return Place(rng.uniform(0, 360), rng.uniform(0.09, 0.3), rng.uniform(-70, -25))


def played(sent: np.ndarray, drive: float = 1.0, delay_s: float = 0.02) -> np.ndarray:
    """What it makes of its card's signal. With a `drive` of 1, the highest peak loses a quarter."""
    driven = drive * sent / np.abs(sent).max()
    sound = np.tanh(driven + 0.1 * (drive - 1) * driven**2 / drive)
    return np.pad(sound, (round(delay_s * RATE_HZ), 0))[: len(sent)].astype(np.float32)
