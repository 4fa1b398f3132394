"""Sub-band cepstra of each talker's beam, and each band's share of speech (equation 15)."""

from itertools import pairwise

import numpy as np

from rtarray.frontend.features.level import Level
from rtarray.frontend.features.mel import MelBank, cosines
from rtarray.frontend.history import History
from rtarray.frontend.spatial.geometry import Geometry
from rtarray.frontend.spatial.superdirective import Beamformer, Designer
from rtarray.frontend.spatial.talkers import Talker, Tracker
from rtarray.frontend.stft import BINS, BLOCK_FRAMES, FREQUENCIES_HZ

EDGES_HZ = (80, 1000, 2000, 4000, 7450)
FILTERS, CEPSTRA = (10, 7, 8, 6), (7, 6, 6, 4)  # in each band
BANDS = len(CEPSTRA)
WIDTH = sum(CEPSTRA) + BANDS  # each band's cepstra, then each band's share
BAND_OF = np.concatenate([np.repeat(range(BANDS), CEPSTRA), range(BANDS)])  # each feature
FLOOR = 3e-6
SINK_DB_PER_S = 2.0
HISTORY_FRAMES = 48  # a new talker is heard from this far back

_BANKS = [MelBank(n, *edges) for n, edges in zip(FILTERS, pairwise(EDGES_HZ), strict=True)]
_FILTER_BANDS = np.repeat(range(BANDS), FILTERS)
_COSINES = np.zeros((sum(FILTERS), sum(CEPSTRA)), np.float32)
_MEANS = np.zeros((BINS, BANDS), np.float32)
for _band, (_low_hz, _high_hz) in enumerate(pairwise(EDGES_HZ)):
    _block = np.ix_(np.equal(_FILTER_BANDS, _band), BAND_OF[:-BANDS] == _band)
    _COSINES[_block] = cosines(FILTERS[_band], CEPSTRA[_band])
    _is_inside = (_low_hz <= FREQUENCIES_HZ) & (_high_hz > FREQUENCIES_HZ)
    _MEANS[_is_inside, _band] = 1 / _is_inside.sum()


def mel_powers(spectrum: np.ndarray) -> np.ndarray:
    """Complex (frames, bins) to the powers in every band's filters."""
    powers = np.abs(spectrum) ** 2
    return np.concatenate([bank(powers) for bank in _BANKS], axis=1)


def cepstra(mel: np.ndarray, level: float | np.ndarray) -> np.ndarray:
    return np.asarray(np.log(mel / level + FLOOR) @ _COSINES)


def band_shares(share: np.ndarray) -> np.ndarray:
    return np.asarray(share @ _MEANS)


class SubbandFeatures:
    lag_frames = 0

    def __init__(self, geometry: Geometry) -> None:
        self._tracker, self._designer = Tracker(geometry, BINS), Designer(geometry)
        self._spectra = History(HISTORY_FRAMES, (geometry.mics, BINS), np.complex64)
        self._followed: dict[Talker, tuple[Beamformer, Level]] = {}
        self._beams: dict[Talker, np.ndarray] = {}
        self._frames = 0

    def push(self, spectra: np.ndarray) -> dict[Talker, np.ndarray]:
        latest = self._spectra.extend(BLOCK_FRAMES)
        latest[:] = spectra[..., :BINS]
        self._frames += BLOCK_FRAMES
        self._tracker.push(latest)
        known, self._followed, self._beams, features = self._followed, {}, {}, {}
        for talker in self._tracker.talkers:
            parts = known.get(talker) or (Beamformer(self._designer), Level(SINK_DB_PER_S))
            beamformer, level = self._followed[talker] = parts
            heard = (
                latest if talker in known else self._spectra.last(min(HISTORY_FRAMES, self._frames))
            )
            self._beams[talker], share = beamformer.push(heard, talker.place)
            mel, shares = mel_powers(self._beams[talker]), band_shares(share)
            loudest = float((mel * shares[:, _FILTER_BANDS]).sum(axis=1).max())
            features[talker] = np.hstack([cepstra(mel, level.push(loudest, len(mel))), shares])
        return features

    def sound(self, talker: Talker, frames: int) -> np.ndarray:
        return self._beams[talker][-frames:]
