"""What rtarray publishes. docs/events.md describes each field."""

from typing import Literal

import msgspec

VERSION = 1


class Event(msgspec.Struct, kw_only=True, tag_field="type", tag=str.lower):
    v: int = VERSION
    array: str = ""
    stream: str = ""
    seq: int = 0
    emitted_s: float = 0.0
    unix_time: float | None = None

    @property
    def type(self) -> str:
        return type(self).__name__.lower()


class Word(msgspec.Struct):
    word: str
    start_s: float
    end_s: float
    confidence: float


class Result(Event, kw_only=True):
    talker: int
    azimuth_deg: float
    digits: str
    confidence: float
    start_s: float
    end_s: float
    words: list[Word]


class Partial(Result):
    """A string so far. With no digits, it withdraws the talker's last partial."""


class Final(Result):
    """A whole string."""


class TalkerEntry(msgspec.Struct):
    talker: int
    azimuth_deg: float
    activity: float


class Talkers(Event, kw_only=True):
    talkers: list[TalkerEntry]


class Gap(Event, kw_only=True):
    """Audio was lost."""

    start_s: float
    end_s: float


State = Literal["waiting", "listening", "interrupted", "ended"]


class Status(Event, kw_only=True):
    state: State
    detail: str = ""


AnyEvent = Partial | Final | Talkers | Gap | Status
encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(AnyEvent).decode
