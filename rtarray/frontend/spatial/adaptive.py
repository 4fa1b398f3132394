"""Filters against the noise that is heard, where the sub-band paper assumes a diffuse field."""

import math

import numpy as np

from rtarray.frontend.spatial.beamformer import distortionless, mean_power, update_covariance
from rtarray.frontend.spatial.geometry import Place, split, unsplit
from rtarray.frontend.spatial.superdirective import Beamformer, Designer
from rtarray.frontend.stft import BINS, BLOCK_FRAMES, BLOCK_S
from rtarray.simd.vector import SPLIT, aligned

FORGETTING = math.exp(-BLOCK_S / 10.0)
DIFFUSE_FRAMES = 10  # for which the diffuse field counts
LOADING = 0.005
SOLVE_EVERY = 4  # blocks


class AdaptiveBeamformer(Beamformer):
    """The noise's coherence starts as that of a diffuse field, and is learnt from the bins with a
    small share of speech. They count alike however loud they are. Every microphone helps to cancel
    that noise; the sub-arrays give the shares, and the beam that is left where it is white.
    """

    def __init__(self, designer: Designer) -> None:
        super().__init__(designer)
        geometry, self._blocks = designer.geometry, 0
        self._noise = split(DIFFUSE_FRAMES * geometry.diffuse_coherence(BINS))
        # The wider the array, the further off a steering vector from the grid of places can be.
        self._loading = LOADING * max(1, geometry.aperture_m / 0.5) ** 2

    def push(self, spectra: np.ndarray, place: Place) -> tuple[np.ndarray, np.ndarray]:
        beam, shares = super().push(spectra, place)
        weights = (1 - shares[1]) ** 2 / (mean_power(spectra, BINS) + np.float32(1e-20))
        for start in range(0, len(spectra), BLOCK_FRAMES):
            block = slice(start, start + BLOCK_FRAMES)
            update_covariance(spectra[block], weights[block], FORGETTING, self._noise)
        if self._blocks % SOLVE_EVERY == 0:
            self._filters[0] = self._solved()
        self._blocks += 1
        return beam, shares

    def _sharpest(self, place: Place) -> np.ndarray:
        self._steering = split(self._designer.geometry.response(place, BINS))
        return self._solved()

    def _solved(self) -> np.ndarray:
        weights = aligned(self._steering.shape, SPLIT)
        distortionless(self._noise, self._steering, self._loading, weights)
        return unsplit(weights)
