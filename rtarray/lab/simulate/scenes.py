"""Random scenes for training: any array, in any room, with talkers and noise."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import scipy.signal
import soxr

from rtarray.frontend.spatial.geometry import Geometry, Place, degrees_apart
from rtarray.frontend.stft import RATE_HZ
from rtarray.lab.data.alignment import AlignedWord
from rtarray.lab.data.corpus import Utterance
from rtarray.lab.simulate.loudspeaker import loudspeaker_place, played
from rtarray.lab.simulate.movement import STILL, Walk
from rtarray.lab.simulate.rooms import Room
from rtarray.lab.simulate.utterances import UtteranceSampler, joined, pick, varied

ROOM_S = 150  # of scenes in each room
# Most are short, as first words are the hardest: nothing is yet known of their talker or the noise.
SCENE_S = (5, 7, 10, 14, 20, 30)
MIC_ODDS = {2: 0.02, 3: 0.02, 4: 0.2, 5: 0.04, 6: 0.37, 7: 0.05, 8: 0.1, 11: 0.19, 16: 0.01}
LARGE_MICS = 8  # from here on, an array is given nearer talkers, and more noise from more places
SINGLES_SHARE = (0.5, 0.22)  # of the talkers who say one word at a time: alone, and in company
MOVING_SHARE, LOUDSPEAKER_SHARE = 0.13, 0.12  # of the rooms
LOUDSPEAKER = 4  # its index among a room's sources, after the talkers

Turn = list[AlignedWord]


@dataclass
class Scene:
    geometry: Geometry
    samples: np.ndarray  # (samples, mics)
    said: list[tuple[Place, list[Turn]]]
    walks: dict[int, Walk] = field(default_factory=dict)  # by index in `said`
    loopback: np.ndarray | None = None  # (samples, 1)

    def azimuth_deg(self, who: int, time_s: float) -> float:
        offset_deg = self.walks.get(who, STILL).offset_deg(time_s)
        return float(self.said[who][0].azimuth_deg + offset_deg) % 360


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
    distance_m = rng.uniform(0.6, 1.3 if geometry.mics >= LARGE_MICS else 2.0)
    top_deg = 8 if is_line or rng.random() < 0.6 else 40
    return [
        Place(azimuth % 360, distance_m * rng.uniform(0.8, 1.25), rng.uniform(-3, top_deg))
        for azimuth in azimuths
    ]


def random_walks(
    geometry: Geometry, places: list[Place], rng: np.random.Generator
) -> dict[int, Walk]:
    """The first talker walks, or the array turns and the first two move alike."""
    movers = 1 + (rng.random() < 0.6)
    azimuths_deg = np.array([place.azimuth_deg for place in places[:2]])
    room_deg = 45 if movers == 2 else degrees_apart(*azimuths_deg) - 20
    if geometry.span_deg == 180:
        off_centre_deg = degrees_apart(azimuths_deg[:movers], geometry.first_deg + 90).max()
        room_deg = min(room_deg, 85 - off_centre_deg)
    walk = Walk(min(float(room_deg), rng.uniform(20, 45)), rng.uniform(10, 50))
    return dict.fromkeys(range(movers), walk)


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


def clatter(noises: list[np.ndarray], length: int, rng: np.random.Generator) -> np.ndarray:
    """Snatches of recordings, at any pitch and level. Animals and music can sound like digits."""

    def snatch() -> np.ndarray:
        noise = pick(noises, rng)
        cut = noise[rng.integers(len(noise) // 2 + 1) :][: int(rng.uniform(0.3, 3) * RATE_HZ)]
        cut = soxr.resample(cut, np.exp(rng.normal(0, 0.3)), 1, "LQ")
        pause = int(rng.exponential(0.4) * RATE_HZ)
        return np.pad(cut * np.float32(10 ** (rng.normal(0, 4) / 20)), (0, pause))

    return endless((snatch() for _ in range(length)), length)


def capsules(
    mix: np.ndarray, hiss_db: float, peak_db: float, rng: np.random.Generator
) -> np.ndarray:
    """What real microphones make of (mics, samples): unequal gains and hiss. (samples, mics)"""
    gains = 10 ** (rng.uniform(-1.2, 1.2, (len(mix), 1)) / 20)
    hiss = rng.standard_normal(mix.shape, np.float32) * np.float32(10 ** (hiss_db / 20))
    mix = mix * gains.astype(np.float32) + hiss
    return np.ascontiguousarray(mix.T * np.float32(10 ** (peak_db / 20) / np.abs(mix).max()))


class SceneGenerator:
    """With an `array`, one talker stands near it, as in the sub-band paper. Those who answer rest
    for at least `rest_s` in between. In `chatter_share` of the rooms nobody answers.
    """

    def __init__(
        self,
        sampler: UtteranceSampler,
        noises: list[np.ndarray],
        array: Geometry | None = None,
        rest_s: float = 0.3,
        chatter_share: float = 0.0,
    ) -> None:
        self._sampler, self._noises, self._array = sampler, noises, array
        self._rest_s, self._chatter_share = rest_s, chatter_share

    def scenes(self, rng: np.random.Generator) -> Iterator[Scene]:
        """A few scenes in one new room."""
        geometry = self._array or Geometry(random_array(rng))
        is_large = geometry.mics >= LARGE_MICS
        wettest_s = 0.45 if is_large else 0.7
        rt60_s = 0 if rng.random() < 0.05 else rng.triangular(0.1, 0.7 * wettest_s, wettest_s)
        places = random_places(geometry, 4, rng)
        noises, max_order = (int(rng.integers(4, 9)), 24) if is_large else (3, 38)
        draw = 1 if self._array else rng.random()
        walks = random_walks(geometry, places, rng) if draw < MOVING_SHARE else {}
        if talks := 0 < draw - MOVING_SHARE < LOUDSPEAKER_SHARE:
            places.append(loudspeaker_place(rng))
        is_chatter = bool(self._chatter_share) and rng.random() < self._chatter_share
        room = Room(geometry.positions_m, places, noises, rt60_s, rng, max_order, walks)
        odds = [0.8, 0.1, 0.07, 0.03] if is_large else [0.36, 0.33, 0.29, 0.02]
        left_s = ROOM_S
        while left_s > 0:
            seconds = pick(SCENE_S[2 * (talks or is_chatter) :], rng)
            left_s -= seconds
            count = min(int(rng.choice([1, 2, 3, 4], p=odds)), 1 if self._array else geometry.mics)
            mix, said = np.zeros((geometry.mics, seconds * RATE_HZ), np.float32), []
            sources, phase = rng.permutation(2 if walks else 4)[:count], rng.uniform(0, 2 * np.pi)
            room.walks = {source: replace(walk, phase=phase) for source, walk in walks.items()}
            for order, source in enumerate(sources):
                reads = is_chatter or rng.random() < (0.55 if order else 0.05)
                speech, turns = self._monologue(mix.shape[1], reads, count, rng)
                gain = np.float32(10 ** (rng.normal(0, 2.5) / 20))
                mix += gain * room.hear(source, speech)
                said.append((room.talkers[source], turns))
            self._add_noise(mix, room, count, rng)
            loopback = self._add_prompts(mix, room, rng) if talks else None
            samples = capsules(mix, rng.uniform(-60, -28), rng.uniform(-35 + 15 * talks, 0), rng)
            if not talks and rng.random() < 0.08:
                samples = soxr.resample(soxr.resample(samples, 2, 1), 1, 2)
            moving = {who: room.walks[s] for who, s in enumerate(sources) if s in walks}
            yield Scene(geometry, np.rint(samples * 32767) / 32768, said, moving, loopback)

    def _add_prompts(self, mix: np.ndarray, room: Room, rng: np.random.Generator) -> np.ndarray:
        """Returns the loopback."""
        sent = self._monologue(mix.shape[1], rng.random() < 0.5, 1, rng)[0]
        sound = played(sent, np.exp(rng.uniform(-0.7, 1.5)), rng.uniform(0, 0.1))
        mix += np.float32(10 ** (rng.uniform(5, 26) / 20)) * room.hear(LOUDSPEAKER, sound)
        return (sent * (rng.uniform(0.1, 1) / np.abs(sent).max())).astype(np.float32)[:, None]

    def _monologue(
        self, length: int, reads: bool, talkers: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, list[Turn]]:
        parts = list[Utterance]()
        says = (
            self._sampler.single
            if rng.random() < SINGLES_SHARE[talkers > 1]
            else self._sampler.answer
        )
        while sum(len(part.samples) for part in parts) < length:
            is_prose = reads and rng.random() < 0.85
            turn = varied(self._sampler.prose(rng) if is_prose else says(rng), rng)
            gap_s = rng.uniform(0, 0.4) if reads else rng.exponential(0.15 * talkers)
            gap_s += self._rest_s * (not reads and bool(parts)) + 0.3 * (not parts)
            gap_s += 0.2 * (says == self._sampler.single and not reads)
            parts.append(joined([turn], np.array([min(gap_s, 3)])))
        whole = joined(parts, np.zeros(len(parts)))
        words = iter(whole.words)
        return whole.samples[:length], [list(islice(words, len(part.words))) for part in parts]

    def _add_noise(
        self, mix: np.ndarray, room: Room, talkers: int, rng: np.random.Generator
    ) -> None:
        length, draw = mix.shape[1], rng.random()
        lowest_snr_db = 2 - min(len(mix), 11) if talkers == 1 else 1 + 2 * talkers
        span_db = 13 if len(mix) >= LARGE_MICS else 20
        gain = 10 ** (-rng.triangular(lowest_snr_db, lowest_snr_db, lowest_snr_db + span_db) / 20)
        if draw < (0.58 if talkers == 1 else 0.45):
            sources = rng.permutation(room.noises)[: rng.integers(1, room.noises + 1)]
            is_babble = not self._noises or rng.random() < (0.7 if room.noises > 3 else 0.4)
            gain /= np.sqrt(room.noises if is_babble else len(sources))
            for source in range(room.noises) if is_babble else sources:
                track = (
                    self._babble(length, rng)
                    if is_babble and (not self._noises or rng.random() < 0.85)
                    else pick([noise_track, clatter], rng)(self._noises, length, rng)
                )
                mix += np.float32(gain) * room.hear(len(room.talkers) + source, track)
        elif draw > (0.74 if talkers == 1 else 0.96):
            _add_band_noise(mix, rng)

    def _babble(self, length: int, rng: np.random.Generator) -> np.ndarray:
        clips = (self._sampler.prose(rng).samples for _ in range(length))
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
        level = scipy.signal.sosfilt(band, span[0]).std() * 10 ** (rng.uniform(2, 20) / 20)
        span += burst * (level / burst.std())
        start += span.shape[1] + int(rng.uniform(0, 1.5) * RATE_HZ)
