"""What a program expects to hear next, and the messages in which it says so."""

from collections.abc import Sequence
from typing import Annotated, TypedDict

import msgspec
from msgspec import Meta

from rtarray.errors import InputError
from rtarray.profile import (
    MAX_PAUSE_S,
    MAX_PHRASES,
    MIN_PAUSE_S,
    Degrees,
    Length,
    Lengths,
    Listening,
    Phrase,
)

Name = Annotated[str, Meta(max_length=100)]


class Expectation(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What is left out is as the profile has it."""

    length: Length | Lengths | None = None
    phrases: Annotated[tuple[Phrase, ...], Meta(max_length=MAX_PHRASES)] = ()
    pause_s: Annotated[float, Meta(ge=MIN_PAUSE_S, le=MAX_PAUSE_S)] | None = None
    sector_deg: tuple[Degrees, Degrees] | None = None
    tag: Name | None = None
    mute: bool = False

    def __post_init__(self) -> None:
        Listening(length=self.length)  # which checks it

    def applied_to(self, listening: Listening) -> Listening:
        """Raises ValueError if they do not go together."""
        given = {key: getattr(self, key) for key in ("length", "phrases", "pause_s", "sector_deg")}
        return msgspec.structs.replace(listening, **{k: v for k, v in given.items() if v})


class Expected(TypedDict, total=False):
    """The same, as keywords."""

    length: int | tuple[int, int] | None
    phrases: Sequence[str]
    pause_s: float | None
    sector_deg: tuple[float, float] | None
    tag: str | None
    mute: bool


class Request(Expectation, frozen=True):
    array: Name | None = None  # by default, all
    dry_run: bool = False

    @property
    def expectation(self) -> Expectation:
        return Expectation(*(getattr(self, key) for key in Expectation.__struct_fields__))


class Reply(msgspec.Struct, omit_defaults=True):
    ok: bool
    arrays: tuple[str, ...] = ()  # those now connected that it concerns
    error: str = ""


def checked[Kind: Expectation](kind: type[Kind], settings: object) -> Kind:
    try:
        return msgspec.convert(settings, kind)
    except msgspec.ValidationError as error:
        raise InputError(f"{error}{'' if '; ' in str(error) else '; correct it'}") from None
