"""The device's own loudspeaker, taken out of every microphone."""

import math
from functools import cache

import numpy as np

from rtarray.frontend.echo_path import DEGREES, LEAD, TAPS, EchoPath
from rtarray.frontend.echo_residue import ResidueSuppressor
from rtarray.frontend.history import History
from rtarray.frontend.stft import BINS, BLOCK, BLOCK_FRAMES, BLOCK_S, FULL_SCALE, HANN, HOP_S, Stft
from rtarray.simd.cache import kernel
from rtarray.simd.vector import LANES, SPLIT, aligned, conj, fill, load, power, sqrt, store, total

MAX_DELAY_S = 0.25
LAGS = math.ceil(MAX_DELAY_S / HOP_S) + 2
SPAN = BLOCK_FRAMES + LAGS + TAPS  # frames of the loopback that can be in a block
SILENT_POWER = 1e-7  # of the loopback: 70 dB under full scale
FAINT_MIC = 1e-3  # of the median's power: it has just died
COHERENT_BINS = 256
DELAY_FORGETTING, DELAY_CLARITY = math.exp(-BLOCK_S / 2.0), 1.5
# The delay is sought until the loopback has played this many blocks as loud as its latest.
SEARCH_BLOCKS = 4.0
LEVEL_FORGETTING = 0.9
PRIOR = 0.1  # a tap's power, if all that the microphones hear were echo and that were one
UNIT_POWER = FULL_SCALE**2 * float(HANN @ HANN)  # in a bin, of white noise with a variance of one
STALE_FORGETTING = 0.8
STALE_COHERENCE = 0.22  # of the error with the loopback, which a right filter leaves to chance
EXPLAINED = 10.0  # times the filter's own variance: such an error says nothing of a change


