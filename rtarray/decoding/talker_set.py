"""One stream's talkers: their frames are searched together, and their endpoints become results."""

from dataclasses import replace

import msgspec
import numpy as np

from rtarray.decoding.echoes import is_echo
from rtarray.decoding.endpoint import SHORT_PAUSE_S
from rtarray.decoding.interruptions import Interruptions
from rtarray.decoding.path import PathWord
from rtarray.decoding.question import Question
from rtarray.decoding.recogniser import Recogniser
from rtarray.decoding.results import (
    Endpoint,
    Moment,
    Progress,
    Results,
    Submit,
    TalkerState,
    word_event,
)
from rtarray.decoding.talker import TalkerDecoder
from rtarray.events import Event, Reason
from rtarray.frames import STEP_BLOCKS, Block, Message, Track
from rtarray.frontend.stft import BLOCK_S

FAINTEST = 0.25  # the confidence of a word on the best path that counts as said
# "Four" and "two" are doubtful when first heard, as "for" and "to". Among digits alone less so.
PLAIN_DIGITS, FAINTEST_IN_STRING = 3, 0.05
MOST_DOUBT_S = 1.25  # of other speech that counts against that many digits in a row
HEAD_START_S = STEP_BLOCKS * BLOCK_S  # of the second pass, on the end of the closing pause


def azimuth_of(track: Track) -> float:
    return round(track.azimuth_deg, 1) % 360


def _ends_step(block: Block) -> bool:
    return block.index % STEP_BLOCKS == STEP_BLOCKS - 1


def _joined(earlier: list[Track], tracks: list[Track]) -> list[Track]:
    before = {track.talker: track for track in earlier}
    return [
        msgspec.structs.replace(
            track,
            first_frame=first.first_frame,
            features=first.features + track.features,
            beam=first.beam + track.beam,
        )
        if (first := before.get(track.talker))
        else track
        for track in tracks
    ]


