"""The second half of decoding: each utterance, in turn, to a final, a rejection or nothing.

A verdict may be reached elsewhere while frames go on. Only the talker's own later results wait for
it, so what is published does not depend on how long it takes.
"""

import math
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from msgspec import UNSET, UnsetType

from rtarray.acoustic.vocabulary import DIGIT_OF
from rtarray.decoding.acceptance import Verdict
from rtarray.decoding.echoes import Said, is_echo
from rtarray.decoding.grammar import Grammar
from rtarray.decoding.question import Question
from rtarray.decoding.talker import TimedWord
from rtarray.decoding.utterance import Utterance
from rtarray.events import Event, Final, Partial, Reason, Rejected, Word

TALK_MEMORY_S = 10.0
SENTENCE_WORDS = 4  # this many that mean nothing here are conversation
MOST_TALK = 0.25  # of their last seconds, for someone to seem to answer
LEAST_DOMINANCE = -0.3  # likewise
LONG_SENTENCE_S = 3.0
MOST_WAITING = 8  # utterances of one stream
REMEMBERED_FINALS = REMEMBERED_QUESTIONS = 16

type Submit = Callable[[Callable[[], Verdict]], Future[Verdict]]


def at_once(job: Callable[[], Verdict]) -> Future[Verdict]:
    future = Future[Verdict]()
    future.set_result(job())
    return future


@dataclass(eq=False)
class TalkerState:
    """What has been published about one talker, and what they have been doing."""

    number: int
    shown: str = ""  # the digits of the last partial
    accepted_step: int = 0  # where the last final ends
    last: tuple[tuple[int, int], Verdict] | None = None  # an utterance's steps, and its verdict
    _talk: tuple[float, float] = (0.0, 0.0)  # a share, and when it was that

    def talk(self, at_s: float) -> float:
        """The share of their last seconds that was conversation."""
        return self._talk[0] * math.exp(min(0, self._talk[1] - at_s) / TALK_MEMORY_S)

    def converse(self, start_s: float, end_s: float) -> None:
        forgetting = math.exp((start_s - end_s) / TALK_MEMORY_S)
        self._talk = 1 - forgetting * (1 - self.talk(start_s)), end_s


class Moment(NamedTuple):
    """What the first half knows of a talker after a block."""

    talker: TalkerState
    azimuth_deg: float
    emitted_s: float
    unix_time: float | None
    monotonic_time: float | None


class Progress(NamedTuple):
    """The digits of an open utterance, each after its last step."""

    at: Moment
    words: list[tuple[int, Word]]
    other_speech_s: float


class Endpoint(NamedTuple):
    at: Moment
    span_s: tuple[float, float]
    utterance: Utterance | None  # None for conversation, an echo, or what is too long to keep
    is_closed: bool  # if not, it has only paused
    flaw: Reason | None = None  # which no verdict can mend
    band_weights: Mapping[int, np.ndarray | None] = MappingProxyType({})  # by words' first steps
    is_conversation: bool = False


class Results:
    def __init__(
        self,
        decide: Callable[[Utterance, Grammar, float], Verdict],
        question: Question,
        submit: Submit,
    ) -> None:
        self._decide, self._submit = decide, submit
        self._questions = deque([question], REMEMBERED_QUESTIONS)
        self._waiting: deque[Progress | Endpoint] = deque()
        self._running: Future[Verdict] | None = None
        self._published: deque[tuple[int, Said]] = deque(maxlen=REMEMBERED_FINALS)

    @property
    def question(self) -> Question:
        return self._questions[-1]

    def ask(self, question: Question) -> None:
        self._questions.append(question)

    def _asked_at(self, time_s: float) -> Question:
        return next(
            (q for q in reversed(self._questions) if q.from_s <= time_s), self._questions[0]
        )

    def push(self, item: Progress | Endpoint) -> list[Event]:
        """Its events, and those of earlier items, as far as they are known."""
        if isinstance(item, Progress) and all(
            w.at.talker is not item.at.talker for w in self._waiting
        ):
            return _partial(item, self.question)
        self._waiting.append(item)
        is_behind = sum(isinstance(w, Endpoint) for w in self._waiting) > MOST_WAITING
        return self.collect(waits=is_behind)

    def collect(self, waits: bool = False) -> list[Event]:
        events: list[Event] = []
        while self._waiting:
            item = self._waiting[0]
            if isinstance(item, Progress):
                events += _partial(item, self.question)
            else:
                utterance = item.utterance and item.utterance.after(item.at.talker.accepted_step)
                asked = self._asked_at(
                    utterance.time_s(utterance.start) if utterance else item.span_s[0]
                )
                if utterance and _is_more_talk(utterance, asked, item):
                    item, utterance = item._replace(is_conversation=True), None
                if asked.is_muted or self.question.is_muted:
                    self._running = None
                    events += _withdrawn(item.at)
                elif verdict := self._verdict(item, utterance, asked, waits):
                    events += self._conclude(item, utterance, verdict, asked)
                else:
                    break
            self._waiting.popleft()
        return events

    def _verdict(
        self, item: Endpoint, utterance: Utterance | None, asked: Question, waits: bool
    ) -> Verdict | None:
        """None while it is being reached. One from a short pause stands if no more was said."""
        if not utterance:
            return Verdict((), None)
        talker, steps = item.at.talker, (utterance.start, utterance.end)
        if not talker.last or talker.last[0] != steps:
            job = partial(self._decide, utterance, asked.grammar, talker.talk(item.span_s[0]))
            self._running = self._running or self._submit(job)
            if not waits and not self._running.done():
                return None
            talker.last, self._running = (steps, self._running.result()), None
        return talker.last[1]

    def _conclude(
        self, item: Endpoint, utterance: Utterance | None, verdict: Verdict, asked: Question
    ) -> list[Event]:
        at, talker, meaning = item.at, item.at.talker, verdict.meaning
        text = tuple(word.name for word in verdict.words)
        if asked is not self.question:
            item = item._replace(flaw="cut" if item.utterance else item.flaw)
        flaw = item.flaw or (meaning.flaw if meaning else "no_match")
        is_final = verdict.is_accepted and not flaw
        if not item.is_closed and not (is_final and asked.grammar.is_complete(text)):
            return []
        talk = talker.talk(item.span_s[0])
        if item.is_conversation or (not meaning and len(text) >= SENTENCE_WORDS):
            talker.converse(*item.span_s)
        if item.flaw and not item.utterance:
            return _rejected(at, item.span_s, item.flaw, asked.tag)
        if not utterance or not text:
            return _withdrawn(at)
        timed = [
            TimedWord(w.name, *(utterance.time_s(step) for step in w[1:3])) for w in verdict.words
        ]
        others = [said for number, said in self._published if number != talker.number]
        if is_echo((at.azimuth_deg, timed), utterance.activity, others):
            return _withdrawn(at)
        if is_final and meaning:
            answer = asked.grammar.published(text)
            self._published.append((talker.number, (at.azimuth_deg, timed)))
            talker.shown, talker.accepted_step = "", utterance.end
            words = [
                word_event(word, scored.confidence, at, item.band_weights.get(scored.start))
                for word, scored in zip(timed[answer], verdict.words[answer], strict=True)
            ]
            keys = _result_keys(at, words, meaning.digits, verdict.confidence)
            return [Final(**keys, phrase=meaning.phrase, tag=asked.tag)]
        is_afterthought = not meaning and utterance.time_s(utterance.start) > item.span_s[0]
        seems_to_answer = talk < MOST_TALK and utterance.dominance > LEAST_DOMINANCE
        if not (verdict.is_accepted or seems_to_answer) or is_afterthought:
            return _withdrawn(at)
        reason = item.flaw or (flaw if verdict.is_accepted or not meaning else None) or "unclear"
        return _rejected(at, (utterance.time_s(utterance.start), item.span_s[1]), reason, asked.tag)


