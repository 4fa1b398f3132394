"""The default method's model, from examples: the network and its digit loop."""

import math
from pathlib import Path

import numpy as np

from rtarray.lab import targets
from rtarray.lab.corpus import Utterance
from rtarray.lab.examples import simulated_examples
from rtarray.lab.fitting import fit
from rtarray.lab.judging import train_judge
from rtarray.lab.network import Network
from rtarray.lab.scenes import Stage
from rtarray.lab.turns import Turns
from rtarray.speech.grammar import FILLER, SILENCE, Unit
from rtarray.speech.model import Model
from rtarray.speech.strings import Rules
from rtarray.speech.viterbi import Graph

# Log-weights of starting a unit and of each step in it. The sequence loss sees the milder ones.
# In use, other speech costs more, so that a doubtful digit reaches the judge.
WORD_ENTRY, SILENCE_ENTRY = -2.0, -1.0
FILLER_IN_TRAINING, FILLER_IN_USE = (-3.0, -0.5), (-10.0, -2.5)
RULES = Rules(
    pause_s=0.4,
    alone=(0.66, 0.66, 0.53, 0.58),
    in_sentence=(2.0, 0.88, 0.65, 0.7),
    dominance_weight=0.25,
    calibration=(0.6, 0.8),
    talk_weight=3.5,
    least_dominance=-0.8,
    clear=0.96,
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
) -> Model:
    examples = simulated_examples(Stage(Turns(speech), noises), "auto", work, rooms)
    network, units = fitted(examples, work, steps, start), digit_loop()
    judge = train_judge(network, examples, Graph(units))
    return Model("auto", units, RULES, network.export() | judge)


def fitted(examples: list[Path], work: Path, steps: int, start: Model | None) -> Network:
    graph = Graph(digit_loop(FILLER_IN_TRAINING))
    return fit(examples, graph, work / "checkpoint.pt", steps, start.arrays if start else None)