class TalkerSet:
    """The blocks of a step are searched as one, unless an utterance could end between them."""

    def __init__(
        self,
        recogniser: Recogniser,
        question: Question,
        interruptions: Interruptions,
        submit: Submit,
    ) -> None:
        self.recogniser, self._interruptions = recogniser, interruptions
        self._scorer, self.results = (
            recogniser.scorer(),
            Results(recogniser.decide, question, submit),
        )
        self._talkers: dict[int, TalkerDecoder] = {}
        self._states: dict[int, TalkerState] = {}
        self._held: tuple[Block, list[Track]] | None = None

    def push(self, block: Block, tracks: list[Track]) -> list[Event]:
        """`tracks` are those of the block that are listened to."""
        if self._held:
            tracks, self._held = _joined(self._held[1], tracks), None
        if not tracks and not self._talkers:
            return []
        if _ends_step(block) or any(map(self._may_end, self._talkers.values())):
            return self._search(block, tracks)
        self._held = block, tracks
        return []

    def _may_end(self, talker: TalkerDecoder) -> bool:
        """In the next block."""
        if not talker.endpointer.spans:
            return False
        question, silence_s = self.results.question, talker.endpointer.silence_s(talker.path.steps)
        is_short = question.grammar.may_end_early and silence_s < SHORT_PAUSE_S + BLOCK_S
        return silence_s + BLOCK_S >= (SHORT_PAUSE_S if is_short else question.pause_s)

    def _search(self, block: Block, tracks: list[Track]) -> list[Event]:
        features = {
            track.talker: np.frombuffer(track.features, "<f4").reshape(-1, self.recogniser.width)
            for track in tracks
        }
        gone = sorted(self._talkers.keys() - features.keys())
        for talker in map(self._talkers.__getitem__, gone):
            if talker.endpointer.spans and self._said(talker, talker.digit_words()):
                self._interruptions.lose(talker.track.azimuth_deg, *talker.span_s)
        events = self._remove(gone, block, None)
        scores = self._scorer.push(features)
        for track in tracks:
            number = track.talker
            if number not in self._talkers:
                self._talkers[number] = TalkerDecoder(
                    self.recogniser, self._scorer, track, block.origin_s
                )
                self._states[number] = TalkerState(number)
            self._talkers[number].push(
                track, features[number], scores[number], block.emitted_s, self.results.question
            )
        for talker in self._talkers.values():
            if talker.endpointer.spans:
                events += self._advance(talker, self._moment(talker, block), _ends_step(block))
        return events

    def close(self, message: Message, flaw: Reason | None) -> list[Event]:
        """The audio has ended or broken off. Waits for every verdict."""
        events = self._search(*self._held) if self._held else []
        self._held = None
        events += self._remove(list(self._talkers), message, flaw)
        self._scorer.push({})
        return events + self.results.collect(waits=True)

    def _remove(self, numbers: list[int], message: Message, flaw: Reason | None) -> list[Event]:
        events: list[Event] = []
        for talker in map(self._talkers.__getitem__, numbers):
            if talker.endpointer.spans:
                events += self.results.push(
                    self._endpoint(talker, self._moment(talker, message), True, flaw)
                )
        for number in numbers:
            del self._talkers[number], self._states[number]
        return events

    def _moment(self, talker: TalkerDecoder, message: Message) -> Moment:
        state = self._states[talker.track.talker]
        times = message.emitted_s, message.sender.unix_time, message.sender.monotonic_time
        return Moment(state, round(talker.azimuth_deg, 1) % 360, *times)

    def _advance(self, talker: TalkerDecoder, at: Moment, shows: bool) -> list[Event]:
        question = self.results.question
        if talker.has_ended(question.pause_s):
            endpoint = self._endpoint(talker, at, is_closed=True)
            talker.close()
            return self.results.push(endpoint)
        events = self.results.push(self._progress(talker, at)) if shows else []
        # A verdict that is reached in a pause stands if no more is said.
        early_s = max(question.pause_s - HEAD_START_S, SHORT_PAUSE_S)
        if (
            talker.silence_s() >= (SHORT_PAUSE_S if question.grammar.may_end_early else early_s)
            and talker.endpointer.is_new_pause()
        ):
            events += self.results.push(self._endpoint(talker, at, is_closed=False))
        return events

    def _said(
        self, talker: TalkerDecoder, words: list[PathWord], least: float = FAINTEST
    ) -> list[PathWord]:
        return [word for word in words if self.recogniser.calibrate(word.posterior) > least]

    def _is_echo(self, talker: TalkerDecoder, words: list[PathWord]) -> bool:
        """Of a talker who was more active."""
        names = {word.name for word in words}
        alike = (w for t in self._talkers.values() if t is not talker for w in t.words)
        if not self._said(talker, [word for word in alike if word.name in names]):
            return False
        span_s, said = talker.span_s, (talker.track.azimuth_deg, talker.timed(words))
        activity = talker.activity(*span_s)
        others = [
            (other.track.azimuth_deg, other.timed(self._said(other, other.words)))
            for other in self._talkers.values()
            if other is not talker and other.words and other.activity(*span_s) > activity
        ]
        return is_echo(said, activity, others)

    def _band_weights(self, talker: TalkerDecoder, word: PathWord) -> np.ndarray | None:
        return self._scorer.band_weights(talker.track.talker, word.start, word.end)

    def _progress(self, talker: TalkerDecoder, at: Moment) -> Progress:
        is_shown = (
            self.results.question.grammar.takes_numbers
            and not talker.is_conversation
            and not talker.is_overlong
        )
        words, other_s = talker.digit_words() if is_shown else [], talker.other_speech_s()
        run = [word for word in talker.last_run() if word in words]
        if len(run) >= PLAIN_DIGITS and other_s > MOST_DOUBT_S:
            words, other_s = run, MOST_DOUBT_S
        is_plain = len(words) >= PLAIN_DIGITS and not other_s
        words = self._said(talker, words, FAINTEST_IN_STRING if is_plain else FAINTEST)
        if words and self._is_echo(talker, words):
            words = []
        shown = [
            (
                word.end,
                word_event(
                    timed,
                    self.recogniser.calibrate(word.posterior),
                    at,
                    self._band_weights(talker, word),
                ),
            )
            for word, timed in zip(words, talker.timed(words), strict=True)
        ]
        return Progress(at, shown, other_s)

    def _endpoint(
        self, talker: TalkerDecoder, at: Moment, is_closed: bool, flaw: Reason | None = None
    ) -> Endpoint:
        span_s, words = talker.span_s, talker.digit_words()
        nothing = Endpoint(at, span_s, None, is_closed)
        if talker.is_conversation:
            return nothing._replace(is_conversation=True)
        if talker.is_overlong:
            return nothing._replace(flaw="too_long")
        if self._is_echo(talker, self._said(talker, words)):
            return nothing
        rivals = [
            other.activity(*span_s) for other in self._talkers.values() if other is not talker
        ]
        utterance = talker.utterance(max(rivals, default=0.0))
        number, graph = talker.track.talker, self.recogniser.graph
        if len(words) == 1 and (name := self._scorer.lone_word(number, graph, *words[0][1:3])):
            path = [
                word._replace(name=name) if word is words[0] else word for word in utterance.path
            ]
            utterance = replace(utterance, path=path)
        if self._interruptions.cuts(
            utterance, talker.track.azimuth_deg, self.results.question.pause_s
        ):
            flaw = "cut"
        weights = {word.start: self._band_weights(talker, word) for word in words}
        return nothing._replace(utterance=utterance, flaw=flaw, band_weights=weights)
