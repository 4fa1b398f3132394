"""Where a talker's utterances begin and end. All times are in the talker's steps."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np

from rtarray.acoustic.units import FILLER, Graph
from rtarray.decoding.path import BestPath

PAUSE_S = 0.9  # by default, ends an utterance that could go on
SHORT_PAUSE_S = 0.25  # ends one that cannot
# Speech is a run of steps whose log posteriors of silence are each under the first, and sum to
# under the second. Babble gives many weaker ones, which would join one answer to the next.
SPEECH, ONSET, SUREST = -1.8, -8.5, -4.0

type Span = tuple[int, int]


class Detector(Protocol):
    is_unsure: bool  # whether speech may be beginning

    def push(self, scores: np.ndarray, path: BestPath) -> Iterable[Span]:
        """Speech that the latest scores show. The spans may overlap earlier ones."""


class AnySpeech:
    """For scores that are log posteriors."""

    def __init__(self, graph: Graph) -> None:
        self._silence, self.is_unsure = graph.not_words[0], False
        self._run, self._evidence = 0, 0.0

    def push(self, scores: np.ndarray, path: BestPath) -> Iterable[Span]:
        spans, silences = [], scores[:, self._silence].tolist()
        for end, silence in enumerate(silences, path.steps - len(scores) + 1):
            is_speech = silence < SPEECH
            self._run = (self._run + 1) * is_speech
            self._evidence = (self._evidence + max(silence, SUREST)) * is_speech
            if self._evidence < ONSET:
                spans.append((end - self._run, end))
        self.is_unsure = ONSET <= self._evidence < 0
        return spans


class DigitsOnly:
    """For models that cannot tell a talker's other words from what leaks into their beam."""

    def __init__(self, graph: Graph) -> None:
        self.is_unsure = False

    def push(self, scores: np.ndarray, path: BestPath) -> Iterable[Span]:
        spans = [(word.start, word.end) for word in path.latest() if word.name != FILLER]
        self.is_unsure = bool(spans) and spans[-1][1] == path.steps
        return spans[: len(spans) - self.is_unsure]


class Endpointer:
    """Joins spans of speech into utterances. `spans` are those of the open one."""

    def __init__(self, step_s: float) -> None:
        self.spans: list[Span] = []
        self._step_s, self.closed, self._offered = step_s, 0, 0

    def extend(self, spans: Iterable[Span]) -> None:
        for start, end in spans:
            if start + end <= 2 * self.closed:
                continue
            if not self.spans or start > self.spans[-1][1]:
                self.spans.append((max(start, self.closed), end))
            elif end > self.spans[-1][1]:
                self.spans[-1] = self.spans[-1][0], end
            elif end <= self.spans[0][0]:  # the search has changed its mind
                self.spans.insert(0, (max(start, self.closed), end))

    def silence_s(self, now: int) -> float:
        return (now - self.spans[-1][1]) * self._step_s

    def is_new_pause(self) -> bool:
        """Whether there has been speech since this was last asked."""
        offered, self._offered = self._offered, self.spans[-1][1]
        return offered != self._offered

    def close(self) -> None:
        self.closed, self.spans = self.spans[-1][1], []
