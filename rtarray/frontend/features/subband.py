"""Sub-band cepstra of each talker's beam, and each band's share of speech (equation 15)."""

from itertools import pairwise

import numpy as np

from rtarray.frontend.features.level import Level
from rtarray.frontend.features.mel import MelBank, cosines
from rtarray.frontend.history import History
from rtarray.frontend.spatial.adaptive import AdaptiveBeamformer
from rtarray.frontend.spatial.geometry import Geometry, Place
from rtarray.frontend.spatial.superdirective import Designer
from rtarray.frontend.spatial.talkers import Talker, Tracker
from rtarray.frontend.stft import BINS, BLOCK_FRAMES, FREQUENCIES_HZ

EDGES_HZ = (80, 1000, 2000, 4000, 7450)
FILTERS, CEPSTRA = (10, 7, 8, 6), (7, 6, 6, 4)  # in each band
BANDS = len(CEPSTRA)
CEPSTRUM_BANDS = np.repeat(range(BANDS), CEPSTRA)
# After the cepstra come three shares of each band: by equation 13, beside the loudest other beam,
# and against diffuse noise.
BAND_OF = np.concatenate([CEPSTRUM_BANDS, *[range(BANDS)] * 3])
WIDTH = len(BAND_OF)
FLOOR = 3e-6
SINK_DB_PER_S = 0.5
HISTORY_FRAMES = 48  # a new talker is heard from this far back

_BANKS = [MelBank(n, *edges) for n, edges in zip(FILTERS, pairwise(EDGES_HZ), strict=True)]
_FILTER_BANDS = np.repeat(range(BANDS), FILTERS)
_COSINES = np.zeros((sum(FILTERS), sum(CEPSTRA)), np.float32)
_MEANS = np.zeros((BINS, BANDS), np.float32)
for _band, (_low_hz, _high_hz) in enumerate(pairwise(EDGES_HZ)):
    _block = np.ix_(np.equal(_FILTER_BANDS, _band), np.equal(CEPSTRUM_BANDS, _band))
    _COSINES[_block] = cosines(FILTERS[_band], CEPSTRA[_band])
    _is_inside = (_low_hz <= FREQUENCIES_HZ) & (_high_hz > FREQUENCIES_HZ)
    _MEANS[_is_inside, _band] = 1 / _is_inside.sum()


_FILTER_MEANS = (np.equal.outer(_FILTER_BANDS, range(BANDS)) / FILTERS).astype(np.float32)


def mel_powers(spectrum: np.ndarray) -> np.ndarray:
    """Complex (frames, bins) to the powers in every band's filters."""
    powers = np.abs(spectrum) ** 2
    return np.concatenate([bank(powers) for bank in _BANKS], axis=1)


def cepstra(mel: np.ndarray, level: float | np.ndarray) -> np.ndarray:
    return np.asarray(np.log(mel / level + FLOOR) @ _COSINES)


def band_shares(share: np.ndarray) -> np.ndarray:
    return np.asarray(share @ _MEANS)


class _Followed:
    """One talker's state, and what their beam last heard."""

    def __init__(self, designer: Designer) -> None:
        self._beamformer, self._level = AdaptiveBeamformer(designer), Level(SINK_DB_PER_S)
        self.mel = History(HISTORY_FRAMES, (sum(FILTERS),))

    def push(self, spectra: np.ndarray, place: Place) -> None:
        self.beam, shares = self._beamformer.push(spectra, place)
        self._shares = band_shares(shares)
        self.mel.extend(len(spectra))[:] = mel_powers(self.beam)

    def features(self, rivals: list[_Followed]) -> np.ndarray:
        frames, (printed, diffuse) = len(self.beam), self._shares
        mel = self.mel.last(frames)
        rival = np.max([0 * mel, *(other.mel.last(frames) for other in rivals)], axis=0)
        level = self._level.push(float((mel * printed[:, _FILTER_BANDS]).sum(axis=1).max()), frames)
        beside = (mel / (mel + rival + 1e-20)) @ _FILTER_MEANS
        return np.hstack([cepstra(mel, level), printed, beside, diffuse])


class SubbandFeatures:
    lag_frames = 0

    def __init__(self, geometry: Geometry) -> None:
        self._tracker, self._designer = Tracker(geometry, BINS), Designer(geometry)
        self._spectra = History(HISTORY_FRAMES, (geometry.mics, BINS), np.complex64)
        self._followed: dict[Talker, _Followed] = {}
        self._frames = 0

    def push(self, spectra: np.ndarray) -> dict[Talker, np.ndarray]:
        latest = self._spectra.extend(BLOCK_FRAMES)
        latest[:] = spectra[..., :BINS]
        self._frames += BLOCK_FRAMES
        self._tracker.push(latest)
        known, self._followed = self._followed, {}
        for talker in self._tracker.talkers:
            frames = BLOCK_FRAMES if talker in known else min(HISTORY_FRAMES, self._frames)
            self._followed[talker] = known.get(talker) or _Followed(self._designer)
            self._followed[talker].push(self._spectra.last(frames), talker.place)
        everyone = self._followed.values()
        return {
            talker: own.features([other for other in everyone if other is not own])
            for talker, own in self._followed.items()
        }

    def sound(self, talker: Talker, frames: int) -> np.ndarray:
        return self._followed[talker].beam[-frames:]
