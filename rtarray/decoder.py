"""Blocks of frames in, events out, for one stream."""

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from rtarray.events import Event, Final, Gap, Partial, Result, Status, TalkerEntry, Talkers, Word
from rtarray.frames import Block, Message, Notice, Track
from rtarray.methods import Recogniser
from rtarray.spatial.geometry import degrees_apart
from rtarray.spatial.stft import BLOCK_FRAMES, BLOCK_S, HOP_S, frame_edge_s
from rtarray.speech.strings import Listener, Piece, String
from rtarray.speech.vocabulary import DIGIT_OF

TALKERS_EVERY = 3  # blocks
AFTER_GAP_S = 1.0  # a string that starts sooner after a gap may have lost its beginning
PLAINLY_PRESENT = 0.9  # an activity that no echo or leak reaches
NEAR_DEG = 20  # two tracks this close may be one talker
ECHO_S = 0.1  # how closely an echo's word keeps time with the talker's
ACTIVITY_LAG_S = 0.2
REMEMBERED_WORDS = 64


class _Voice:
    """One talker's search, and what has been said about them."""

    def __init__(self, recogniser: Recogniser, block: Block, track: Track) -> None:
        self.track, self.width = track, recogniser.width
        self.scorer = recogniser.acoustics.scorer()
        start_s = block.origin_s + frame_edge_s(track.first_frame)
        step_s = self.scorer.stride * HOP_S
        self.listener = Listener(recogniser.graph, recogniser.rules, start_s, step_s, block.length)
        self.emissions = len(recogniser.graph.owner)
        self.strings: list[String] = []
        self.activities: deque[tuple[float, float]] = deque(maxlen=64)
        self.shown = ""  # the digits of the last partial

    def hear(self, track: Track, now_s: float) -> None:
        self.track = track
        self.activities.append((now_s, track.activity))
        features = np.frombuffer(track.features, "<f4").reshape(-1, self.width)
        self.strings = self.listener.push(self.scorer.push(features))

    def leave(self) -> None:
        self.strings = self.listener.push(np.empty((0, self.emissions), np.float32), is_last=True)

    def activity(self, string: String) -> float:
        """While that string, this talker's or another's, was said."""
        start_s, end_s = string.words[0].start_s, string.words[-1].end_s + ACTIVITY_LAG_S
        during = [activity for time_s, activity in self.activities if start_s <= time_s <= end_s]
        return sum(during) / len(during) if during else 0.0


