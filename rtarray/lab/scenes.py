"""Random scenes for training: any array, in any room, with talkers and noise."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy.signal
import soxr

from rtarray.lab.alignment import Word
from rtarray.lab.corpus import Utterance
from rtarray.lab.rooms import Room
from rtarray.lab.turns import Turns, joined, pick, varied
from rtarray.spatial.geometry import Geometry, Place, degrees_apart
from rtarray.spatial.stft import RATE_HZ

SCENE_S = 28
SCENES_PER_ROOM = 5
MIC_ODDS = {2: 0.02, 3: 0.02, 4: 0.24, 5: 0.04, 6: 0.4, 7: 0.05, 8: 0.09, 11: 0.13, 16: 0.01}
SINGLES_SHARE = (0.55, 0.15)  # of the talkers who say one word at a time: alone, and in company


@dataclass
class Scene:
    geometry: Geometry
    samples: np.ndarray  # (samples, mics)
    said: list[tuple[Place, list[Word]]]


def random_array(rng: np.random.Generator) -> np.ndarray:
    """A line, a ring or a scatter of microphones, (mics, 3)."""
    mics = rng.choice(list(MIC_ODDS), p=list(MIC_ODDS.values()))
    draw, flat = rng.random(), np.zeros(mics)
    if draw < 0.5 or mics == 2:
        is_uneven = mics > 6 and draw < 0.35
        spacings_m = rng.uniform(0.02, 0.06, mics if is_uneven else 1)
        aside_m = rng.uniform(-0.2, 0.2, mics) * (rng.random(mics) < 0.2 * is_uneven)
        return np.column_stack([np.cumsum(flat + spacings_m), aside_m, flat])
    if draw < 0.85:
        turns = 2 * np.pi * np.arange(mics) / mics
        return np.column_stack([np.cos(turns), np.sin(turns), flat]) * rng.uniform(
            0.025, 0.012 * mics + 0.01
        )
    return rng.uniform(-1, 1, (mics, 3)) * [1, rng.uniform(0.3, 1), 0] * rng.uniform(0.05, 0.3)


def random_places(geometry: Geometry, count: int, rng: np.random.Generator) -> list[Place]:
    """Talkers at least 25 degrees apart."""
    is_line = geometry.span_deg == 180
    while True:
        azimuths = geometry.first_deg + rng.uniform(*((15, 165) if is_line else (0, 360)), count)
        gaps = degrees_apart(azimuths[:, None], azimuths)[np.triu_indices(count, 1)]
        if (gaps > (25 if is_line else 35)).all():
            break
    distance_m = rng.uniform(0.6, 1.3 if geometry.mics > 7 else 2.0)
    top_deg = 8 if is_line or rng.random() < 0.6 else 40
    return [
        Place(azimuth % 360, distance_m * rng.uniform(0.8, 1.25), rng.uniform(-3, top_deg))
        for azimuth in azimuths
    ]


def endless(clips: Iterator[np.ndarray], length: int) -> np.ndarray:
    parts = [next(clips)]
    while sum(map(len, parts)) < length:
        parts.append(next(clips))
    return np.concatenate(parts)[:length]


def noise_track(noises: list[np.ndarray], length: int, rng: np.random.Generator) -> np.ndarray:
    """Recordings one after another, the longer ones more often, each from a random point."""
    odds = np.array([len(noise) for noise in noises]) / sum(map(len, noises))
    chosen = (noises[rng.choice(len(noises), p=odds)] for _ in range(length))
    return endless((noise[rng.integers(len(noise)) :] for noise in chosen), length)


def capsules(
    mix: np.ndarray, hiss_db: float, peak_db: float, rng: np.random.Generator
) -> np.ndarray:
    """What real microphones make of (mics, samples): unequal gains and hiss. (samples, mics)"""
    gains = 10 ** (rng.uniform(-1.2, 1.2, (len(mix), 1)) / 20)
    hiss = rng.standard_normal(mix.shape, np.float32) * np.float32(10 ** (hiss_db / 20))
    mix = mix * gains.astype(np.float32) + hiss
    return np.ascontiguousarray(mix.T * np.float32(10 ** (peak_db / 20) / np.abs(mix).max()))


class Stage:
    """With an `array`, one talker stands near it, as in the sub-band paper."""

    def __init__(
        self, turns: Turns, noises: list[np.ndarray], array: Geometry | None = None
    ) -> None:
        self._turns, self._noises, self._array = turns, noises, array

    def scenes(self, rng: np.random.Generator) -> Iterator[Scene]:
        """A few scenes in one new room."""
        geometry = self._array or Geometry(random_array(rng))
        rt60_s = 0 if rng.random() < 0.07 else rng.uniform(0.15, 0.4 if self._array else 0.65)
        places = random_places(geometry, 4, rng)
        room = Room(geometry.positions_m, places, 3, rt60_s, rng, max_order=38)
        for _ in range(SCENES_PER_ROOM):
            odds = [0.65, 0.2, 0.1, 0.05] if geometry.mics > 7 else [0.33, 0.36, 0.28, 0.03]
            count = min(int(rng.choice([1, 2, 3, 4], p=odds)), 1 if self._array else geometry.mics)
            mix, said = np.zeros((geometry.mics, SCENE_S * RATE_HZ), np.float32), []
            for order, seat in enumerate(rng.permutation(4)[:count]):
                speech = self._monologue(rng.random() < (0.65 if order else 0.12), count, rng)
                gain = np.float32(10 ** (rng.normal(0, 2.5) / 20))
                mix += gain * room.hear(seat, speech.samples)
                said.append((room.talkers[seat], speech.words))
            self._add_noise(mix, room, count, rng)
            samples = capsules(mix, rng.uniform(-60, -28), rng.uniform(-35, 0), rng)
            if rng.random() < 0.08:
                samples = soxr.resample(soxr.resample(samples, 2, 1), 1, 2)
            yield Scene(geometry, np.rint(samples * 32767) / 32768, said)

    def _monologue(self, reads: bool, talkers: int, rng: np.random.Generator) -> Utterance:
        length, parts = SCENE_S * RATE_HZ, list[Utterance]()
        says = (
            self._turns.single if rng.random() < SINGLES_SHARE[talkers > 1] else self._turns.keying
        )
        while sum(len(part.samples) for part in parts) < length:
            is_prose = reads and rng.random() < 0.85
            turn = varied(self._turns.prose(rng) if is_prose else says(rng), rng)
            gap_s = rng.uniform(0, 0.4) if reads else 0.1 + rng.exponential(0.4 + 0.2 * talkers)
            gap_s += 0.5 * (says == self._turns.single and not reads)
            parts.append(joined([turn], np.array([min(gap_s, 8)])))
        whole = joined(parts, np.zeros(len(parts)))
        return Utterance(whole.samples[:length], whole.words, "")

    def _add_noise(
        self, mix: np.ndarray, room: Room, talkers: int, rng: np.random.Generator
    ) -> None:
        length, draw = mix.shape[1], rng.random()
        lowest_snr_db = 2 - min(len(mix), 10) if talkers == 1 else 2 + 2 * talkers
        gain = 10 ** (-rng.triangular(lowest_snr_db, lowest_snr_db, lowest_snr_db + 20) / 20)
        if draw < (0.6 if talkers == 1 else 0.4):
            sources = rng.permutation(room.noises)[: rng.integers(1, room.noises + 1)]
            is_babble = not self._noises or rng.random() < 0.55
            for source in range(room.noises) if is_babble else sources:
                track = (
                    self._babble(length, rng)
                    if is_babble and (not self._noises or rng.random() < 0.85)
                    else noise_track(self._noises, length, rng)
                )
                mix += np.float32(gain / np.sqrt(2)) * room.hear(len(room.talkers) + source, track)
        elif draw > (0.7 if talkers == 1 else 0.96):
            _add_band_noise(mix, rng)

    def _babble(self, length: int, rng: np.random.Generator) -> np.ndarray:
        clips = (self._turns.prose(rng).samples for _ in range(length))
        return np.sum([endless(clips, length) for _ in range(rng.integers(2, 6))], axis=0)


def _add_band_noise(mix: np.ndarray, rng: np.random.Generator) -> None:
    """Bursts, independent at each microphone, that drown a band an octave or more wide."""
    start = 0
    while start < mix.shape[1] - RATE_HZ:
        span = mix[:, start : start + int(rng.uniform(1, 4) * RATE_HZ)]
        low_hz = pick([50, rng.uniform(300, 1500), rng.uniform(1500, 5000)], rng)
        high_hz = min(7900, low_hz * rng.uniform(1.3, 2.2) + rng.uniform(200, 1000))
        band = scipy.signal.butter(6, [low_hz, high_hz], "band", fs=RATE_HZ, output="sos")
        burst = scipy.signal.sosfilt(band, rng.standard_normal(span.shape, np.float32))
        level = scipy.signal.sosfilt(band, span[0]).std() * 10 ** (rng.uniform(0, 18) / 20)
        span += burst * (level / burst.std())
        start += span.shape[1] + int(rng.uniform(0, 1.5) * RATE_HZ)
