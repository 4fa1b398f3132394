"""Streaming Viterbi search over a loop of units, in bounded memory, with any emission scores."""

from typing import NamedTuple

import numpy as np

from rtarray.acoustic.units import Graph
from rtarray.simd.cache import kernel

HORIZON = 256  # steps that can be traced back


class Segment(NamedTuple):
    unit: int
    start: int  # in steps
    end: int
    confidence: float  # the mean posterior of the unit's name


class Search:
    def __init__(self, graph: Graph) -> None:
        self.steps = 0
        self.graph = graph
        # The best path into each state, and its unit's start.
        self._scores = np.full(len(graph.emissions), -np.inf)
        self._starts = np.zeros(len(graph.emissions), int)
        # For each recent step: the unit that best ends there, and where it started.
        self._exits = np.zeros((HORIZON, 2), int)
        self.posteriors = np.zeros((HORIZON, len(graph.owner)), np.float32)

    def push(self, scores: np.ndarray) -> None:
        """Log emission scores, (steps, emissions)."""
        g = self.graph
        _advance(
            scores, self.steps, g.edges, g.emissions, g.moves, g.entry,
            self._scores, self._starts, self._exits, self.posteriors,
        )  # fmt: skip
        self.steps += len(scores)

    def best_path(self, since: int) -> list[Segment]:
        """The likeliest units so far that end after step `since`. The last may be unfinished."""
        g, oldest = self.graph, max(0, since, self.steps - HORIZON + 1)
        rows = _trace(
            self.steps, oldest, g.edges, g.spokesman, g.owner,
            self._scores, self._starts, self._exits, self.posteriors,
        )  # fmt: skip
        return [Segment(*row) for row in reversed(rows)]


@kernel
def _advance(
    emitted: np.ndarray,
    first_step: int,
    edges: np.ndarray,
    emissions: np.ndarray,
    moves: np.ndarray,
    entry: np.ndarray,
    scores: np.ndarray,
    starts: np.ndarray,
    exits: np.ndarray,
    posteriors: np.ndarray,
) -> None:
    stay, leave = moves[0], moves[1]
    for t in range(len(emitted)):
        step = first_step + t
        row = step % HORIZON
        arrival = -np.inf if step else 0.0
        for unit in range(len(entry)):
            last = edges[unit + 1] - 1
            if scores[last] + leave[last] > arrival:
                arrival = scores[last] + leave[last]
                exits[row, 0], exits[row, 1] = unit, starts[last]
        for unit in range(len(entry)):
            for state in range(edges[unit + 1] - 1, edges[unit] - 1, -1):
                if state > edges[unit]:
                    moved, start = scores[state - 1] + leave[state - 1], starts[state - 1]
                else:
                    moved, start = arrival + entry[unit], step
                scores[state] += stay[state]
                if moved > scores[state]:
                    scores[state], starts[state] = moved, start
                scores[state] += emitted[t, emissions[state]]
        leader, best = max(scores), max(emitted[t])
        for state in range(len(scores)):
            scores[state] -= leader
        for emission in range(posteriors.shape[1]):
            posteriors[row, emission] = np.exp(max(emitted[t, emission] - best, -60))
        summed = sum(posteriors[row])
        for emission in range(posteriors.shape[1]):
            posteriors[row, emission] /= summed


@kernel
def _trace(
    steps: int,
    oldest: int,
    edges: np.ndarray,
    spokesman: np.ndarray,
    owner: np.ndarray,
    scores: np.ndarray,
    starts: np.ndarray,
    exits: np.ndarray,
    posteriors: np.ndarray,
) -> list[tuple[int, int, int, float]]:
    unit, start, end, best = 0, starts[0], steps, scores[0]
    for other in range(len(spokesman)):
        for state in range(edges[other], edges[other + 1]):
            if scores[state] > best:
                unit, start, best = other, starts[state], scores[state]
    path = []
    while end > oldest:
        first, summed = max(start, steps - HORIZON), 0.0
        for emission in range(len(owner)):
            if owner[emission] == spokesman[unit]:
                for step in range(first, end):
                    summed += posteriors[step % HORIZON, emission]
        path.append((int(unit), int(start), int(end), summed / (end - first)))
        unit, start, end = exits[start % HORIZON, 0], exits[start % HORIZON, 1], start
    return path
