"""Blocks of frames in, events out, for one stream: search, endpoint, rescore, parse, accept."""

import math
from collections.abc import Callable

import numpy as np

from rtarray.decoding.interruptions import Interruptions
from rtarray.decoding.question import Question, question_of
from rtarray.decoding.recogniser import Recogniser
from rtarray.decoding.results import Submit, at_once
from rtarray.decoding.talker_set import TalkerSet, azimuth_of
from rtarray.events import Audio, Event, Gap, State, Status, TalkerEntry, Talkers
from rtarray.expectation import Expectation
from rtarray.frames import REST_BLOCKS, TALKERS_EVERY, Block, Message, Notice, Track
from rtarray.frontend.stft import (
    BLOCK,
    BLOCK_FRAMES,
    BLOCK_S,
    FULL_SCALE,
    HOP,
    HOP_S,
    RATE_HZ,
    WINDOW,
)
from rtarray.simd.cache import kernel

MOST_FRAMES = 512  # of one track in a block
UNDER_WAY_S = 0.1  # of audio that has been heard, and has not yet come here


class Decoder:
    """`recogniser_for` gives the recogniser of a method, by name. `stream` labels the events.

    `is_restart` says that the stream takes over from one whose capture died. If `submit` leaves
    verdicts to another thread, call `collect` when one is done.
    """

    def __init__(
        self,
        recogniser_for: Callable[[str], Recogniser],
        stream: str = "",
        is_restart: bool = False,
        submit: Submit = at_once,
    ) -> None:
        self._recogniser_for, self._stream, self._is_restart = recogniser_for, stream, is_restart
        self._submit, self._interruptions = submit, Interruptions()
        self._talkers: TalkerSet | None = None
        self._next = (0.0, 0)  # the origin and index of the block that is due
        self._heard_s, self._seq, self._trouble = 0.0, 0, ""
        self._latest: Message | None = None
        self._status, self._listening = Status(state="listening"), b""
        self._expected, self._misfit = Expectation(), ""

    def push(self, message: Message) -> list[Event]:
        """A block from elsewhere must have passed `check`."""
        self._latest = message
        events = self._notice(message) if isinstance(message, Notice) else self._block(message)
        return self._numbered(events)

    def collect(self) -> list[Event]:
        """The events that were waiting for verdicts which have since been reached."""
        return self._numbered(self._talkers.results.collect() if self._talkers else [])

    def check_expectation(self, expected: Expectation) -> None:
        """Raises ValueError if it cannot be followed."""
        takes_phrases = not self._talkers or self._talkers.recogniser.takes_phrases
        question_of(self._listening, expected, takes_phrases, 0.0)

    def expect(self, expected: Expectation, waited_s: float = 0.0) -> list[Event]:
        """From now on, which is `waited_s` after the latest block came. Nothing that was begun
        earlier gives a final any more.
        """
        self._expected = expected
        if self._talkers:
            from_s = self._heard_s + max(UNDER_WAY_S, min(waited_s, REST_BLOCKS * BLOCK_S))
            self._talkers.results.ask(self._question(self._talkers.recogniser, from_s))
        if not self._latest:
            return []
        return self._numbered([self._announce(self._status.state, self._status.detail)])

    def _question(self, recogniser: Recogniser, from_s: float) -> Question:
        """An array that came later, and cannot follow what is expected, is muted."""
        try:
            self._misfit = ""
            return question_of(self._listening, self._expected, recogniser.takes_phrases, from_s)
        except ValueError as error:
            self._misfit = f"muted, as {error}"
            return question_of(b"", Expectation(mute=True), False, from_s)

    def _announce(self, state: State, detail: str) -> Event:
        assert self._latest
        expected = None if self._expected == Expectation() else self._expected
        self._status = Status(state=state, detail=detail, expected=expected)
        return _stamped(self._status, self._latest)

    def _numbered(self, events: list[Event]) -> list[Event]:
        for event in events:
            if not isinstance(event, Audio):  # which few subscribers get
                event.seq = self._seq = self._seq + 1
            event.array, event.stream = self._latest.array if self._latest else "", self._stream
        return events

    def _notice(self, notice: Notice) -> list[Event]:
        events: list[Event] = []
        if self._talkers and notice.state in ("ended", "interrupted"):
            events = self._talkers.close(notice, "cut" if notice.state == "interrupted" else None)
            if notice.state == "interrupted":
                self._next = (-1.0, 0)  # so a gap follows
        self._trouble = ""
        return [*events, self._announce(notice.state, notice.detail)]

    def _block(self, block: Block) -> list[Event]:
        if not self._talkers:
            recogniser = self._recogniser_for(block.method)
            self._listening = block.listening
            self._talkers = TalkerSet(
                recogniser, self._question(recogniser, -math.inf), self._interruptions, self._submit
            )
            if block.sender.source_id:  # a device opens on whatever is being said
                self._interruptions.resume(0.0)
        results: list[Event] = []
        events: list[Event] = []
        if self._is_restart or (block.origin_s, block.index - block.skipped) != self._next:
            results = self._talkers.close(block, "cut")
            events.append(self._gap(block))
        self._next, self._heard_s = (block.origin_s, block.index + 1), block.emitted_s
        self._interruptions.push(block.emitted_s, block.silent_s)
        if block.is_deaf:
            self._interruptions.resume(block.emitted_s)
        if (trouble := self._misfit or block.trouble) != self._trouble:
            self._trouble = trouble
            events.append(self._announce("listening", trouble))
        question = self._talkers.results.question
        tracks = [t for t in block.tracks if question.listening.is_in_sector(t.azimuth_deg)]
        if block.offers_audio and not question.is_muted:
            events += [_audio(track, block.origin_s) for track in tracks]
        results += [_stamped(event, block) for event in events] + self._talkers.push(block, tracks)
        if block.index % TALKERS_EVERY == TALKERS_EVERY - 1:
            entries = [
                TalkerEntry(t.talker, azimuth_of(t), round(t.activity, 2))
                for t in block.tracks + block.resting
                if not question.is_muted and question.listening.is_in_sector(t.azimuth_deg)
            ]
            results.append(_stamped(Talkers(talkers=entries, mics=block.mics), block))
        return results

    def check(self, block: Block) -> None:
        """Raises ValueError if the block does not fit its method."""
        recogniser = self._recogniser_for(block.method)
        if self._talkers and self._talkers.recogniser is not recogniser:
            raise ValueError("the method has changed")
        if len({track.talker for track in block.tracks}) < len(block.tracks):
            raise ValueError("a talker has two tracks")
        if not self._talkers:
            question_of(block.listening, Expectation(), recogniser.takes_phrases, 0.0)
        for track in block.tracks:
            blocks, rest = divmod(len(track.features), 4 * recogniser.width * BLOCK_FRAMES)
            if rest or not 0 < blocks * BLOCK_FRAMES <= MOST_FRAMES:
                raise ValueError("a track is not whole blocks of its method's features")
            if len(track.beam) != 4 * BLOCK * blocks * (
                recogniser.needs_beams or block.offers_audio
            ):
                raise ValueError("a track's beam does not fit its features")
        values = b"".join([part for t in block.tracks for part in (t.features, t.beam)])
        if values and not is_in_range(np.frombuffer(values, np.float32)):
            raise ValueError("a feature is out of range")

    def _gap(self, block: Block) -> Gap:
        resumed_s = block.origin_s + max(0, block.index - block.skipped) * BLOCK_S
        gap = Gap(start_s=round(self._heard_s, 3), end_s=round(resumed_s, 3))
        if self._is_restart:
            gap.cause, self._is_restart = "restart", False
        self._interruptions.resume(resumed_s)
        return gap


@kernel
def is_in_range(values: np.ndarray) -> bool:
    """NaN is not."""
    count = 0
    for n in range(len(values)):
        count += abs(values[n]) < np.float32(1e6)
    return count == len(values)


def _stamped(event: Event, message: Message) -> Event:
    event.emitted_s, event.unix_time = round(message.emitted_s, 3), message.sender.unix_time
    event.monotonic_time = message.sender.monotonic_time
    return event


def _audio(track: Track, origin_s: float) -> Audio:
    start_s = origin_s + track.first_frame * HOP_S - (WINDOW - HOP) / RATE_HZ
    samples = np.rint(np.frombuffer(track.beam, "<f4") * FULL_SCALE)
    pcm = samples.clip(-FULL_SCALE, FULL_SCALE - 1).astype("<i2").tobytes()
    return Audio(
        talker=track.talker, azimuth_deg=azimuth_of(track), start_s=round(start_s, 6), pcm=pcm
    )
