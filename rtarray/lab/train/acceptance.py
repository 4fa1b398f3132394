"""Acceptance, learnt from the decoder's own candidates, in scenes of speakers who were held out."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from rtarray.decoding.acceptance import NAME, Verdict, candidate
from rtarray.decoding.decoder import Decoder
from rtarray.decoding.grammar import Grammar, Words, without_hesitations
from rtarray.decoding.numbers import NUMERIC
from rtarray.decoding.phrases import grammar_of
from rtarray.decoding.recogniser import Recogniser
from rtarray.decoding.rescoring import Rescorer
from rtarray.decoding.utterance import Utterance
from rtarray.events import Final
from rtarray.frames import Block, Message, encode
from rtarray.frontend.spatial.geometry import degrees_apart
from rtarray.frontend.stft import RATE_HZ
from rtarray.frontend.stream import Frontend
from rtarray.lab.parallel import in_parallel
from rtarray.lab.simulate.scenes import Scene, SceneGenerator
from rtarray.lab.train.perceptron import Case, fit_perceptron
from rtarray.methods import method_named
from rtarray.profile import Listening, Mic, Profile

THRESHOLD = 0.4
REST_S = 1.2  # between one talker's answers
CHATTER_SHARE = 0.2  # of the rooms
NEAR_DEG = 25
PHRASES_EVERY, PHRASE_WORDS, EXPECTED_SHARE = 3, 8, 0.6  # rooms; at most; of what is said in them
HIDDEN, STEPS, WEIGHT_DECAY = 24, 4000, 0.2


class Said(msgspec.Struct):
    who: int
    azimuth_deg: float
    start_s: float
    end_s: float
    words: tuple[str, ...]


class Heard(msgspec.Struct):
    """A scene, after the front end."""

    messages: list[Message]
    said: list[Said]


def _heard(scene: Scene) -> Heard:
    mics = tuple(Mic(c, tuple(p)) for c, p in enumerate(scene.geometry.positions_m.tolist()))
    samples, loopback = scene.samples, tuple[int, ...]()
    if scene.loopback is not None:
        samples, loopback = np.hstack([samples, scene.loopback]), (len(mics),)
    profile = Profile("scene", samples.shape[1], mics, loopback=loopback)
    frontend = Frontend(profile, RATE_HZ, method_named("auto"))
    said = [
        Said(
            who,
            scene.azimuth_deg(who, t[-1].end_s + 0.3),
            float(t[0].start_s),
            float(t[-1].end_s),
            tuple(w.text for w in t),
        )
        for who, (_, turns) in enumerate(scene.said)
        for t in turns
    ]
    return Heard(frontend.push(samples.astype(np.float32)) + frontend.finish(), said)


def held_out_rooms(generator: Callable[[], SceneGenerator], work: Path, rooms: int) -> list[Path]:
    """A file for each. Those that an earlier run wrote are kept."""
    (work / "held-out").mkdir(exist_ok=True)
    paths = [work / f"held-out/{room:05}.msgpack" for room in range(rooms)]
    if missing := [room for room in range(rooms) if not paths[room].exists()]:
        scenes = generator().scenes

        def simulate(room: int) -> None:
            heard = list(map(_heard, scenes(np.random.default_rng([1, room]))))
            paths[room].with_suffix(".part").write_bytes(encode(heard))
            paths[room].with_suffix(".part").rename(paths[room])

        list(in_parallel(simulate, missing, "Held-out rooms"))
    return paths


def _some_phrases(scenes: list[Heard], rng: np.random.Generator) -> tuple[str, ...]:
    texts = {said.words for scene in scenes for said in scene.said}
    short = sorted(w for w in texts if len(w) <= PHRASE_WORDS and not NUMERIC.intersection(w))
    chosen = [
        " ".join(words)
        for words in short
        if without_hesitations(words) and rng.random() < EXPECTED_SHARE
    ]
    return (*chosen, "floor {number}", "enter {number}")


def cases_of(
    scene: Heard, recogniser: Recogniser, rescore: Rescorer, listening: Listening
) -> Iterator[Case]:
    """Every result that could be published, and whether it is all that its talker said."""
    found: list[tuple[np.ndarray, Verdict]] = []

    def accept_all(utterance: Utterance, grammar: Grammar, talk: float) -> Verdict:
        verdict, features = candidate(rescore(utterance, grammar), utterance, grammar, talk)
        if features is None:
            return verdict
        found.append((features, verdict))
        return verdict._replace(confidence=len(found) - 1, is_accepted=True)  # to find it by

    credulous, encoded = replace(recogniser, decide=accept_all), encode(listening)
    decoder, last_s = Decoder(lambda _: credulous), scene.messages[-1].emitted_s
    for message in scene.messages:
        if isinstance(message, Block):
            message.listening = encoded
        for final in (event for event in decoder.push(message) if isinstance(event, Final)):
            during = [s for s in scene.said if s.start_s < final.end_s and s.end_s > final.start_s]
            apart = [float(degrees_apart(s.azimuth_deg, final.azimuth_deg)) for s in during]
            who = during[np.argmin(apart)].who if min(apart, default=180) < NEAR_DEG else None
            during = [said for said in during if said.who == who]
            words: Words = without_hesitations([word for said in during for word in said.words])
            features, verdict = found[int(final.confidence)]
            meant = grammar_of(listening).parse(words)
            if not meant or all(said.end_s < last_s for said in during):  # or the scene cut it
                yield features, meant == verdict.meaning


def room_cases(path: Path, recogniser: Recogniser, rescore: Rescorer) -> list[Case]:
    scenes, room = msgspec.msgpack.decode(path.read_bytes(), type=list[Heard]), int(path.stem)
    phrases = (
        _some_phrases(scenes, np.random.default_rng(room)) if room % PHRASES_EVERY == 2 else ()
    )
    listening = Listening(phrases=phrases)
    return [case for scene in scenes for case in cases_of(scene, recogniser, rescore, listening)]


def fit_acceptance(cases: list[Case]) -> dict[str, np.ndarray]:
    """Its arrays; none, if there is nothing to tell apart."""
    if len({is_right for _, is_right in cases}) < 2:
        return {}
    arrays = fit_perceptron(cases, NAME, HIDDEN, STEPS, WEIGHT_DECAY)
    return arrays | {f"{NAME}_threshold": np.array(THRESHOLD)}
