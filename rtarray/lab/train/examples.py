"""Training examples: a front end's own output in random scenes, labelled."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rtarray.acoustic.phones import SILENCE_CLASS
from rtarray.acoustic.spectrogram import INPUTS, MEL_HOP, spectrogram
from rtarray.acoustic.vocabulary import NUMBER_WORDS
from rtarray.frontend.echo import EchoCanceller
from rtarray.frontend.features.enhanced import EnhancedFeatures
from rtarray.frontend.spatial.geometry import degrees_apart
from rtarray.frontend.stft import (
    BLOCK,
    BLOCK_FRAMES,
    BLOCK_S,
    HOP,
    RATE_HZ,
    WINDOW,
    Stft,
    Synthesis,
)
from rtarray.lab.parallel import in_parallel
from rtarray.lab.simulate.scenes import Scene, SceneGenerator, Turn
from rtarray.lab.train.targets import IGNORED, frame_at, frame_classes
from rtarray.methods import method_named

NEAR_DEG = 16  # a track this close to a talker, and the closest, is theirs
FAR_DEG = 35  # a talker with no track of their own may be heard on one this close
PHANTOM_SHARE = 0.4  # of the tracks that are nobody's, how many are kept
MARGIN_S = 0.45  # at most, around an utterance
LONGEST_S, PROSE_S = 9.0, 4.0  # an answer is kept whole, and a piece is taken of a long sentence
NOBODY, UNSURE = -1, -2


class Transcribed(NamedTuple):
    """An example for the second pass."""

    rows: np.ndarray  # of its spectrogram
    first: int  # the rows that hold its speech
    end: int
    text: str


def cut_utterance(
    first_frame: int, features: np.ndarray, beam: np.ndarray,
    start_s: float, end_s: float, room_s: tuple[float, float], text: str,
) -> Transcribed:  # fmt: skip
    """A track's speech between those times, with margins that stay within `room_s`."""
    zero_s = (first_frame * HOP - WINDOW + HOP) / RATE_HZ
    first = max(0, int((max(start_s - MARGIN_S, room_s[0]) - zero_s) * RATE_HZ / HOP))
    end = int((min(end_s + MARGIN_S, room_s[1]) - zero_s) * RATE_HZ)
    rows = spectrogram(beam[first * HOP : end], features[first:])
    edges = [int(((s - zero_s) * RATE_HZ - first * HOP) / MEL_HOP) for s in (start_s, end_s)]
    return Transcribed(rows.astype(np.float16), max(0, edges[0]), min(len(rows), edges[1]), text)


@dataclass
class LabelledTrack:
    first_frame: int
    features: np.ndarray  # (frames, width)
    beam: np.ndarray  # empty, for the papers' methods
    classes: np.ndarray  # (frames,)
    owners: np.ndarray  # (frames,): the index of the talker, NOBODY or UNSURE

    def cut(
        self, start_s: float, end_s: float, room_s: tuple[float, float], text: str
    ) -> Transcribed:
        return cut_utterance(
            self.first_frame, self.features, self.beam, start_s, end_s, room_s, text
        )

    def frames(self, start_s: float, end_s: float) -> slice | None:
        """None if the track does not span those times."""
        first, end = (frame_at(time_s) - self.first_frame for time_s in (start_s, end_s))
        return slice(first, end) if first >= 0 and end + 8 < len(self.classes) else None


def labelled_tracks(scene: Scene, method_name: str) -> list[LabelledTrack]:
    method, blocks = method_named(method_name), len(scene.samples) // BLOCK
    stft, front = Stft(scene.geometry.mics), method.features(scene.geometry)
    with_beam = isinstance(front, EnhancedFeatures)  # the second pass learns from no others
    truth = [frame_classes(list(chain(*turns)), blocks * BLOCK_FRAMES) for _, turns in scene.said]
    canceller, mics = EchoCanceller(scene.geometry.mics, 1), list(range(scene.geometry.mics))
    pieces, firsts = defaultdict[int, list[tuple[np.ndarray, ...]]](list), dict[int, int]()
    for block in range(blocks):
        span = slice(block * BLOCK, (block + 1) * BLOCK)
        spectra = stft.push(scene.samples[span])
        if scene.loopback is not None:
            spectra = canceller.push(spectra, scene.loopback[span], mics)
        heard = front.push(spectra)
        truth_deg = np.array([scene.azimuth_deg(who, block * BLOCK_S) for who in range(len(truth))])
        apart = degrees_apart(np.array([t.place.azimuth_deg for t in heard])[:, None], truth_deg)
        end = (block + 1) * BLOCK_FRAMES
        for index, (talker, features) in enumerate(heard.items()):
            who, frames = apart[index].argmin(), len(features)
            if apart[:, who].argmin() == index and apart[index, who] < NEAR_DEG:
                classes = truth[who][end - frames : end]
            else:
                unclaimed = apart[:, who].min() >= NEAR_DEG and apart[index, who] < FAR_DEG
                who = UNSURE if unclaimed or apart[index, who] < NEAR_DEG else NOBODY
                classes = np.full(frames, IGNORED if who == UNSURE else SILENCE_CLASS, np.int8)
            sound = front.sound(talker, frames) if with_beam else np.zeros((0, 1), "F")
            firsts.setdefault(talker.id, end - frames)
            pieces[talker.id].append((features, sound, classes, np.full(frames, who)))
    tracks = []
    for talker_id, own in pieces.items():
        features, sound, classes, owners = map(np.concatenate, zip(*own, strict=True))
        beam = Synthesis().push(sound)
        tracks.append(LabelledTrack(firsts[talker_id], features, beam, classes, owners))
    return tracks


