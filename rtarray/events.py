"""What rtarray publishes. docs/events.md describes each field."""

from typing import Literal

import msgspec
from msgspec import UNSET, UnsetType

from rtarray.expectation import Expectation

VERSION = 1
AUDIO_RATE_HZ = 16_000


class Event(msgspec.Struct, kw_only=True, tag_field="type", tag=str.lower):
    v: int = VERSION
    array: str = ""
    stream: str = ""
    seq: int = 0
    emitted_s: float = 0.0
    unix_time: float | None = None
    monotonic_time: float | None = None
    age_s: float | None = None

    @property
    def type(self) -> str:
        return type(self).__name__.lower()

    def set_age(self, now: float) -> None:
        """`now` is on the clock of `monotonic_time`."""
        if self.monotonic_time is not None:
            self.age_s = round(max(0.0, now - self.monotonic_time), 3)


class Word(msgspec.Struct):
    word: str
    start_s: float
    end_s: float
    confidence: float
    band_weights: list[float] | UnsetType = UNSET


class Result(Event, kw_only=True):
    talker: int
    azimuth_deg: float
    digits: str
    text: str = ""
    confidence: float
    start_s: float
    end_s: float
    words: list[Word]
    band_weights: list[float] | UnsetType = UNSET


class Partial(Result):
    """A string so far. With no digits, it withdraws the talker's last partial."""


class Final(Result, kw_only=True):
    """A whole utterance that was accepted."""

    phrase: str | None = None
    tag: str | None = None


Reason = Literal["unclear", "no_match", "too_short", "too_long", "cut"]


class Rejected(Event, kw_only=True):
    """Someone seemed to answer, and no final follows. It never holds words."""

    talker: int
    azimuth_deg: float
    start_s: float
    end_s: float
    reason: Reason
    tag: str | None = None


class TalkerEntry(msgspec.Struct):
    talker: int
    azimuth_deg: float
    activity: float


MicState = Literal["ok", "clipped", "dead", "noisy"]


class MicEntry(msgspec.Struct):
    channel: int
    level_db: float
    state: MicState


class Load(msgspec.Struct):
    """Shares of one core, and the messages that the decoder has refused."""

    capture: float | None
    decoder: float
    dropped: int


class Talkers(Event, kw_only=True):
    """Who is there, and how the array is doing."""

    talkers: list[TalkerEntry]
    mics: list[MicEntry] = msgspec.field(default_factory=list)
    load: Load | None = None


class Gap(Event, kw_only=True):
    """Audio was lost, or the results from it."""

    start_s: float
    end_s: float
    cause: Literal["audio", "restart", "missed"] = "audio"


class Audio(Event, kw_only=True):
    """A piece of one talker's cleaned audio: 16 kHz, little-endian 16-bit."""

    talker: int
    azimuth_deg: float
    start_s: float
    pcm: bytes


State = Literal["waiting", "listening", "interrupted", "ended"]


class Status(Event, kw_only=True):
    """A change in whether audio flows, in what is wrong with it, or in what is expected."""

    state: State
    detail: str = ""
    expected: Expectation | None = None


AnyEvent = Partial | Final | Rejected | Talkers | Gap | Status | Audio
encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(AnyEvent).decode