class EchoCanceller:
    """While it does not know the path, it `is_deaf`, and lets nothing through."""

    def __init__(self, mics: int, loopbacks: int) -> None:
        self._stft = Stft(DEGREES * loopbacks)
        self._played = History(SPAN, (DEGREES * loopbacks, BINS + 2), np.complex64)
        self._path: EchoPath | None = None
        self._suppressor = ResidueSuppressor(mics)
        self._by_lag = aligned((LAGS, loopbacks, COHERENT_BINS // LANES), SPLIT)
        self._staleness = aligned((mics, loopbacks, COHERENT_BINS // LANES), SPLIT)
        self._lag, self._silent_frames = LEAD, SPAN
        self._energy = self._peak = self._level = self._heard = 0.0
        self.is_deaf = False

    @property
    def is_playing(self) -> bool:
        return self._silent_frames <= SPAN

    def push(self, spectra: np.ndarray, loopback: np.ndarray, used: list[int]) -> np.ndarray:
        """A block's spectra (frames, mics, bins) and its loopback (samples, channels), to the
        spectra with no echo. Only the `used` microphones are learnt from.
        """
        shares, heard = _shares(spectra, np.array(used))
        signals, level, peak = _raised(np.ascontiguousarray(loopback))
        self._silent_frames = 0 if level > SILENT_POWER else self._silent_frames + BLOCK_FRAMES
        self.is_deaf = False
        if not self.is_playing:
            self._suppressor.follow_floor(spectra, shares)
            return spectra
        self._played.extend(BLOCK_FRAMES)[..., 1:] = self._stft.push(signals)[..., : BINS + 1]
        self._level = max(level, LEVEL_FORGETTING * self._level)
        self._heard = max(heard, LEVEL_FORGETTING * self._heard)
        self._energy, self._peak = self._energy + level, max(self._peak, peak)
        played, error = self._played.last(SPAN), spectra.copy()
        self._follow_delay(_correlate(spectra, played, shares, self._by_lag).tolist())
        if self._path:
            gain = PRIOR * self._heard / (self._level * UNIT_POWER)
            gains = [gain / self._peak ** (2 * degree) for degree in range(DEGREES)]
            delayed = played[: SPAN - max(0, self._lag - LEAD)]
            echo, variance = self._path.push(spectra, delayed, shares, gains)
            _subtract(error, echo, shares)
            direct = played[SPAN - self._lag - BLOCK_FRAMES :]
            if _staleness(error, variance, direct, shares, self._staleness) < STALE_COHERENCE:
                self._suppressor.push(error, echo, variance, shares)
                return error
            self._path, self._energy = None, 0.0
            self._by_lag.view(np.float32)[:] = 0
        self.is_deaf = True
        if self._energy > SEARCH_BLOCKS * self._level:
            self._path = EchoPath(len(shares), loopback.shape[1])
            self._staleness.view(np.float32)[:] = 0
        return self._suppressor.comfort_noise()

    def _follow_delay(self, coherences: list[float]) -> None:
        best = coherences.index(max(coherences))
        usual = max(coherences[self._lag], sorted(coherences)[LAGS // 2])
        if coherences[best] > DELAY_CLARITY * usual:
            if max(best, LEAD) != max(self._lag, LEAD):
                self._path = None
            self._lag = best


@cache
def warm_canceller() -> None:
    """Run its kernels before real audio comes. Only an array with a loopback pays for that."""
    noise = np.random.default_rng(0).normal(0, 0.1, (BLOCK, 2)).astype(np.float32)
    canceller, spectra = EchoCanceller(2, 1), Stft(2).push(noise)
    for _ in range(int(SEARCH_BLOCKS) + 3):
        canceller.push(spectra, noise[:, :1], [0, 1])


@kernel
def _raised(loopback: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The channels to each degree, the greatest variance of any, and the greatest sample."""
    samples, channels = loopback.shape
    signals, level, peak = np.empty((samples, DEGREES * channels), np.float32), 0.0, 0.0
    for c in range(channels):
        summed, squared = 0.0, 0.0
        for n in range(samples):
            x = loopback[n, c] if abs(loopback[n, c]) < 10 else 0.0  # NaN fails too
            raised = x
            for degree in range(DEGREES):
                signals[n, degree * channels + c], raised = raised, raised * x
            summed, squared, peak = summed + x, squared + x * x, max(peak, abs(x))
        level = max(level, squared / samples - (summed / samples) ** 2)
    return signals, level, peak


@kernel
def _shares(spectra: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, float]:
    """Equal for the microphones that work and zero for the others, and their power in a bin."""
    powers = np.zeros(spectra.shape[1], np.float32)
    for m in used:
        for f in range(0, BINS, LANES):
            powers[m] += total(power(load(spectra, (BLOCK_FRAMES - 1, m, f))))
    median, shares = _median(powers, used), np.empty_like(powers)
    for m in range(len(powers)):
        shares[m] = powers[m] >= FAINT_MIC * median
    working = sum(shares)
    for m in range(len(powers)):
        shares[m] /= working
    return shares, median / BINS


@kernel
def _median(values: np.ndarray, among: np.ndarray) -> float:
    """The upper of two."""
    median = np.inf
    for i in among:
        at_most = 0
        for j in among:
            at_most += values[j] <= values[i]
        if at_most > len(among) // 2:
            median = min(median, values[i])
    return median


@kernel
def _greatest(values: np.ndarray) -> int:
    """Its index."""
    best = 0
    for i in range(len(values)):
        best = i if values[i] > values[best] else best
    return best


@kernel
def _correlate(
    spectra: np.ndarray, played: np.ndarray, shares: np.ndarray, sums: np.ndarray
) -> np.ndarray:
    """How well the phases of a working microphone follow the loopback's, at each lag."""
    lags, loopbacks, tiles = sums.shape
    mic, coherences = _greatest(shares), np.zeros(lags, np.float32)
    for lag in range(lags):
        first, summed = len(played) - BLOCK_FRAMES - lag, fill(0.0)
        for c in range(loopbacks):
            for tile in range(tiles):
                f, cross = tile * LANES, DELAY_FORGETTING * load(sums, (lag, c, tile))
                for t in range(0, BLOCK_FRAMES, 2):
                    product = load(spectra, (t, mic, f)) * conj(load(played, (first + t, c, f + 1)))
                    cross += product / sqrt(power(product) + 1)
                store(sums, (lag, c, tile), cross)
                summed += power(cross)
        coherences[lag] = total(summed)
    return coherences


@kernel
def _subtract(spectra: np.ndarray, echo: np.ndarray, shares: np.ndarray) -> None:
    for t in range(BLOCK_FRAMES):
        for m in range(len(shares)):
            for f in range(0, BINS if shares[m] else 0, LANES):
                store(spectra, (t, m, f), load(spectra, (t, m, f)) - load(echo, (t, m, f)))


@kernel
def _staleness(
    error: np.ndarray,
    variance: np.ndarray,
    direct: np.ndarray,
    shares: np.ndarray,
    sums: np.ndarray,
) -> float:
    """How well the error's phases follow the loopback's, where they do so least: a path that
    changes does so for every microphone.
    """
    mics, loopbacks, tiles = sums.shape
    least = 1.0
    for m in range(mics):
        most = 0.0
        for c in range(loopbacks):
            summed = fill(0.0)
            for tile in range(tiles):
                f, cross, expected = tile * LANES, fill(0j), fill(1e-20)
                for t in range(BLOCK_FRAMES):
                    played = load(direct, (t, c, f + 1)) * 1e-6  # keeps squares within float32
                    cross += load(error, (t, m, f)) * conj(played)
                    expected += EXPLAINED * BLOCK_FRAMES * load(variance, (t, f)) * power(played)
                phase = cross * ((1 - STALE_FORGETTING) / sqrt(power(cross) + expected))
                store(sums, (m, c, tile), STALE_FORGETTING * load(sums, (m, c, tile)) + phase)
                summed += power(load(sums, (m, c, tile)))
            most = max(most, total(summed) / (tiles * LANES))
        if shares[m]:
            least = min(least, most)
    return least
