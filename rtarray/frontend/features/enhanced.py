"""What the network hears of a talker: the beam's log-mel spectrum, and how much is theirs."""

import numpy as np

from rtarray.frontend.features.level import Level
from rtarray.frontend.features.mel import MelBank, mel_sums
from rtarray.frontend.spatial.beamformer import beam, beam_power, mean_power
from rtarray.frontend.spatial.geometry import Geometry
from rtarray.frontend.spatial.separation import Separator
from rtarray.frontend.spatial.talkers import Talker
from rtarray.frontend.stft import BINS, BLOCK_FRAMES
from rtarray.simd.cache import kernel
from rtarray.simd.math import log
from rtarray.simd.vector import LANES, load, store

BANDS, PAIRS = 40, 20
# For each band: the log of the beam's power over the talker's level; the mask's share of it.
# For each pair of bands: the log of the beam's power over the microphones'; its share beside the
# loudest other beam; and the speech share of the sub-band paper's equation 13, for delay and sum.
GROUPS = (BANDS, BANDS, PAIRS, PAIRS, PAIRS)
WIDTH = sum(GROUPS)
FLOOR = 1e-7
SINK_DB_PER_S = 2.0
MEL = MelBank(BANDS, 60, 7450)


class EnhancedFeatures:
    lag_frames = 0

    def __init__(self, geometry: Geometry) -> None:
        self._separator = Separator(geometry)
        self._levels: dict[Talker, Level] = {}

    def push(self, spectra: np.ndarray) -> dict[Talker, np.ndarray]:
        separator, slots = self._separator, self._separator.slots
        dry, masks, newcomers = self._latest = separator.push(spectra)
        self._levels = {t: self._levels.get(t) or Level(SINK_DB_PER_S) for t in slots.slot_of}
        if not self._levels:
            return {}
        described, loudest = _describe(
            dry, masks, slots.in_use, separator.weights, slots.steering, MEL.filters, MEL.spans
        )
        features = {}
        for index, (talker, level) in enumerate(self._levels.items()):
            new = slice(0 if talker in newcomers else -BLOCK_FRAMES, None)
            values = features[talker] = described[index, new]
            _under(level.push(max(loudest[index, new].tolist()), len(values)), values)
        return features

    def sound(self, talker: Talker, frames: int) -> np.ndarray:
        weights = self._separator.weights[self._separator.slots.slot_of[talker]]
        return beam(self._latest.spectra[-frames:], weights)


@kernel
def _describe(
    spectra: np.ndarray,
    masks: np.ndarray,
    slots: np.ndarray,
    weights: np.ndarray,
    direct: np.ndarray,
    filters: np.ndarray,
    spans: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Features (talkers, frames, WIDTH) with the beam's powers still as they are, and the power
    that is the talker's own in each frame.
    """
    frames, mics, _ = spectra.shape
    talkers = len(slots) - 1
    out = np.zeros((talkers, frames, WIDTH), np.float32)
    own, pairs = np.zeros((talkers, frames), np.float32), np.empty((talkers, PAIRS), np.float32)
    everything = mel_sums(mean_power(spectra, BINS), filters, spans)
    for k in range(talkers):
        slot = slots[k + 1]
        powers = beam_power(spectra, weights[slot])
        heard = mel_sums(powers, filters, spans)
        for t in range(frames):
            for f in range(0, BINS, LANES):
                store(powers, (t, f), load(powers, (t, f)) * load(masks, (t, slot, f)))
        theirs = mel_sums(powers, filters, spans)
        summed = mel_sums(beam_power(spectra, direct[slot]), filters, spans)
        for t in range(frames):
            for b in range(BANDS):
                out[k, t, b] = heard[t, b]
                out[k, t, BANDS + b] = theirs[t, b] / (heard[t, b] + 1e-20)
                own[k, t] += theirs[t, b]
            for p in range(PAIRS):
                around = everything[t, 2 * p] + everything[t, 2 * p + 1] + 1e-20
                coherent = (summed[t, 2 * p] + summed[t, 2 * p + 1]) / (mics * around)
                out[k, t, 2 * BANDS + p] = (heard[t, 2 * p] + heard[t, 2 * p + 1]) / around
                out[k, t, 2 * BANDS + 2 * PAIRS + p] = (coherent - 1) / (mics - 1)
    for t in range(frames):
        for k in range(talkers):
            for p in range(PAIRS):
                pairs[k, p] = out[k, t, 2 * BANDS + p]
        for k in range(talkers):
            for p in range(PAIRS):
                rival = np.float32(0)
                for other in range(talkers):
                    rival = max(rival, pairs[other, p] * np.float32(other != k))
                out[k, t, 2 * BANDS + p] = np.log(pairs[k, p] + np.float32(1e-3))
                out[k, t, 2 * BANDS + PAIRS + p] = pairs[k, p] / (pairs[k, p] + rival + 1e-20)
    return out, own


@kernel
def _under(level: float, features: np.ndarray) -> None:
    """Turn the beam's powers into logs relative to `level`."""
    logs = np.empty(3 * LANES, np.float32)
    for t in range(len(features)):
        for b in range(0, BANDS, LANES):
            store(logs, (b,), log(load(features, (t, b)) * (1 / level) + FLOOR))
        for b in range(BANDS):
            features[t, b] = logs[b]
