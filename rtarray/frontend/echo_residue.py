"""What cancellation leaves of the echo is faint but still speech, so noise takes its place."""

import itertools

import numpy as np

from rtarray.frontend.stft import BINS, BLOCK, BLOCK_FRAMES, FULL_SCALE, HANN, Stft
from rtarray.simd.cache import kernel
from rtarray.simd.vector import (
    LANES,
    aligned,
    fill,
    larger,
    load,
    power,
    smaller,
    sqrt,
    store,
    total,
)

VARIANCE_MARGIN = 12.0  # frames overlap, so a filter is less sure than its equations say
LEAK_MARGIN = 8.0
# Of the echo's power, for each octave of that power, as a loudspeaker distorts more when loud.
FIRST_LEAK, MOST_LEAK, OCTAVES = 3e-3, 0.1, 48
# The leak is the quantile that this share of the bins exceeds, as the customer's bins all do.
LEAK_EXCEEDED, LEAK_STEP = 0.7, 0.5
ECHO_DECAY = 0.6  # per frame
SPREAD = 0.02  # of the mean power that distortion moves to any bin
SMOOTHING = 0.5  # per frame, of the error's power
LEAST_FLOOR = 1.0  # under the noise of a 16-bit converter
# Per block, the floor moves by that share towards the power. It rises no faster than this.
FLOOR_SHARE, FLOOR_RISE, YOUNG_RISE, YOUNG_BLOCKS = 0.3, 1.03, 1.3, 48
NOISE_BLOCKS = 16  # after which the comfort noise repeats


class ResidueSuppressor:
    def __init__(self, mics: int) -> None:
        stft, rng = Stft(mics), np.random.default_rng(0)
        white = rng.normal(0, 1 / FULL_SCALE / np.linalg.norm(HANN), (NOISE_BLOCKS, BLOCK, mics))
        twice = [stft.push(block) for block in [*white.astype(np.float32)] * 2]
        self._noise = itertools.cycle(twice[NOISE_BLOCKS:])
        # For each bin: the noise floor, the error's power, and the envelope of what leaks.
        self._state = aligned((3, BINS))
        self._state[0], self._leaks = LEAST_FLOOR, np.full(OCTAVES, FIRST_LEAK, np.float32)
        self._blocks = 0

    def follow_floor(self, spectra: np.ndarray, shares: np.ndarray) -> None:
        self._blocks += 1
        rise = YOUNG_RISE if self._blocks < YOUNG_BLOCKS else FLOOR_RISE
        _follow_floor(spectra, shares, rise, self._state[0])

    def push(
        self, error: np.ndarray, echo: np.ndarray, variance: np.ndarray, shares: np.ndarray
    ) -> None:
        """In place. All microphones get one gain, so directions are kept."""
        self.follow_floor(error, shares)
        _suppress(error, echo, variance, shares, next(self._noise), self._state, self._leaks)

    def comfort_noise(self) -> np.ndarray:
        noise = next(self._noise)
        return noise * np.sqrt(np.pad(self._state[0], (0, noise.shape[2] - BINS), "edge"))


@kernel
def _shared_power(spectra: np.ndarray, shares: np.ndarray) -> np.ndarray:
    out = np.empty((BLOCK_FRAMES, BINS), np.float32)
    for t in range(BLOCK_FRAMES):
        for f in range(0, BINS, LANES):
            summed = fill(1e-12)
            for m in range(len(shares)):
                summed += shares[m] * power(load(spectra, (t, m, f)))
            store(out, (t, f), summed)
    return out


@kernel
def _follow_floor(spectra: np.ndarray, shares: np.ndarray, rise: float, floors: np.ndarray) -> None:
    powers = _shared_power(spectra, shares)
    for f in range(0, BINS, LANES):
        mean = fill(0.0)
        for t in range(BLOCK_FRAMES):
            mean += load(powers, (t, f)) * (1 / BLOCK_FRAMES)
        floor = load(floors, (f,))
        floor = smaller(rise * floor, floor + FLOOR_SHARE * (mean - floor))
        store(floors, (f,), larger(floor, LEAST_FLOOR))


@kernel
def _suppress(
    error: np.ndarray,
    echo: np.ndarray,
    variance: np.ndarray,
    shares: np.ndarray,
    noise: np.ndarray,
    state: np.ndarray,
    leaks: np.ndarray,
) -> None:
    errors, echoes = _shared_power(error, shares), _shared_power(echo, shares)
    for t in range(BLOCK_FRAMES):
        mean = sum(echoes[t]) / BINS
        octave = min(max(int(np.log2(mean)), 0), len(leaks) - 1)
        leak, excess, telling = leaks[octave], fill(0.0), fill(0.0)
        for f in range(0, BINS, LANES):
            floor, now = load(state, (0, f)), load(errors, (t, f))
            smooth = SMOOTHING * load(state, (1, f)) + (1 - SMOOTHING) * now
            leaked = leak * (load(echoes, (t, f)) + SPREAD * mean)
            is_telling = leaked > floor
            excess += is_telling * ((now > leaked) - LEAK_EXCEEDED)
            telling += is_telling
            leaked = larger(ECHO_DECAY * load(state, (2, f)), leaked)
            store(state, (1, f), smooth)
            store(state, (2, f), leaked)
            residue = VARIANCE_MARGIN * load(variance, (t, f)) + LEAK_MARGIN * leaked
            gain = larger(1 - residue / smooth, 0)
            comfort = sqrt(floor * (1 - gain * gain))
            for m in range(len(shares)):
                kept = gain * load(error, (t, m, f))
                store(error, (t, m, f), kept + comfort * load(noise, (t, m, f)))
        step = LEAK_STEP * total(excess) / (total(telling) + LANES)
        leaks[octave] = min(leak * np.exp(step), MOST_LEAK)
