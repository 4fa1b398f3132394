"""The streaming half of decoding, for one talker: search and endpointing."""

import math
from collections import deque
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from rtarray.acoustic.scorers import Scorer
from rtarray.acoustic.units import FILLER
from rtarray.decoding.endpoint import Endpointer
from rtarray.decoding.path import BestPath, PathWord
from rtarray.decoding.question import Question
from rtarray.decoding.recogniser import Recogniser
from rtarray.decoding.utterance import MARGIN_S, Utterance
from rtarray.frames import Track
from rtarray.frontend.stft import BLOCK_S, HOP, HOP_S, frame_edge_s

ACTIVITY_LAG_S = 0.2
ASIDE_PAUSE_S, ASIDE_OTHER_S = 0.4, 0.3  # see `has_ended`
LONGEST_S = 120.0  # of an utterance that is kept
LOOK_BACK_S = 2.0  # kept before an utterance is known to have begun


class Backlog:
    """The latest rows of an endless array."""

    def __init__(self) -> None:
        self._pieces: deque[np.ndarray] = deque()
        self.first = 0

    def push(self, rows: np.ndarray, needed_from: int) -> None:
        while self._pieces and self.first + len(self._pieces[0]) <= needed_from:
            self.first += len(self._pieces.popleft())
        self._pieces.append(rows)

    def rows(self, start: int) -> np.ndarray:
        return np.concatenate(self._pieces)[start - self.first :]


class TimedWord(NamedTuple):
    name: str
    start_s: float
    end_s: float


class TalkerDecoder:
    def __init__(
        self, recogniser: Recogniser, scorer: Scorer, track: Track, origin_s: float
    ) -> None:
        self.track, self._stride, self.step_s = track, scorer.stride, scorer.stride * HOP_S
        self.origin_s = origin_s + frame_edge_s(track.first_frame)
        self.path = BestPath(recogniser.graph, self.step_s, recogniser.word_confidence)
        self._detector = recogniser.detector(recogniser.graph)
        self.endpointer = Endpointer(self.step_s)
        self._scores, self._features, self._beam = Backlog(), Backlog(), Backlog()
        self._activities: deque[tuple[float, float]] = deque(maxlen=int(LONGEST_S / BLOCK_S))
        self.azimuth_deg = track.azimuth_deg  # at the latest speech
        self._kept_from, self._aside_until = 0, 0.0
        self.words: list[PathWord] = []  # on the path, since just before the latest utterance
        self.is_conversation = False  # whether that has too many other words to be an answer

    @property
    def span_s(self) -> tuple[float, float]:
        """Of the open utterance."""
        spans = self.endpointer.spans
        return self.time_s(spans[0][0]), self.time_s(spans[-1][1])

    @property
    def is_overlong(self) -> bool:
        return (self.path.steps - self.endpointer.spans[0][0]) * self.step_s > LONGEST_S

    def time_s(self, step: int) -> float:
        return self.origin_s + step * self.step_s

    def push(
        self,
        track: Track,
        features: np.ndarray,
        scores: np.ndarray,
        now_s: float,
        question: Question,
    ) -> None:
        """An answer has only so much of other words than digits. Those before the question, such as
        the last answer's, do not count.
        """
        self.track, spans = track, self.endpointer.spans
        self._activities.append((now_s, track.activity))
        is_kept = spans and not self.is_conversation and not self.is_overlong
        oldest = (spans[0][0] if is_kept else self.path.steps) - int(LOOK_BACK_S / self.step_s)
        self._kept_from = max(self._kept_from, oldest)
        self._scores.push(scores, self._kept_from)
        self._features.push(features, self._kept_from * self._stride)
        self._beam.push(np.frombuffer(track.beam, "<f4"), self._kept_from * self._stride * HOP)
        self.path.push(scores)
        self.endpointer.extend(self._detector.push(scores, self.path))
        if spans and self.endpointer.silence_s(self.path.steps) <= len(scores) * self.step_s / 2:
            self.azimuth_deg = track.azimuth_deg
        if spans and not self.is_conversation:
            self.words = self.path.since(
                max(self.endpointer.closed, spans[0][0] - int(MARGIN_S / self.step_s))
            )
            is_aside = spans[0][0] < self._aside_until
            self.is_conversation = self.other_speech_s(question.from_s) > (
                ASIDE_OTHER_S if is_aside else question.grammar.longest_s
            )

    def other_speech_s(self, since_s: float = -math.inf) -> float:
        first = (since_s - self.origin_s) / self.step_s
        others = (word for word in self.words if word.name == FILLER and word.end > first)
        return self.step_s * sum(word.end - max(word.start, first) for word in others)

    def silence_s(self) -> float:
        """Since the open utterance's latest speech; none while more may be beginning."""
        return 0.0 if self._detector.is_unsure else self.endpointer.silence_s(self.path.steps)

    def has_ended(self, pause_s: float) -> bool:
        """Conversation ends sooner, unless with a digit, so that plain digits may follow it."""
        silence_s, end = self.silence_s(), self.endpointer.spans[-1][1]
        if silence_s >= pause_s or not self.is_conversation or silence_s < ASIDE_PAUSE_S:
            return silence_s >= pause_s
        last = self.path.since(end - int(pause_s / self.step_s))
        if any(word.name != FILLER and word.posterior > 0.5 for word in last):
            return False
        self._aside_until = end + pause_s / self.step_s
        return True

    def digit_words(self) -> list[PathWord]:
        """Of the open utterance."""
        start = self.endpointer.spans[0][0]
        return [word for word in self.words if word.name != FILLER and word.end > start]

    def last_run(self) -> list[PathWord]:
        """The digits since the latest other word."""
        return list(takewhile(lambda word: word.name != FILLER, reversed(self.words)))[::-1]

    def timed(self, words: list[PathWord]) -> list[TimedWord]:
        return [TimedWord(w.name, self.time_s(w.start), self.time_s(w.end)) for w in words]

    def activity(self, start_s: float, end_s: float) -> float:
        """While something was said, by this talker or another."""
        during = []
        for time_s, activity in reversed(self._activities):
            if time_s < start_s:
                break
            if time_s <= end_s + ACTIVITY_LAG_S:
                during.append(activity)
        return sum(during) / len(during) if during else 0.0

    def utterance(self, rivals_activity: float) -> Utterance:
        """The open one, so far."""
        first, activity = self._kept_from, self.activity(*self.span_s)
        return Utterance(
            self.origin_s, self._stride, list(self.endpointer.spans), self.words, first,
            self._scores.rows(first), self._features.rows(first * self._stride),
            self._beam.rows(first * self._stride * HOP), activity, activity - rivals_activity,
        )  # fmt: skip

    def close(self) -> None:
        self.endpointer.close()
        self._kept_from = max(self._kept_from, self.endpointer.closed)
        self.is_conversation = False
