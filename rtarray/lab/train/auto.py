"""The default method's model, from examples: both networks, the judge and the digit loop."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from rtarray.acoustic.model import Model
from rtarray.acoustic.reviewer import has_reviewer
from rtarray.acoustic.units import FILLER, SILENCE, Unit
from rtarray.decoding.search import Graph
from rtarray.decoding.strings import Rules
from rtarray.lab.data.corpus import load_noise, load_speech
from rtarray.lab.simulate.scenes import SceneGenerator
from rtarray.lab.simulate.utterances import UtteranceSampler
from rtarray.lab.train import targets
from rtarray.lab.train.batches import Shard, batch
from rtarray.lab.train.confidence import train_confidence
from rtarray.lab.train.examples import read_examples, simulated_examples
from rtarray.lab.train.fitting import fit
from rtarray.lab.train.network import Network
from rtarray.lab.train.reviewer import Reviewer
from rtarray.lab.train.reviewing import Practice
from rtarray.lab.train.whisper import from_whisper
from rtarray.methods.loading import load_recogniser
from rtarray.profile import load_profile

# Log-weights of starting a unit and of each step in it. The sequence loss sees the milder ones.
# In use, other speech costs more, so that a doubtful digit reaches the judge.
WORD_ENTRY, SILENCE_ENTRY = -2.0, -1.0
FILLER_IN_TRAINING, FILLER_IN_USE = (-3.0, -0.5), (-10.0, -2.5)
RULES = Rules(
    pause_s=0.4,
    alone=(0.56, 0.7, 0.62, 0.5),
    in_sentence=(2.0, 0.85, 0.62, 0.55),
    dominance_weight=0.3,
    calibration=(0.6, 0.8),
    talk_weight=5.0,
    least_dominance=-0.8,
    clear=0.97,
)


def digit_loop(filler_weights: tuple[float, float] = FILLER_IN_USE) -> tuple[Unit, ...]:
    """Posteriors already hold what is known of durations, so moving on costs nothing."""

    def unit(name: str, emissions: tuple[int, ...], entry: float, step: float = 0.0) -> Unit:
        steps = (step,) * len(emissions)
        return Unit(name, emissions, steps, steps, entry)

    words = [
        unit(word, tuple(np.repeat(classes, math.ceil(3 / len(classes))).tolist()), WORD_ENTRY)
        for word, classes in targets.CLASSES_OF.items()
    ]
    filler = unit(FILLER, (targets.SILENCE_CLASS + 1,) * 2, *filler_weights)
    return (*words, unit(SILENCE, (targets.SILENCE_CLASS,), SILENCE_ENTRY), filler)


def _starting_model(start: str | None) -> Model:
    return load_recogniser("auto", Path(start) if start and start != "shipped" else None).model


def adapt(
    work: Path, recordings: Path, array: str, start: str | None = None, steps: int = 400
) -> Model:
    from rtarray.lab.train import adaptation

    return adaptation.adapt(_starting_model(start), recordings, load_profile(array), work, steps)


def train(
    work: Path,
    speech: list[Path],
    noise: Sequence[Path] = (),
    start: str | None = None,
    whisper: Path | None = None,
    rooms: int = 1000,
    steps: int = 20_000,
) -> Model:
    """Without `whisper`, the reviewer of `start` goes on learning, or else the shipped one."""
    first, reviewer = _starting_model(start), from_whisper(whisper) if whisper else None
    noises, said = load_noise(noise, "train"), load_speech(speech, "train", work)
    examples = simulated_examples(
        SceneGenerator(UtteranceSampler(said), noises), "auto", work, rooms
    )
    shards, units = list(map(read_examples, examples)), digit_loop()
    network = fitted(shards, work, steps, first if start else None)
    judge = train_confidence(network, shards, Graph(units))
    if not has_reviewer(first.arrays):
        first = load_recogniser().model
    second = fitted_reviewer(shards, network, work, steps, reviewer or first)
    return Model("auto", units, RULES, network.export() | judge | second.export())


def fitted(shards: list[Shard], work: Path, steps: int, start: Model | None) -> Network:
    torch.manual_seed(0)
    network, graph = Network(), Graph(digit_loop(FILLER_IN_TRAINING))
    if start:
        network.adopt(start.arrays)
    fit(network, partial(batch, shards), graph, work / "checkpoint.pt", steps, bool(start))
    return network


def fitted_reviewer(
    shards: list[Shard], network: Network, work: Path, steps: int, start: Model | Reviewer
) -> Reviewer:
    reviewer = start if isinstance(start, Reviewer) else Reviewer()
    if isinstance(start, Model):
        reviewer.adopt(start.arrays)
    draw, graph = Practice(shards, network).batch, Graph(digit_loop(FILLER_IN_TRAINING))
    fit(reviewer, draw, graph, work / "reviewer.pt", steps, reviewer is not start)
    return reviewer
