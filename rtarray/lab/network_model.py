"""The default method's model, from examples: both networks, the judge and the digit loop."""

import math
from functools import partial
from pathlib import Path

import numpy as np
import torch

from rtarray.lab import targets
from rtarray.lab.corpus import Utterance
from rtarray.lab.examples import read_examples, simulated_examples
from rtarray.lab.excerpts import Shard, batch
from rtarray.lab.fitting import fit
from rtarray.lab.judging import train_judge
from rtarray.lab.network import Network
from rtarray.lab.reviewer import Reviewer
from rtarray.lab.reviewing import Practice
from rtarray.lab.scenes import Stage
from rtarray.lab.turns import Turns
from rtarray.methods import load_recogniser
from rtarray.speech.grammar import FILLER, SILENCE, Unit
from rtarray.speech.model import Model
from rtarray.speech.reviewer import has_reviewer
from rtarray.speech.strings import Rules
from rtarray.speech.viterbi import Graph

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
    filler = unit(FILLER, (targets.SILENCE + 1,) * 2, *filler_weights)
    return (*words, unit(SILENCE, (targets.SILENCE,), SILENCE_ENTRY), filler)


def train_network(
    speech: list[Utterance],
    noises: list[np.ndarray],
    work: Path,
    rooms: int,
    steps: int,
    start: Model | None,
    reviewer: Reviewer | None = None,
) -> Model:
    """Without a new `reviewer`, that of `start` goes on learning, or else the shipped one."""
    examples = simulated_examples(Stage(Turns(speech), noises), "auto", work, rooms)
    shards, units = list(map(read_examples, examples)), digit_loop()
    network = fitted(shards, work, steps, start)
    judge = train_judge(network, shards, Graph(units))
    if not (start and has_reviewer(start.arrays)):
        start = load_recogniser().model
    second = fitted_reviewer(shards, network, work, steps, reviewer or start)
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
