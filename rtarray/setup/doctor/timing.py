"""Channels that are late, or on a clock of their own: their lags are more than sound explains."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rtarray.frontend.spatial.geometry import SOUND_M_S, Geometry
from rtarray.frontend.stft import RATE_HZ
from rtarray.setup.doctor.order import OrderFit
from rtarray.setup.doctor.sound import TINY, spectra_of

SEGMENT = 8192  # samples, in each of which a lag is measured
FINE = 2  # steps of lag in a sample
CLEAR = 8  # times its RMS, the peak of a correlation that is not chance
MARGIN = 2  # samples, for errors in the positions and in the measurement
FEWEST_SEGMENTS = 3
STRAIGHT = 0.75  # samples from a line


class Timing(NamedTuple):
    """For each microphone."""

    delays: np.ndarray  # in samples after the earliest, give or take the array's width
    drifts_ppm: np.ndarray  # against the first


def timing_of(sound: np.ndarray, geometry: Geometry, times: np.ndarray | None = None) -> Timing:
    """By GCC-PHAT between neighbours. `sound` is (samples, mics). If pauses were left out of it,
    `times` gives each sample's place.
    """
    times = (np.arange(len(sound)) if times is None else times)[SEGMENT // 2 :: SEGMENT]
    delays, drifts_ppm = np.zeros((2, geometry.mics))
    segments = sound[: len(sound) // SEGMENT * SEGMENT].reshape(-1, SEGMENT, geometry.mics)
    windowed = np.multiply(segments.transpose(2, 0, 1), np.hanning(SEGMENT).astype("f"), order="C")
    # Only with a `norm` does NumPy work in float32.
    spectra = np.fft.rfft(windowed, norm="ortho")[..., : SEGMENT // 4]
    units, size = spectra / np.sqrt(np.abs(spectra) ** 2 + TINY), FINE * SEGMENT
    spacings = geometry.spacings_m / SOUND_M_S * RATE_HZ
    for known, mic in _spanning_tree(spacings):
        likeness = np.abs(np.fft.irfft(units[mic] * units[known].conj(), size, norm="ortho"))
        clear = np.flatnonzero(likeness.max(axis=1) > CLEAR * np.sqrt((likeness**2).mean(axis=1)))
        lags = ((likeness[clear].argmax(axis=1) + size // 2) % size - size // 2) / FINE
        delays[mic], drifts_ppm[mic] = delays[known], drifts_ppm[known]
        if len(clear) >= FEWEST_SEGMENTS:
            drifts_ppm[mic] += _drift_ppm(times[clear], lags, spacings[known, mic], spacings.max())
            if np.mean(np.abs(lags) > spacings.max() + MARGIN) > 0.75:
                delays[mic] += np.median(lags)
    drifts_ppm = _grouped(drifts_ppm, 0.3 * np.abs(drifts_ppm).max())
    return Timing(_grouped(delays, spacings.max() + MARGIN), drifts_ppm - drifts_ppm[0])


def _spanning_tree(spacings: np.ndarray) -> Iterator[tuple[int, int]]:
    """Prim's: each microphone but the first, after its nearest among those before it."""
    reached, rest = [0], list(range(1, len(spacings)))
    while rest:
        known, mic = min(((k, m) for k in reached for m in rest), key=spacings.__getitem__)
        reached.append(mic)
        rest.remove(mic)
        yield known, mic


def _drift_ppm(times: np.ndarray, lags: np.ndarray, spacing: float, aperture: float) -> float:
    """By the Theil-Sen line. A talker who moves changes a lag by at most twice the spacing, or
    twice the aperture if the channels are out of order; and seldom steadily.
    """
    first, second = np.triu_indices(len(times), 1)
    slope = float(np.median((lags[second] - lags[first]) / (times[second] - times[first])))
    rest = lags - slope * times
    misfit = np.abs(rest - np.median(rest))
    for tolerance, limit in ((STRAIGHT, 2 * spacing + 1), (2 * spacing, 2 * aperture + MARGIN)):
        on_line = times[misfit <= tolerance]
        is_line = len(on_line) >= max(2 * FEWEST_SEGMENTS, 0.7 * len(times))
        if is_line and abs(slope) * np.ptp(on_line) > limit:
            return 1e6 * slope
    return 0.0


def _grouped(values: np.ndarray, width: float) -> np.ndarray:
    """Over the least. Values within `width` of each other are one converter's, and made equal."""
    order = np.argsort(values)
    groups = np.split(order, 1 + np.flatnonzero(np.diff(values[order]) > width))
    grouped = np.zeros(len(values))
    for group in groups:
        grouped[group] = values[group].mean() - values[groups[0]].mean()
    return grouped


def refined(sound: np.ndarray, geometry: Geometry, delays: np.ndarray, step: float) -> np.ndarray:
    """A lag is partly the talker's direction. Take that out, by finding the multiples of `step`
    samples at which speech and its echoes fit the positions best.
    """
    whole = np.rint(delays).astype(int)
    spectra = spectra_of(
        np.column_stack([np.roll(x, -d) for x, d in zip(sound.T, whole, strict=True)])
    )
    turns = np.arange(spectra.shape[2]) / (2 * (spectra.shape[2] - 1))

    def fit(tried: np.ndarray) -> float:
        shifts = np.exp(2j * np.pi * (tried - whole)[:, None] * turns).astype(np.complex64)
        order_fit = OrderFit(spectra * shifts, geometry)
        return order_fit.score(order_fit.given)

    reach = round(np.sort(geometry.spacings_m)[:, 1].max() / SOUND_M_S * RATE_HZ) + 1
    best = whole.astype(float)
    for delay in np.unique(whole[whole > 0]):
        for changes in (np.arange(-reach, reach + 1), np.arange(-2, 3) * step):
            best = np.rint(best / step) * step
            best = max((best + change * (whole == delay) for change in changes), key=fit)
    return best
