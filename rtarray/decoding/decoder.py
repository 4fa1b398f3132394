"""Blocks of frames in, events out, for one stream."""

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from rtarray.decoding.recogniser import Recogniser
from rtarray.decoding.strings import PATIENT_PAUSE_S, String
from rtarray.decoding.talker import TalkerDecoder, digits_of
from rtarray.decoding.trail import Piece
from rtarray.events import Audio, Event, Final, Gap, Partial, Status, TalkerEntry, Talkers
from rtarray.frames import TALKERS_EVERY, Block, Message, Notice, Track, decode_listening
from rtarray.frontend.spatial.geometry import degrees_apart
from rtarray.frontend.stft import BLOCK_FRAMES, BLOCK_S, FULL_SCALE, HOP, HOP_S, RATE_HZ, WINDOW

# A string that starts sooner after a gap, or after a device opens, may have lost its beginning.
AFTER_GAP_S, AFTER_OPENING_S = 1.0, 0.45
PLAINLY_PRESENT = 0.9  # an activity that no echo or leak reaches
NEAR_DEG = 20  # two tracks this close may be one talker
ECHO_S = 0.1  # how closely an echo's word keeps time with the talker's
REMEMBERED_WORDS = 64
MOST_FRAMES = 512  # of one track in a block


class Decoder:
    """`recogniser_for` gives the recogniser of a method, by name. `stream` labels the events.

    `is_restart` says that the stream takes over from one whose capture died.
    """

    def __init__(
        self,
        recogniser_for: Callable[[str], Recogniser],
        stream: str = "",
        is_restart: bool = False,
    ) -> None:
        self._recogniser_for, self._stream, self._is_restart = recogniser_for, stream, is_restart
        self._recogniser: Recogniser | None = None
        self._talkers: dict[int, TalkerDecoder] = {}
        self._published: deque[tuple[Track, Piece]] = deque(maxlen=REMEMBERED_WORDS)
        self._next = (0.0, 0)  # the origin and index of the block that is due
        self._heard_s, self._whole_from_s = 0.0, -math.inf
        self._seq, self._trouble = 0, ""

    def push(self, message: Message) -> list[Event]:
        """A block from elsewhere must have passed `check`."""
        events = self._notice(message) if isinstance(message, Notice) else self._block(message)
        for event in events:
            if not isinstance(event, Audio):  # which few subscribers get
                event.seq = self._seq = self._seq + 1
            event.array, event.stream = message.array, self._stream
            event.emitted_s, event.unix_time = round(message.emitted_s, 3), message.sender.unix_time
        return events

    def _notice(self, notice: Notice) -> list[Event]:
        events: list[Event] = []
        if notice.state == "ended":
            for voice in self._talkers.values():
                voice.leave()
            events = self._results(notice.emitted_s)
            self._talkers = {}
        elif notice.state == "interrupted":
            events = self._abandon(notice.emitted_s)
            self._next = self._next if self._next == (0.0, 0) else (-1.0, 0)  # so a gap follows
        self._trouble = ""
        return [*events, Status(state=notice.state, detail=notice.detail)]

    def _block(self, block: Block) -> list[Event]:
        recogniser = self._recogniser_for(block.method)
        features = {
            track.talker: np.frombuffer(track.features, "<f4").reshape(-1, recogniser.width)
            for track in block.tracks
        }
        if not self._recogniser:
            self._recogniser, self._scorer = recogniser, recogniser.scorer()
            self._whole_from_s = AFTER_OPENING_S if block.sender.source_id else -math.inf
        events = (
            self._gap(block)
            if self._is_restart or (block.origin_s, block.index) != self._next
            else []
        )
        self._next, self._heard_s = (block.origin_s, block.index + 1), block.emitted_s
        if block.trouble != self._trouble:
            self._trouble = block.trouble
            events.append(Status(state="listening", detail=block.trouble))
        scores = self._scorer.push(features)
        for track in block.tracks:
            if track.talker not in self._talkers:
                self._talkers[track.talker] = TalkerDecoder(recogniser, self._scorer, block, track)
            voice = self._talkers[track.talker]
            voice.hear(track, features[track.talker], scores[track.talker], block.emitted_s)
            if block.offers_audio:
                start_s = block.origin_s + track.first_frame * HOP_S - (WINDOW - HOP) / RATE_HZ
                events.append(
                    Audio(
                        talker=track.talker,
                        azimuth_deg=voice.azimuth_deg,
                        start_s=round(start_s, 6),
                        pcm=_pcm(track.beam),
                    )
                )
        gone = self._talkers.keys() - features.keys()
        for talker in gone:
            self._talkers[talker].leave()
        events += self._results(block.emitted_s)
        for talker in gone:
            del self._talkers[talker]
        if block.index % TALKERS_EVERY == TALKERS_EVERY - 1:
            entries = [
                TalkerEntry(talker, voice.azimuth_deg, round(voice.track.activity, 2))
                for talker, voice in self._talkers.items()
            ]
            events.append(Talkers(talkers=entries, mics=block.mics))
        return events

    def check(self, block: Block) -> None:
        """Raises ValueError if the block does not fit its method."""
        recogniser = self._recogniser_for(block.method)
        if self._recogniser not in (None, recogniser):
            raise ValueError("the method has changed")
        if len({track.talker for track in block.tracks}) < len(block.tracks):
            raise ValueError("a talker has two tracks")
        for track in block.tracks:
            blocks, rest = divmod(len(track.features), 4 * recogniser.width * BLOCK_FRAMES)
            if rest or not 0 < blocks * BLOCK_FRAMES <= MOST_FRAMES or len(track.beam) % 4:
                raise ValueError("a track is not whole blocks of its method's features")
            if not np.abs(np.frombuffer(track.features, "<f4")).max() < 1e6:
                raise ValueError("a feature is out of range")

    def _gap(self, block: Block) -> list[Event]:
        resumed_s = block.origin_s + block.index * BLOCK_S
        gap = Gap(start_s=round(self._heard_s, 3), end_s=round(resumed_s, 3))
        if self._is_restart:
            gap.cause, self._is_restart = "restart", False
        self._whole_from_s = resumed_s + (
            PATIENT_PAUSE_S if decode_listening(block.listening or b"\x80").length else AFTER_GAP_S
        )
        return [*self._abandon(block.emitted_s), gap]

    def _abandon(self, now_s: float) -> list[Event]:
        """Forget the open strings, which a gap has cut."""
        voices, self._talkers = self._talkers.values(), {}
        if self._recogniser:
            self._scorer.push({})
        return [voice.result(Partial, [], now_s) for voice in voices if voice.shown]

    def _results(self, now_s: float) -> list[Event]:
        events: list[Event] = []
        believed = [
            (voice, string)
            for voice in self._talkers.values()
            for string in voice.strings
            if self._believes(voice, string)
        ]
        open_words: dict[TalkerDecoder, list[Piece]] = {}
        for voice, string in believed:
            if self._is_echo(voice, string, believed):
                continue
            if string.is_closed:
                events.append(voice.result(Final, string.words, now_s))
                self._published.extend((voice.track, word) for word in string.words)
                voice.shown = ""
            else:
                open_words[voice] = string.words
        for voice in self._talkers.values():
            words = open_words.get(voice, [])
            if (words or voice.shown) and digits_of(words) != voice.shown:
                events.append(voice.result(Partial, words, now_s))
                voice.shown = digits_of(words)
        return events

    def _believes(self, voice: TalkerDecoder, string: String) -> bool:
        assert self._recogniser
        others = (other.activity(string) for other in self._talkers.values() if other is not voice)
        dominance = voice.activity(string) - max(others, default=0.0)
        is_whole = string.words[0].start_s >= self._whole_from_s
        return is_whole and self._recogniser.rules.believes(string, dominance)

    def _is_echo(
        self, voice: TalkerDecoder, string: String, believed: list[tuple[TalkerDecoder, String]]
    ) -> bool:
        """Whether most of the words are what another talker said at the same time."""
        own, activity = voice.track, voice.activity(string)
        heard = [
            (track, word) for track, word in self._published if word.end_s > string.words[0].start_s
        ]
        for other, rival in believed:
            if other is not voice and other.activity(string) > activity:
                heard += [(other.track, word) for word in rival.words]
        theirs = [
            word
            for track, word in heard
            if track.talker != own.talker
            and (
                activity <= PLAINLY_PRESENT
                or degrees_apart(track.azimuth_deg, own.azimuth_deg) <= NEAR_DEG
            )
        ]
        echoed = sum(any(_is_same(word, other) for other in theirs) for word in string.words)
        return 2 * echoed >= len(string.words)


def _pcm(beam: bytes) -> bytes:
    samples = np.rint(np.frombuffer(beam, "<f4") * FULL_SCALE)
    return samples.clip(-FULL_SCALE, FULL_SCALE - 1).astype("<i2").tobytes()


def _is_same(first: Piece, second: Piece) -> bool:
    apart_s = max(abs(first.start_s - second.start_s), abs(first.end_s - second.end_s))
    return first.name == second.name and apart_s < ECHO_S