class Decoder:
    """`recogniser_for` gives the recogniser of a method, by name. `stream` labels the events."""

    def __init__(self, recogniser_for: Callable[[str], Recogniser], stream: str = "") -> None:
        self._recogniser_for, self._stream = recogniser_for, stream
        self._voices: dict[int, _Voice] = {}
        self._published: deque[tuple[Track, Piece]] = deque(maxlen=REMEMBERED_WORDS)
        self._next = (0.0, 0)  # the origin and index of the block that is due
        self._heard_s = 0.0
        self._whole_from_s = -math.inf
        self._seq = 0

    def push(self, message: Message) -> list[Event]:
        """Raises ValueError, with nothing changed, if a block does not fit its method."""
        events = self._notice(message) if isinstance(message, Notice) else self._block(message)
        return [self._stamp(event, message) for event in events]

    def _stamp(self, event: Event, message: Message) -> Event:
        self._seq += 1
        event.array, event.stream, event.seq = message.array, self._stream, self._seq
        event.emitted_s, event.unix_time = round(message.emitted_s, 3), message.unix_time
        return event

    def _notice(self, notice: Notice) -> list[Event]:
        events: list[Event] = []
        if notice.state == "ended":
            for voice in self._voices.values():
                voice.leave()
            events = self._results(notice.emitted_s)
            self._voices = {}
        elif notice.state == "interrupted":
            events = self._abandon(notice.emitted_s)
        return [*events, Status(state=notice.state, detail=notice.detail)]

    def _block(self, block: Block) -> list[Event]:
        recogniser = self._recogniser_for(block.method)
        self._check(block, recogniser.width)
        self._rules, events = recogniser.rules, []
        if (block.origin_s, block.index) != self._next:
            resumed_s = block.origin_s + block.index * BLOCK_S
            events = [
                *self._abandon(block.emitted_s),
                Gap(start_s=round(self._heard_s, 3), end_s=round(resumed_s, 3)),
            ]
            self._whole_from_s = resumed_s + AFTER_GAP_S
        self._next, self._heard_s = (block.origin_s, block.index + 1), block.emitted_s
        present = {track.talker: track for track in block.tracks}
        for talker, track in present.items():
            if talker not in self._voices:
                self._voices[talker] = _Voice(recogniser, block, track)
            self._voices[talker].hear(track, block.emitted_s)
        gone = [talker for talker in self._voices if talker not in present]
        for talker in gone:
            self._voices[talker].leave()
        events += self._results(block.emitted_s)
        for talker in gone:
            del self._voices[talker]
        if block.index % TALKERS_EVERY == TALKERS_EVERY - 1:
            entries = [
                TalkerEntry(t.talker, _azimuth(t), round(t.activity, 2)) for t in block.tracks
            ]
            events.append(Talkers(talkers=entries))
        return events

    def _check(self, block: Block, width: int) -> None:
        for track in block.tracks:
            if not track.features or len(track.features) % (4 * width * BLOCK_FRAMES):
                raise ValueError("a track is not whole blocks of its method's features")
            if not np.abs(np.frombuffer(track.features, "<f4")).max() < 1e6:
                raise ValueError("a feature is out of range")
            if track.talker in self._voices and self._voices[track.talker].width != width:
                raise ValueError("the method has changed")

    def _abandon(self, now_s: float) -> list[Event]:
        """Forget the open strings, which a gap has cut."""
        voices, self._voices = self._voices.values(), {}
        return [self._result(Partial, voice, [], now_s) for voice in voices if voice.shown]

    def _results(self, now_s: float) -> list[Event]:
        events: list[Event] = []
        believed = [
            (voice, string)
            for voice in self._voices.values()
            for string in voice.strings
            if string.words[0].start_s >= self._whole_from_s
            and self._rules.believes(string, self._dominance(voice, string))
        ]
        open_words: dict[_Voice, list[Piece]] = {}
        for voice, string in believed:
            if self._is_echo(voice, string, believed):
                continue
            if string.is_closed:
                events.append(self._result(Final, voice, string.words, now_s))
                self._published.extend((voice.track, word) for word in string.words)
                voice.shown = ""
            else:
                open_words[voice] = string.words
        for voice in self._voices.values():
            words = open_words.get(voice, [])
            if _digits(words) != voice.shown:
                events.append(self._result(Partial, voice, words, now_s))
                voice.shown = _digits(words)
        return events

    def _dominance(self, voice: _Voice, string: String) -> float:
        others = (other.activity(string) for other in self._voices.values() if other is not voice)
        return voice.activity(string) - max(others, default=0.0)

    def _is_echo(
        self, voice: _Voice, string: String, believed: list[tuple[_Voice, String]]
    ) -> bool:
        """Whether most of the words are what another talker said at the same time."""
        heard = [
            (track, word) for track, word in self._published if word.end_s > string.words[0].start_s
        ]
        for other, rival in believed:
            if other is not voice and other.activity(string) > voice.activity(string):
                heard += [(other.track, word) for word in rival.words]
        if not heard:
            return False
        is_plain, own = voice.activity(string) > PLAINLY_PRESENT, voice.track
        theirs = [
            word
            for track, word in heard
            if track.talker != own.talker
            and not (is_plain and degrees_apart(track.azimuth_deg, own.azimuth_deg) > NEAR_DEG)
        ]
        echoed = sum(any(_is_same(word, other) for other in theirs) for word in string.words)
        return 2 * echoed >= len(string.words)

    def _result(
        self, kind: type[Result], voice: _Voice, pieces: list[Piece], now_s: float
    ) -> Result:
        confidences = [self._rules.confidence(piece.posterior) for piece in pieces]
        words = [
            Word(p.name, _time(p.start_s, now_s), _time(p.end_s, now_s), round(confidence, 3))
            for p, confidence in zip(pieces, confidences, strict=True)
        ]
        return kind(
            talker=voice.track.talker,
            azimuth_deg=_azimuth(voice.track),
            digits=_digits(pieces),
            confidence=round(math.prod(confidences), 3) if words else 0.0,
            start_s=words[0].start_s if words else round(now_s, 3),
            end_s=words[-1].end_s if words else round(now_s, 3),
            words=words,
        )


def _time(time_s: float, now_s: float) -> float:
    """The first and last frames reach a little outside the audio."""
    return round(min(max(time_s, 0.0), now_s), 3)


def _azimuth(track: Track) -> float:
    return round(track.azimuth_deg, 1) % 360


def _digits(words: list[Piece]) -> str:
    return "".join(DIGIT_OF[word.name] for word in words)


def _is_same(first: Piece, second: Piece) -> bool:
    apart_s = max(abs(first.start_s - second.start_s), abs(first.end_s - second.end_s))
    return first.name == second.name and apart_s < ECHO_S