def _is_more_talk(utterance: Utterance, asked: Question, item: Endpoint) -> bool:
    """A long sentence with no digit, from someone in conversation, is not worth a second pass."""
    return (
        not asked.listening.phrases
        and utterance.seconds > LONG_SENTENCE_S
        and item.at.talker.talk(item.span_s[0]) >= MOST_TALK
        and all(word.posterior < 0.5 for word in utterance.digit_words)
    )


def _rejected(
    at: Moment, span_s: tuple[float, float], reason: Reason, tag: str | None
) -> list[Event]:
    start_s, end_s = (_time(time_s, at) for time_s in span_s)
    return [
        *_withdrawn(at),
        Rejected(**_keys(at), start_s=start_s, end_s=end_s, reason=reason, tag=tag),
    ]


def word_event(word: TimedWord, confidence: float, at: Moment, weights: np.ndarray | None) -> Word:
    times_s = _time(word.start_s, at), _time(word.end_s, at)
    return Word(word.name, *times_s, round(confidence, 3), _rounded(weights))


def _partial(progress: Progress, question: Question) -> list[Event]:
    """The first pass takes some other words for digits, so a talker's digits are shown only when
    they outweigh their other speech.
    """
    at, talker = progress.at, progress.at.talker
    words = [word for end, word in progress.words if end > talker.accepted_step + 2]
    doubt = progress.other_speech_s + TALK_MEMORY_S * talker.talk(at.emitted_s)
    is_unasked = question.is_muted or any(word.start_s < question.from_s for word in words[:1])
    if is_unasked or sum(word.confidence - 0.5 for word in words) <= doubt:
        return _withdrawn(at)
    digits = "".join(DIGIT_OF[word.word] for word in words)
    if digits == talker.shown:
        return []
    talker.shown = digits
    return [Partial(**_result_keys(at, words, digits, math.prod(w.confidence for w in words)))]


def _withdrawn(at: Moment) -> list[Event]:
    shown, at.talker.shown = at.talker.shown, ""
    return [Partial(**_result_keys(at, [], "", 0.0))] if shown else []


def _keys(at: Moment) -> dict[str, Any]:
    return {
        "talker": at.talker.number, "azimuth_deg": at.azimuth_deg,
        "emitted_s": round(at.emitted_s, 3), "unix_time": at.unix_time,
        "monotonic_time": at.monotonic_time,
    }  # fmt: skip


def _result_keys(at: Moment, words: list[Word], digits: str, confidence: float) -> dict[str, Any]:
    weights = [word.band_weights for word in words if word.band_weights is not UNSET]
    return _keys(at) | {
        "digits": digits,
        "text": " ".join(word.word for word in words),
        "confidence": round(confidence, 3),
        "start_s": words[0].start_s if words else round(at.emitted_s, 3),
        "end_s": words[-1].end_s if words else round(at.emitted_s, 3),
        "words": words,
        "band_weights": _rounded(np.mean(weights, axis=0) if weights else None),
    }


def _rounded(weights: np.ndarray | None) -> list[float] | UnsetType:
    return UNSET if weights is None else [round(weight, 3) for weight in weights.tolist()]


def _time(time_s: float, at: Moment) -> float:
    """The first and last frames reach a little outside the audio."""
    return round(min(max(time_s, 0.0), at.emitted_s), 3)
