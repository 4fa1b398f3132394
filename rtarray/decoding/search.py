"""Streaming Viterbi search over a loop of units, in bounded memory, with any emission scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rtarray.acoustic.units import FILLER, SILENCE, Unit
from rtarray.simd.cache import kernel

HORIZON = 256  # steps that can be traced back
REVISABLE = 64  # steps whose scores can be replaced


class Segment(NamedTuple):
    unit: int
    start: int  # in steps
    end: int
    confidence: float  # the mean posterior of the unit's name


class Graph:
    """The units' states side by side, as arrays. Shared by every search."""

    def __init__(self, units: Sequence[Unit]) -> None:
        if not units:
            raise ValueError("it has no units")
        self.units = units
        self.edges = np.cumsum([0, *(len(unit.emissions) for unit in units)])
        self.emissions = np.concatenate([unit.emissions for unit in units])
        self.moves = np.array(
            [np.concatenate([u.stay for u in units]), np.concatenate([u.leave for u in units])]
        )
        self.entry = np.array([unit.entry for unit in units])
        # Which unit answers for each emission: the first with the name of one that uses it.
        names = [unit.name for unit in units]
        self.spokesman = np.array([names.index(name) for name in names])
        self.owner = np.zeros(self.emissions.max() + 1, int)
        self.owner[self.emissions] = np.repeat(self.spokesman, np.diff(self.edges))
        self.parts = [np.unique(unit.emissions) for unit in units]
        firsts = {unit.name: unit.emissions[0] for unit in units}
        self.not_words = [firsts[name] for name in (SILENCE, FILLER) if name in firsts]


class Search:
    def __init__(self, graph: Graph) -> None:
        self.steps = 0
        self.graph = graph
        # Before each recent step, and now: the best path into each state, and its unit's start.
        self._scores = np.full((REVISABLE, len(graph.emissions)), -np.inf)
        self._starts = np.zeros((REVISABLE, len(graph.emissions)), int)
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

    def revise(self, scores: np.ndarray) -> None:
        """Replace the scores of the latest steps, which must be fewer than REVISABLE."""
        self.steps -= len(scores)
        self.push(scores)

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
    past_scores: np.ndarray,
    past_starts: np.ndarray,
    exits: np.ndarray,
    posteriors: np.ndarray,
) -> None:
    stay, leave = moves[0], moves[1]
    for t in range(len(emitted)):
        step = first_step + t
        row, before, after = step % HORIZON, step % REVISABLE, (step + 1) % REVISABLE
        scores, starts = past_scores[after], past_starts[after]
        for state in range(len(scores)):
            scores[state], starts[state] = past_scores[before, state], past_starts[before, state]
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
    past_scores: np.ndarray,
    past_starts: np.ndarray,
    exits: np.ndarray,
    posteriors: np.ndarray,
) -> list[tuple[int, int, int, float]]:
    scores, starts = past_scores[steps % REVISABLE], past_starts[steps % REVISABLE]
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
