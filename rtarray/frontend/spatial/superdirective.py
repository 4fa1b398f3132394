"""Near-field superdirective sub-arrays, and the share of speech in each bin, as in sections 2 and 4
of the sub-band paper.
"""

import numpy as np

from rtarray.frontend.spatial.beamformer import distortionless
from rtarray.frontend.spatial.geometry import SOUND_M_S, Geometry, Place, split, unsplit
from rtarray.frontend.stft import BINS, FREQUENCIES_HZ
from rtarray.simd.cache import kernel
from rtarray.simd.vector import (
    LANES,
    SPLIT,
    aligned,
    conj,
    fill,
    larger,
    load,
    power,
    real,
    smaller,
    store,
)

EDGES_HZ = (0, 1000, 2000, 4000, 8000)
WIDEST = 2.4  # wavelengths across a derived sub-array at the top of its band, as in the paper's
FEWEST_MICS = 5
LEAST_WHITE_GAIN = 0.1
LOADINGS = (1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 1.0)
BLEND_FORGETTING = 0.9  # per frame
NEW_SHARE = 0.3  # of a frame in a density: gamma of equation 14
MOST_COHERENT = 0.97  # of noise beside the talker; beyond this, nothing tells them apart


def serving(geometry: Geometry) -> np.ndarray:
    """Whether each microphone serves each bin, (mics, bins).

    Where no sub-array is given, those nearest the centre do, the fewer the higher the band.
    """
    radii_m = np.linalg.norm(geometry.positions_m, axis=1)
    tops_hz = np.take(EDGES_HZ, np.searchsorted(EDGES_HZ, FREQUENCIES_HZ, side="right"))
    reach_m = np.maximum(WIDEST / 2 * SOUND_M_S / tops_hz, np.sort(radii_m)[:FEWEST_MICS][-1])
    serves = radii_m[:, None] <= reach_m + 1e-4
    for low_hz, high_hz, mics in geometry.sub_arrays:
        if len(mics) > 1:
            is_inside = (low_hz <= FREQUENCIES_HZ) & (high_hz > FREQUENCIES_HZ)
            serves[:, is_inside] = np.isin(np.arange(geometry.mics), mics)[:, None]
    return np.asarray(serves)


class Designer:
    def __init__(self, geometry: Geometry) -> None:
        self.geometry, self._serves = geometry, serving(geometry)
        together = self._serves[:, None] & self._serves
        self.diffuse = geometry.diffuse_coherence(BINS) * together

    def filters(self, place: Place) -> np.ndarray:
        """Weights (2, mics, bins) that pass the place unchanged: those of greatest gain against
        diffuse noise within the bound on white-noise gain, then those of delay and sum.
        """
        response = self.geometry.response(place, BINS) * self._serves
        steering, solved = split(response), aligned((BINS // LANES, len(response)), SPLIT)
        diffuse, summing = split(self.diffuse), self.delay_and_sum(place)
        sharp = summing
        for loading in reversed(LOADINGS):
            distortionless(diffuse, steering, loading, solved)
            weights = unsplit(solved)
            sharp = np.where(
                (np.abs(weights) ** 2).sum(axis=0) * LEAST_WHITE_GAIN < 1, weights, sharp
            )
        return np.ascontiguousarray([sharp, summing], np.complex64)

    def delay_and_sum(self, place: Place) -> np.ndarray:
        response = self.geometry.response(place, BINS) * self._serves
        return np.asarray(response / (np.abs(response) ** 2).sum(axis=0))


class Beamformer:
    """One talker's sub-arrays, with fixed filters."""

    def __init__(self, designer: Designer, new_share: float = NEW_SHARE) -> None:
        self._designer, self._new_share = designer, new_share
        self._filters = np.empty((2, designer.geometry.mics, BINS), np.complex64)
        self._densities = aligned((4, BINS))
        self._place: Place | None = None

    def push(self, spectra: np.ndarray, place: Place) -> tuple[np.ndarray, np.ndarray]:
        """The beam (frames, bins), and its speech shares (2, frames, bins).

        The first is equation 13, for noise that is unrelated at any two microphones. The second is
        for a diffuse field, which is coherent at low frequencies.
        """
        if place is not self._place:
            self._steer(place)
        return _filter(spectra, self._filters, self._gains, self._new_share, self._densities)

    def _steer(self, place: Place) -> None:
        summing = self._filters[1] = self._designer.delay_and_sum(place)
        self._place, self._filters[0] = place, self._sharpest(place)
        powers = np.abs(summing) ** 2
        talker = powers.sum(axis=0) ** 2 / (powers**2).sum(axis=0)
        passed = (summing.conj() * (self._designer.diffuse * summing).sum(axis=1)).sum(axis=0)
        diffuse = np.minimum(passed.real / powers.sum(axis=0), MOST_COHERENT * talker)
        self._gains = np.array([np.ones(BINS), diffuse, talker], np.float32)

    def _sharpest(self, place: Place) -> np.ndarray:
        return np.asarray(self._designer.filters(place)[0])


@kernel
def _filter(
    spectra: np.ndarray,
    filters: np.ndarray,
    gains: np.ndarray,
    new_share: float,
    densities: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The beam lies between the two filters' where its power is least, so the bound on white-noise
    gain tightens where the noise is white. Equation 13 sums over pairs, so only the sums of the
    densities are kept. The power of delay and sum, over the sum of the auto-spectra, would be
    `gains` for each kind of noise alone and then the talker alone. A share lies in proportion.
    """
    frames, mics, _ = spectra.shape
    beam, shares = np.empty((frames, BINS), np.complex64), np.empty((2, frames, BINS), np.float32)
    for f in range(0, BINS, LANES):
        whole, auto = load(densities, (0, f)), load(densities, (1, f))
        common, spread = load(densities, (2, f)), load(densities, (3, f))
        for t in range(frames):
            sharp, summed, apart = fill(0j), fill(0j), fill(0.0)
            for m in range(mics):
                x = load(spectra, (t, m, f))
                aligned_x = conj(load(filters, (1, m, f))) * x
                sharp += conj(load(filters, (0, m, f))) * x
                summed, apart = summed + aligned_x, apart + power(aligned_x)
            whole += new_share * (power(summed) - whole)
            auto += new_share * (apart - auto)
            for kind in range(2):
                noise = load(gains, (kind, f))
                share = (whole / (auto + 1e-20) - noise) / (load(gains, (2, f)) - noise)
                store(shares, (kind, t, f), smaller(larger(share, 0), 1))
            excess = sharp - summed
            common = BLEND_FORGETTING * common + real(sharp * conj(excess))
            spread = BLEND_FORGETTING * spread + power(excess) + 1e-20
            store(beam, (t, f), sharp - smaller(larger(common / spread, 0), 1) * excess)
        store(densities, (0, f), whole)
        store(densities, (1, f), auto)
        store(densities, (2, f), common)
        store(densities, (3, f), spread)
    return beam, shares