def _spoken(
    heard: LabelledTrack, who: int, turns: list[Turn], rng: np.random.Generator
) -> Iterator[Transcribed]:
    """What one talker said while the track was theirs."""
    words, end = list(chain(*turns)), 0
    for turn in turns:
        first, end = end, end + len(turn)
        last, is_answer = end - 1, 4 * sum(w.text in NUMBER_WORDS for w in turn) >= len(turn)
        if turn[-1].end_s - turn[0].start_s > (LONGEST_S if is_answer else PROSE_S):
            first = int(rng.integers(first, end)) if rng.random() < 0.6 else first
            until_s = words[first].end_s + rng.uniform(1, PROSE_S - 1)
            last = max(i for i in range(first, end) if words[i].end_s < until_s)
        start_s, end_s = words[first].start_s, words[last].end_s
        if (span := heard.frames(start_s, end_s)) and (heard.owners[span] == who).all():
            before_s = words[first - 1].end_s if first else 0
            after_s = words[last + 1].start_s if last + 1 < len(words) else np.inf
            text = " ".join(word.text for word in words[first : last + 1])
            yield heard.cut(start_s, end_s, (before_s, after_s), text)


def _unspoken(heard: LabelledTrack, rng: np.random.Generator) -> Iterator[Transcribed]:
    """A stretch that holds only noise, or what the beam left of other talkers."""
    start_s = (heard.first_frame + rng.integers(len(heard.classes))) * HOP / RATE_HZ
    end_s = start_s + rng.uniform(0.3, 1.2)
    span = heard.frames(start_s - MARGIN_S, end_s + MARGIN_S)
    if span and (heard.classes[span] == SILENCE_CLASS).all():
        yield heard.cut(start_s, end_s, (0, np.inf), "")


def simulated_examples(
    generator: Callable[[], SceneGenerator], method: str, work: Path, rooms: int
) -> list[Path]:
    """A file for each room. Those that an earlier run wrote are kept."""
    folder = work / f"{method}-rooms"
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{room:05}.npz" for room in range(rooms)]
    if missing := [room for room in range(rooms) if not paths[room].exists()]:
        scenes = generator()

        def simulate(room: int) -> None:
            write_examples(scenes, method, paths[room], np.random.default_rng([0, room]))

        list(in_parallel(simulate, missing, "Simulating rooms"))
    return [path for path in paths if path.exists()]


def write_examples(
    generator: SceneGenerator, method: str, path: Path, rng: np.random.Generator
) -> None:
    """One room's tracks end to end, and its utterances."""
    kept, utterances = list[LabelledTrack](), list[Transcribed]()
    for scene in generator.scenes(rng):
        for heard in labelled_tracks(scene, method):
            speaks = ((heard.classes != SILENCE_CLASS) & (heard.classes != IGNORED)).any()
            if speaks or not kept or rng.random() < PHANTOM_SHARE:
                kept.append(heard)
                if len(heard.beam):
                    utterances += _unspoken(heard, rng)
                    for who, (_, turns) in enumerate(scene.said):
                        utterances += _spoken(heard, who, turns, rng)
    if kept:
        save_examples(path, [t.features for t in kept], [t.classes for t in kept], utterances)


def save_examples(
    path: Path, features: list[np.ndarray], classes: list[np.ndarray], said: list[Transcribed]
) -> None:
    unfinished = path.with_suffix(".part")
    with open(unfinished, "wb") as file:
        np.savez(
            file,
            features=np.concatenate(features, dtype=np.float16),
            classes=np.concatenate(classes),
            rows=np.concatenate([np.zeros((0, INPUTS), np.float16), *(u.rows for u in said)]),
            spans=np.array([(len(u.rows), u.first, u.end) for u in said], int).reshape(-1, 3),
            texts=np.array([u.text for u in said], str),
        )
    unfinished.rename(path)


def read_examples(path: Path) -> tuple[np.ndarray, np.ndarray]:
    with np.load(path) as shard:
        return shard["features"], shard["classes"]


def read_utterances(path: Path) -> list[Transcribed]:
    with np.load(path) as shard:
        spans, texts = shard["spans"], shard["texts"].tolist()
        rows = np.split(shard["rows"], np.cumsum(spans[:, 0]))
        return [
            Transcribed(r, span[1], span[2], t)
            for r, span, t in zip(rows, spans, texts, strict=False)
        ]
