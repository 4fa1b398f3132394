"""Test recordings of a user's own array, with a manifest of what is said in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import soundfile

from rtarray.acoustic.vocabulary import NUMBER_WORDS, WORDS
from rtarray.errors import InputError
from rtarray.frontend.spatial.geometry import Geometry, Place
from rtarray.frontend.stft import RATE_HZ
from rtarray.lab.data.corpus import load_noise, read_clip, spelt_out, spoken_span
from rtarray.lab.data.manifest import read_manifest
from rtarray.lab.evaluate.scoring import Said, digits_in
from rtarray.lab.progress import track
from rtarray.lab.simulate.loudspeaker import loudspeaker_place, played
from rtarray.lab.simulate.movement import Walk
from rtarray.lab.simulate.rooms import Room
from rtarray.lab.simulate.scenes import capsules, endless, noise_track
from rtarray.lab.simulate.utterances import pick
from rtarray.profile import Profile

NOISE_SOURCES = 3
HISS_DB = -40
SWING_DEG = 30


@dataclass(frozen=True)
class Conditions:
    rt60_s: float = 0.3
    distance_m: float = 1.5
    rivals: int = 1
    apart_deg: float = 40
    snr_db: float = 10
    strings: int = 10
    loudspeaker_db: float | None = None  # over the talker
    speed_deg_s: float = 0.0  # of the talker
    is_turning: bool = False  # the array, at that speed, so that rivals move too


@dataclass(frozen=True)
class Material:
    strings: list[tuple[str, list[str]]]  # the paths and words of what the talker may say
    prose: list[str]  # the paths of sentences without any
    noises: list[np.ndarray]

    @staticmethod
    def load(
        speech: list[Path],
        noise: list[Path],
        split: str,
        skip: Sequence[str] = (),
        digits_only: bool = True,
    ) -> Material:
        """Without the corpora named in `skip`. Unless `digits_only`, the talker also says other
        numbers, and lone words that are none.
        """
        rows = [row for path in speech for row in read_manifest(path, ("path", "text"), split)]
        rows = [row for row in rows if row.get("speaker", "").partition("/")[0] not in skip]
        texts = [(row["path"], spelt_out(row["text"]).split()) for row in rows]

        def is_answer(words: list[str]) -> bool:
            is_other = len(words) == 1 or bool(digits_in(words))
            return set(words) <= set(WORDS) or (is_other and not digits_only)

        return Material(
            [(path, words) for path, words in texts if words and is_answer(words)],
            [path for path, words in texts if len(words) > 2 and not set(words) & NUMBER_WORDS],
            load_noise(noise, split),
        )

    def recital(
        self, chosen: list[int], azimuth_deg: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, list[Said]]:
        """Those strings with pauses between them, or else a minute of silence."""
        parts, said = [np.zeros(RATE_HZ // 2 if chosen else 60 * RATE_HZ, np.float32)], []
        for path, words in (self.strings[index] for index in chosen):
            clip, at_s = read_clip(path), sum(map(len, parts)) / RATE_HZ
            start_s, end_s = (round(at_s + time_s, 2) for time_s in spoken_span(clip))
            said.append(Said(digits_in(words), start_s, end_s, azimuth_deg, tuple(words)))
            parts += [clip, np.zeros(int(rng.uniform(1.2, 2.0) * RATE_HZ), np.float32)]
        return np.concatenate(parts), said

    def prompts(self, length: int, rng: np.random.Generator) -> np.ndarray:
        """Numbers and sentences, as a device might say them, with their peak at one half."""
        paths = [path for path, _ in self.strings] + self.prose[: len(self.strings)]
        sent = endless((read_clip(pick(paths, rng)) for _ in count()), length)
        return sent / (2 * np.abs(sent).max())

    def reading(self, length: int, rng: np.random.Generator) -> np.ndarray:
        return endless((read_clip(pick(self.prose, rng)) for _ in count()), length)


def places_for(geometry: Geometry, conditions: Conditions, rng: np.random.Generator) -> list[Place]:
    """Evenly apart, in a random order. A line has them at least 30 degrees off its ends."""
    spread_deg, is_line = conditions.rivals * conditions.apart_deg, geometry.span_deg == 180
    passes = conditions.speed_deg_s and conditions.rivals and not conditions.is_turning
    if passes and conditions.apart_deg <= SWING_DEG:
        raise InputError(f"the talker would walk into a rival; give an --apart over {SWING_DEG}")
    if spread_deg > (120 if is_line else 360 - conditions.apart_deg):
        raise InputError("the talkers do not fit around this array; give a smaller --apart")
    if conditions.distance_m < np.linalg.norm(geometry.positions_m, axis=1).max() + 0.1:
        raise InputError("the talkers would be among the microphones; give a greater --distance")
    first_deg = geometry.first_deg + (
        rng.uniform(30, 150 - spread_deg) if is_line else rng.uniform(0, 360)
    )
    order = rng.permutation(conditions.rivals + 1)
    return [
        Place((first_deg + k * conditions.apart_deg) % 360, conditions.distance_m, 3) for k in order
    ]


def render(
    profile: Profile,
    material: Material,
    chosen: list[int],
    conditions: Conditions,
    rng: np.random.Generator,
) -> tuple[np.ndarray, list[Said]]:
    """One recording of the `chosen` strings, (samples, channels), and what is said in it."""
    places = places_for(Geometry(profile.positions_m), conditions, rng)
    walk = Walk(SWING_DEG, conditions.speed_deg_s)
    movers = (len(places) if conditions.is_turning else 1) * bool(conditions.speed_deg_s)
    if conditions.loudspeaker_db is not None:
        places.append(loudspeaker_place(rng))
    noises, walks = NOISE_SOURCES * bool(material.noises), dict.fromkeys(range(movers), walk)
    room = Room(profile.positions_m, places, noises, conditions.rt60_s, rng, walks=walks)
    middle_deg = places[0].azimuth_deg + profile.azimuth_offset_deg
    dry, said = material.recital(chosen, middle_deg, rng)
    said = [
        s._replace(azimuth_deg=round(float(middle_deg + walk.offset_deg(s.end_s)) % 360, 1))
        for s in said
    ]
    mix = room.hear(0, dry)
    length = mix.shape[1]
    for rival in range(1, 1 + conditions.rivals):
        mix += room.hear(rival, material.reading(length, rng))
    for source in range(room.noises):
        gain = 10 ** (-conditions.snr_db / 20) / NOISE_SOURCES**0.5
        mix += gain * room.hear(len(places) + source, noise_track(material.noises, length, rng))
    samples = np.zeros((length, profile.channels), np.float32)
    if conditions.loudspeaker_db is not None:
        sent = material.prompts(length, rng)
        samples[:, profile.loopback] = sent[:, None]
        mix += 10 ** (conditions.loudspeaker_db / 20) * room.hear(len(places) - 1, played(sent))
    samples[:, profile.mic_channels] = (
        capsules(mix, HISS_DB, rng.uniform(-24, -2), rng) * profile.signs
    )
    return samples, said


def simulate(
    folder: Path,
    profile: Profile,
    material: Material,
    conditions: Conditions,
    recordings: int,
    seed: int,
) -> Path:
    """Returns the manifest's path."""
    if (conditions.strings or conditions.loudspeaker_db is not None) and not material.strings:
        raise InputError(
            "no utterance in that split is a number; add some, or give another --split"
        )
    if conditions.rivals and not material.prose:
        raise InputError(
            "that split has no sentence for a rival to read; add some, or give --rivals 0"
        )
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty; name a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    rng, lines = np.random.default_rng(seed), ["path\ttext\tstart_s\tend_s\tazimuth_deg"]
    # Every string is used before any is used again.
    order = np.resize(rng.permutation(len(material.strings)), (recordings, conditions.strings))
    for index in track(range(recordings), "Rendering"):
        samples, said = render(profile, material, order[index].tolist(), conditions, rng)
        name = f"{index:03}.wav"
        soundfile.write(folder / name, samples, RATE_HZ, "PCM_16")
        lines += [
            f"{name}\t{' '.join(s.words)}\t{s.start_s}\t{s.end_s}\t{s.azimuth_deg}" for s in said
        ] or [name]
    manifest = folder / "recordings.tsv"
    manifest.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return manifest
