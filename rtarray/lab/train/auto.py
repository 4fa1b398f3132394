"""The default method's recipe: both passes, word confidence, acceptance and the digit loop."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from rtarray.acoustic import phones, reviewer
from rtarray.acoustic.model import Model
from rtarray.acoustic.units import FILLER, SILENCE, Graph, Unit
from rtarray.errors import InputError
from rtarray.lab.data.corpus import Utterance, load_noise, load_speech, split_speakers
from rtarray.lab.parallel import in_parallel
from rtarray.lab.progress import console
from rtarray.lab.simulate.scenes import SceneGenerator
from rtarray.lab.simulate.utterances import UtteranceSampler
from rtarray.lab.train.acceptance import (
    CHATTER_SHARE,
    REST_S,
    fit_acceptance,
    held_out_rooms,
    room_cases,
)
from rtarray.lab.train.adaptation import site_examples
from rtarray.lab.train.batches import Shard
from rtarray.lab.train.confidence import train_confidence
from rtarray.lab.train.examples import read_examples, read_utterances, simulated_examples
from rtarray.lab.train.fitting import NetworkLoss, fit
from rtarray.lab.train.network import Network
from rtarray.lab.train.second_pass import SecondPass
from rtarray.lab.train.transcripts import TranscriptLoss
from rtarray.lab.train.whisper import from_whisper
from rtarray.methods.auto import METHOD, completed, rescorer, vocabulary
from rtarray.methods.loading import load_recogniser
from rtarray.profile import load_profile

ROOMS_PER_HELD_OUT = 2
# Of the start's weights, in the second pass. Without them it knows its few speakers too well.
KEPT_SHARE = 0.4
# Log-weights of starting a unit and of each step in it. The sequence loss sees the milder ones.
# In use, other speech costs more, so that a doubtful digit is still proposed.
WORD_ENTRY, SILENCE_ENTRY = -2.0, -1.0
FILLER_IN_TRAINING, FILLER_IN_USE = (-3.0, -0.5), (-10.0, -2.5)


def digit_loop(filler_weights: tuple[float, float] = FILLER_IN_USE) -> tuple[Unit, ...]:
    """Posteriors already hold what is known of durations, so moving on costs nothing."""

    def unit(name: str, emissions: tuple[int, ...], entry: float, step: float = 0.0) -> Unit:
        steps = (step,) * len(emissions)
        return Unit(name, emissions, steps, steps, entry)

    words = [
        unit(word, tuple(np.repeat(classes, math.ceil(3 / len(classes))).tolist()), WORD_ENTRY)
        for word, classes in phones.CLASSES_OF.items()
    ]
    filler = unit(FILLER, (phones.SILENCE_CLASS + 1,) * 2, *filler_weights)
    return (*words, unit(SILENCE, (phones.SILENCE_CLASS,), SILENCE_ENTRY), filler)


def _starting_model(start: str | None) -> Model:
    model = load_recogniser("auto", Path(start) if start and start != "shipped" else None).model
    return replace(model, arrays=completed(model.arrays))


def train(
    work: Path,
    speech: list[Path],
    noise: Sequence[Path] = (),
    start: str | None = None,
    whisper: Path | None = None,
    rooms: int = 1000,
    steps: int = 20_000,
    first_steps: int | None = None,
) -> Model:
    """Without `whisper`, the second pass of `start` goes on learning, or else the shipped one."""
    first = _starting_model(start)
    second = from_whisper(whisper, vocabulary()) if whisper else first
    if first_steps == 0 and not start:
        raise InputError("a first pass that takes no steps must come from somewhere; give --start")

    @cache
    def material() -> tuple[tuple[list[Utterance], list[Utterance]], list[np.ndarray]]:
        noises = load_noise(noise, "train")
        return split_speakers(load_speech(speech, "train", work)), noises

    @cache
    def generator(is_held_out: bool) -> SceneGenerator:
        (learnt, held_out), noises = material()
        if not is_held_out:
            return SceneGenerator(UtteranceSampler(learnt), noises)
        return SceneGenerator(UtteranceSampler(held_out), noises, None, REST_S, CHATTER_SHARE)

    examples = simulated_examples(partial(generator, False), "auto", work, rooms)
    arrays = _without(first.arrays, reviewer.PREFIX)
    arrays |= _second_pass(examples, work, steps, second, 0 if whisper else KEPT_SHARE)
    units = first.units
    if first_steps != 0:
        shards, units = list(map(read_examples, examples)), digit_loop()
        network = _first_pass(shards, work, first_steps or steps, first if start else None)
        arrays |= network.export() | train_confidence(network, shards, Graph(units))
    model = Model("auto", units, None, arrays)
    recogniser = METHOD.recogniser(model)
    rescore = rescorer(arrays, recogniser.graph)
    try:
        paths = held_out_rooms(partial(generator, True), work, rooms // ROOMS_PER_HELD_OUT)
    except InputError:
        console.print("The held-out speakers say too little, so acceptance stays as it was.")
        return model
    found = in_parallel(lambda p: room_cases(p, recogniser, rescore), paths, "Collecting results")
    cases = list(chain(*found))
    return replace(model, arrays=arrays | fit_acceptance(cases))


def adapt(
    work: Path, recordings: Path, array: str, start: str | None = None, steps: int = 400
) -> Model:
    """Word confidence and acceptance stay as they were, and so does an older model's reviewer."""
    first = _starting_model(start)
    examples = site_examples(first, recordings, load_profile(array), work)
    network = _first_pass(list(map(read_examples, examples)), work, steps, first)
    arrays = first.arrays | network.export() | _second_pass(examples, work, steps, first)
    return replace(first, arrays=arrays)


def _without(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {name: array for name, array in arrays.items() if not name.startswith(prefix)}


def _first_pass(shards: list[Shard], work: Path, steps: int, start: Model | None) -> Network:
    torch.manual_seed(0)
    network, graph = Network(), Graph(digit_loop(FILLER_IN_TRAINING))
    if start:
        network.adopt(start.arrays)
    fit(network, NetworkLoss(network, shards, graph), work / "first-pass.pt", steps, bool(start))
    return network


def _second_pass(
    examples: list[Path], work: Path, steps: int, start: Model | SecondPass, kept_share: float = 0
) -> dict[str, np.ndarray]:
    network = start if isinstance(start, SecondPass) else SecondPass(vocabulary())
    if isinstance(start, Model):
        network.adopt(start.arrays)
    loss = TranscriptLoss(network, [said for path in examples for said in read_utterances(path)])
    before = [weights.detach().clone() for weights in network.parameters()]
    fit(network, loss, work / "second-pass.pt", steps, network is not start)
    for weights, earlier in zip(network.parameters(), before, strict=True):
        weights.detach().lerp_(earlier, kept_share)
    return network.export()
