"""The evidence parameters of each talker: equations 19 to 21 of the evidence-model paper."""

import math
from typing import NamedTuple

import numpy as np

from rtarray.frontend.features.level import Level
from rtarray.frontend.features.mel import MelBank
from rtarray.frontend.spatial.clustering import FUTURE_FRAMES
from rtarray.frontend.spatial.geometry import Geometry
from rtarray.frontend.spatial.localisation import BINS, Localiser
from rtarray.frontend.spatial.talkers import Talker
from rtarray.frontend.stft import BIN_HZ, BLOCK_FRAMES, HOP_S

BANDS = 32
WIDTH = 4 * BANDS  # mean, variance, weight and upper bound; the lower bound is zero
LEAKAGE_FORGETTING = math.exp(-HOP_S / 5.0)  # per frame
LEAK_MARGIN = 2.5  # a band is as likely reliable as not when it is this many times the leak
STEEPNESS = 4.0  # eta, per neper of that ratio
MASK_SHARE = 0.3  # of a weight; the rest is the reliability that eta implies
SPECTRAL_FLOOR = 0.01  # zeta
RANGE_DB = 45.0  # from a talker's level down to the floor of equation 19
SINK_DB_PER_S = 1.0
# Filters twice the usual width, since a 64 ms window resolves the harmonics of a voice.
MEL = MelBank(BANDS, 30, BINS * BIN_HZ - 50, reach=2)


def loudest_power(mel: np.ndarray) -> float:
    return float((mel**2).sum(axis=1).max())


def log_mel(mel: np.ndarray, level: float | np.ndarray) -> np.ndarray:
    """Equation 19, from mel magnitudes."""
    return np.asarray(np.log(np.maximum(mel * (10 ** (RANGE_DB / 20) / level**0.5), 1)))


class Leakage:
    """Gamma of equation 20, which the paper tunes for each room. Here it is measured in each bin:
    the talker's beam over the other beams, in the frames where the talker is silent.
    """

    def __init__(self) -> None:
        self._sums = np.zeros((2, BINS), np.float32)

    def push(self, target: np.ndarray, others: np.ndarray, mask: np.ndarray) -> np.ndarray:
        silence = (1 - mask.mean(axis=1)) ** 16 + np.float32(1e-4)
        self._sums = LEAKAGE_FORGETTING ** len(mask) * self._sums + silence @ np.stack(
            [target, others]
        )
        return np.minimum(self._sums[0] / (self._sums[1] + 1e-12), 1)


class Separated(NamedTuple):
    """One talker after separation. The spectra are magnitudes (frames, bins)."""

    target: np.ndarray  # their beam
    others: np.ndarray  # the sum of the other beams
    leak: np.ndarray  # that, times the measured gamma
    mask: np.ndarray
    level: float | np.ndarray  # a power, for all frames or for each (frames, 1)


def doubt_of(eta: np.ndarray) -> np.ndarray:
    """The first factor of equation 21."""
    return np.asarray(0.5 - 0.5 * np.tanh(eta / 2))


def leak_doubt(mel: np.ndarray, leak: np.ndarray) -> np.ndarray:
    """With eta from the ratio of the beam's mel magnitudes to those of its leak."""
    return doubt_of(STEEPNESS * np.log((mel + 1e-12) / (LEAK_MARGIN * MEL(leak) + 1e-12)))


def variance_of(heard: Separated, mean: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    """Equations 20 and 21."""
    leak_free = np.maximum(heard.target - heard.leak, SPECTRAL_FLOOR * heard.target)
    return np.asarray((doubt * (log_mel(MEL(leak_free), heard.level) - mean)) ** 2)


def weight_of(mask: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    return MASK_SHARE * MEL(mask) + (1 - MASK_SHARE) * (1 - doubt)


def evidence(heard: Separated) -> np.ndarray:
    """Parameters (frames, WIDTH)."""
    mel = MEL(heard.target)
    mean, doubt = log_mel(mel, heard.level), leak_doubt(mel, heard.leak)
    # The beam holds all of the talker, so it is a tighter bound than the microphones are.
    return np.hstack([mean, variance_of(heard, mean, doubt), weight_of(heard.mask, doubt), mean])


class EvidenceFeatures:
    lag_frames = FUTURE_FRAMES

    def __init__(self, geometry: Geometry) -> None:
        self._localiser = Localiser(geometry)
        self.sound = self._localiser.sound
        self._estimates: dict[Talker, tuple[Level, Leakage]] = {}

    def push(self, spectra: np.ndarray) -> dict[Talker, np.ndarray]:
        return {talker: evidence(heard) for talker, heard in self.separate(spectra).items()}

    def separate(self, spectra: np.ndarray) -> dict[Talker, Separated]:
        beams = self._localiser.push(spectra)
        magnitudes = [np.sqrt(beam.power) for beam in beams]
        everyone = sum(magnitudes)
        known, self._estimates, heard = self._estimates, {}, {}
        for beam, magnitude in zip(beams, magnitudes, strict=True):
            estimates = known.get(beam.talker) or (Level(SINK_DB_PER_S), Leakage())
            level, leakage = self._estimates[beam.talker] = estimates
            new = slice(-BLOCK_FRAMES if beam.talker in known else 0, None)
            target, others, mask = magnitude[new], (everyone - magnitude)[new], beam.mask[new]
            leak = leakage.push(target, others, mask) * others
            # A new talker has hardly begun, so at first their level is guessed from all sound.
            loudest = loudest_power(MEL(target * (mask if beam.talker in known else 1)))
            heard[beam.talker] = Separated(
                target, others, leak, mask, level.push(loudest, len(mask))
            )
        return heard
