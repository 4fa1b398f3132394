"""One talker's best path so far, in seconds, with each digit judged and the doubtful reviewed."""

import math
from typing import NamedTuple

import numpy as np

from rtarray.acoustic.reviewer import Review, Reviewer
from rtarray.acoustic.units import FILLER
from rtarray.acoustic.vocabulary import DIGIT_OF
from rtarray.decoding.confidence import AFTER, WordConfidence, clues
from rtarray.decoding.search import Graph, Search, Segment

SETTLED_S = 1.5  # older parts of the path no longer change
TALK_MEMORY_S = 6.0
# A review begins this far before a word, and counts for those that had been over for this long.
BEFORE_STEPS, OVER_STEPS = 6, 4


class Piece(NamedTuple):
    """A word, a silence or some other speech."""

    name: str
    start_s: float
    end_s: float
    posterior: float  # by the judge, for a digit in a model that has one


class Trail:
    """Follows one talker from `start_s`, in steps of `step_s`."""

    def __init__(
        self,
        graph: Graph,
        start_s: float,
        step_s: float,
        judge: WordConfidence | None = None,
        reviewer: Reviewer | None = None,
    ) -> None:
        self._search, self._names = Search(graph), [unit.name for unit in graph.units]
        self._judge, self._review = judge, Review(reviewer) if reviewer else None
        self._start_s, self.step_s = start_s, step_s
        self._settled: list[Piece] = []
        self._settled_step = self._reviewed_step = 0
        self._verdicts: dict[Segment, float] = {}  # of words whose clues no longer change
        self.talk = 0.0  # the share of the last seconds that was other speech

    @property
    def now_s(self) -> float:
        return self._start_s + self._search.steps * self.step_s

    def step_at(self, time_s: float) -> int:
        return round((time_s - self._start_s) / self.step_s)

    def push(self, scores: np.ndarray, features: np.ndarray | None = None) -> None:
        """The scores that a block completes, and its features if there is a reviewer."""
        self._search.push(scores)
        if self._review and features is not None:
            self._review.push(features, scores)

    def pieces(self) -> list[Piece]:
        """The settled ones and the best guess at the rest."""
        unsettled, steps, known = [], self._search.steps, self._verdicts
        self._verdicts = {}
        for segment in self._search.best_path(self._settled_step):
            unit, start, end, posterior = segment
            name = self._names[unit]
            if name in DIGIT_OF and start + end < 2 * self._settled_step:
                continue  # a late change of mind about what is already settled
            if name in DIGIT_OF and self._judge:
                posterior = known.get(segment) or self._judge(clues(self._search, segment))
                if steps - end >= AFTER[-1]:
                    self._verdicts[segment] = posterior
            start_s = self._start_s + max(start, self._settled_step) * self.step_s
            piece = Piece(name, start_s, self._start_s + end * self.step_s, posterior)
            if (steps - end) * self.step_s > SETTLED_S:
                self._settled.append(piece)
                self._settled_step = end
                keep = math.exp((piece.start_s - piece.end_s) / TALK_MEMORY_S)
                self.talk = keep * self.talk + (1 - keep) * (name == FILLER)
            else:
                unsettled.append(piece)
        return self._settled + unsettled

    def review(self, words: list[Piece]) -> bool:
        """Whether the path may have changed. It has not if they have all been reviewed."""
        since = max(self._reviewed_step - OVER_STEPS, self._settled_step)
        new = [word for word in words if self.step_at(word.end_s) > since]
        if not (self._review and new):
            return False
        first = max(self.step_at(new[0].start_s) - BEFORE_STEPS, self._settled_step)
        self._search.revise(self._review.scores(self._search.steps - first))
        self._reviewed_step, self._verdicts = self._search.steps, {}
        return True

    def forget(self, before_s: float) -> None:
        if self._settled and self._settled[0].end_s <= before_s:
            self._settled = [piece for piece in self._settled if piece.end_s > before_s]
