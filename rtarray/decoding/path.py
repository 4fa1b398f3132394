"""The digits on one talker's best path, each with its confidence."""

from collections import deque
from typing import NamedTuple

import numpy as np

from rtarray.acoustic.units import FILLER, Graph
from rtarray.acoustic.vocabulary import DIGIT_OF
from rtarray.decoding.confidence import AFTER, WordConfidence
from rtarray.decoding.search import Search, Segment

SETTLED_S = 1.5  # older parts of the path no longer change
KEPT_SEGMENTS = 1000


class PathWord(NamedTuple):
    """A digit, or FILLER for a stretch of other speech."""

    name: str
    start: int  # in the talker's steps
    end: int
    posterior: float


class BestPath:
    def __init__(self, graph: Graph, step_s: float, confidence: WordConfidence | None) -> None:
        self._search, self._names = Search(graph), [unit.name for unit in graph.units]
        self._confidence, self._settling = confidence, SETTLED_S / step_s
        self._settled: deque[PathWord] = deque(maxlen=KEPT_SEGMENTS)
        self._settled_step = 0
        self._latest: list[PathWord] | None = []
        self._known: dict[Segment, float] = {}  # of words whose confidence no longer changes

    @property
    def steps(self) -> int:
        return self._search.steps

    def push(self, scores: np.ndarray) -> None:
        self._search.push(scores)
        self._latest = None

    def latest(self) -> list[PathWord]:
        """Those that may still change."""
        if self._latest is None:
            self._latest = self._trace()
        return self._latest

    def since(self, step: int) -> list[PathWord]:
        """Those that lie mostly after `step`. Much older ones are forgotten."""
        latest = self.latest()
        while self._settled and self._settled[0].end < step - self._settling:
            self._settled.popleft()
        return [w for w in (*self._settled, *latest) if w.start + w.end > 2 * step]

    def _trace(self) -> list[PathWord]:
        unsettled, steps, known = list[PathWord](), self._search.steps, self._known
        self._known = {}
        for segment in self._search.best_path(self._settled_step):
            unit, start, end, posterior = segment
            name, is_settled = self._names[unit], steps - end > self._settling
            # A word that lies mostly in the settled part is a late change of mind.
            if name == FILLER or (name in DIGIT_OF and start + end >= 2 * self._settled_step):
                if name != FILLER and self._confidence:
                    posterior = known.get(segment) or self._confidence(self._search, segment)
                    if steps - end >= AFTER[-1]:
                        self._known[segment] = posterior
                word = PathWord(name, max(start, self._settled_step), end, posterior)
                (self._settled.append if is_settled else unsettled.append)(word)
            if is_settled:
                self._settled_step = end
        return unsettled
