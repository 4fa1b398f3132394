"""Word confidence, learnt from the words that the first pass finds in examples, right or wrong."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import torch

from rtarray.acoustic.network import STRIDE
from rtarray.acoustic.units import Graph
from rtarray.acoustic.vocabulary import DIGIT_OF
from rtarray.decoding.confidence import NAME, word_features
from rtarray.decoding.search import Search
from rtarray.lab.parallel import in_parallel
from rtarray.lab.train.batches import Shard, augment
from rtarray.lab.train.network import Network
from rtarray.lab.train.perceptron import Case, fit_perceptron
from rtarray.lab.train.sequence_loss import emission_scores
from rtarray.lab.train.targets import IGNORED

MOST_ROOMS = 200
AUGMENT_FRAMES = 800  # in one augmentation, without which the network knows its speakers too well
LOOK_STEPS, RECENT_STEPS = 12, 24  # how often the path is looked at, and how far back
LEAST_OVERLAP = 0.4  # of a right word's frames, with the same word in the labels
HIDDEN, STEPS_PER_ROOM, WEIGHT_DECAY = 32, 20, 0.1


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
                yield word_features(search, word), bool(is_same.mean() > LEAST_OVERLAP)


def train_confidence(network: Network, shards: list[Shard], graph: Graph) -> dict[str, np.ndarray]:
    """Its arrays; none, for a network that finds no word."""
    rooms = shards[-MOST_ROOMS:]

    def collect(room: int) -> list[Case]:
        torch.set_num_threads(1)  # a forked process has none of its parent's
        torch.manual_seed(room)
        features, classes = rooms[room]
        return list(cases(room_scores(network.eval(), features), classes, graph))

    known = list(chain(*in_parallel(collect, range(len(rooms)), "Collecting words")))
    return (
        fit_perceptron(known, NAME, HIDDEN, STEPS_PER_ROOM * len(rooms), WEIGHT_DECAY)
        if known
        else {}
    )
