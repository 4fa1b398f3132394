"""The judge, trained on the words that a finished network finds in examples, right or wrong."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from rtarray.acoustic.network import STRIDE
from rtarray.acoustic.vocabulary import DIGIT_OF
from rtarray.decoding.confidence import ARRAYS, CLUES, clues
from rtarray.decoding.search import Graph, Search
from rtarray.lab.progress import track
from rtarray.lab.train.batches import Shard, augment
from rtarray.lab.train.network import Network
from rtarray.lab.train.sequence_loss import emission_scores
from rtarray.lab.train.targets import IGNORED

MOST_ROOMS = 200
AUGMENT_FRAMES = 800  # in one disguise, without which the network knows its speakers too well
LOOK_STEPS, RECENT_STEPS = 12, 24  # how often the path is looked at, and how far back
LEAST_OVERLAP = 0.4  # of a right word's frames, with the same word in the labels
HIDDEN, BATCH, STEPS_PER_ROOM, PEAK_RATE = 32, 256, 20, 5e-3

Case = tuple[np.ndarray, bool]  # a word's clues, and whether it is right


@torch.no_grad()
def room_scores(network: Network, features: np.ndarray) -> np.ndarray:
    pieces = torch.split(torch.from_numpy(features).float(), AUGMENT_FRAMES)
    logits = network(torch.cat([augment(piece[None]) for piece in pieces], dim=1))
    return emission_scores(logits)[0].numpy()


def cases(scores: np.ndarray, classes: np.ndarray, graph: Graph) -> Iterator[Case]:
    """Words as the search sees them in passing: unfinished, just over, and well over."""
    search = Search(graph)
    for first in range(0, len(scores), LOOK_STEPS):
        search.push(scores[first : first + LOOK_STEPS])
        for word in search.best_path(search.steps - RECENT_STEPS):
            unit, labels = graph.units[word.unit], classes[STRIDE * word.start : STRIDE * word.end]
            if unit.name in DIGIT_OF and (labels == IGNORED).mean() < LEAST_OVERLAP:
                is_same = (labels >= unit.emissions[0]) & (labels <= unit.emissions[-1])
                yield clues(search, word), bool(is_same.mean() > LEAST_OVERLAP)


def fit_confidence(known: list[Case], steps: int) -> dict[str, np.ndarray]:
    inputs = torch.from_numpy(np.stack([case[0] for case in known]))
    is_right = torch.tensor([float(case[1]) for case in known])
    layers = nn.Linear(CLUES, HIDDEN), nn.Linear(HIDDEN, 1)
    judge = nn.Sequential(layers[0], nn.ReLU(), layers[1])
    optimiser = torch.optim.AdamW(judge.parameters(), weight_decay=0.1)
    for step in range(steps):
        chosen = torch.randint(len(inputs), (BATCH,))
        log_odds = judge(inputs[chosen])[:, 0]
        optimiser.param_groups[0]["lr"] = PEAK_RATE * (1 - step / steps)
        optimiser.zero_grad()
        functional.binary_cross_entropy_with_logits(log_odds, is_right[chosen]).backward()  # type: ignore[no-untyped-call]
        optimiser.step()
    return {
        name: torch.vstack([layer.weight.T, layer.bias]).detach().numpy()
        for name, layer in zip(ARRAYS, layers, strict=True)
    }


def train_confidence(network: Network, shards: list[Shard], graph: Graph) -> dict[str, np.ndarray]:
    """Its arrays; none, for a network that finds no word."""
    torch.manual_seed(0)
    known, rooms = list[Case](), shards[-MOST_ROOMS:]
    for features, classes in track(rooms, "Collecting words to judge"):
        known += cases(room_scores(network.eval(), features), classes, graph)
    return fit_confidence(known, STEPS_PER_ROOM * len(rooms)) if known else {}
