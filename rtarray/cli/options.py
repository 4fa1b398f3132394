"""Options that several commands share."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from rtarray.errors import InputError
from rtarray.methods import METHODS
from rtarray.profile import (
    MAX_LENGTH,
    MAX_PAUSE_S,
    MIN_PAUSE_S,
    Names,
    Profile,
    listening_with,
    load_profile,
)

MethodName = StrEnum("MethodName", METHODS)  # type: ignore[misc]
DEFAULT_METHOD = MethodName(METHODS[0])

_ARRAY = "A profile's name (see `rtarray devices`) or path."
Array = Annotated[str, Option(help=_ARRAY)]
PluggedArray = Annotated[str | None, Option(help=f"{_ARRAY} Default: the known array plugged in.")]
Device = Annotated[
    str | None, Option(help="A sound card (see `rtarray devices`). Default: the profile's.")
]
Replay = Annotated[Path | None, Option(help="Play this recording instead of a device.")]
Raw = Annotated[
    tuple[str, int] | None,
    Option(metavar="FORMAT RATE", help="The audio has no header, as from `arecord -t raw`."),
]
Method = Annotated[MethodName, Option(help="How talkers are separated and scored.")]
ModelFile = Annotated[Path | None, Option(help="A model from `rtarray train`, for that method.")]
Json = Annotated[bool, Option("--json", help="Print every event as JSON, one a line.")]
Keys = Annotated[Path | None, Option(help="A folder from `rtarray keys`, for tcp:// endpoints.")]
SaveAudio = Annotated[
    Path | None, Option(metavar="FOLDER", help="Write each talker's cleaned audio there.")
]
Sector = Annotated[
    tuple[float, float] | None,
    Option(metavar="FROM TO", help="Listen only anticlockwise between these azimuths."),
]
Ignore = Annotated[
    list[float] | None, Option(metavar="DEG", help="Ignore this azimuth. May be repeated.")
]
Length = Annotated[
    str | None, Option(metavar="N[-M]", help=f"Digits in a number, up to {MAX_LENGTH}: 4, or 4-6.")
]
Pause = Annotated[
    float | None,
    Option(
        min=MIN_PAUSE_S,
        max=MAX_PAUSE_S,
        help="Seconds of silence that end an utterance which could go on. Default: 0.9.",
    ),
]
Phrase = Annotated[
    list[str] | None,
    Option(metavar="TEXT", help='What may be said, such as "floor {number}". May be repeated.'),
]
Position = Annotated[
    tuple[float, float, float] | None,
    Option(metavar="X Y Z", help="Listen only to this point, in the profile's metres."),
]


def lengths_of(text: str) -> int | tuple[int, int]:
    match = re.fullmatch(r" *([0-9]{1,2})(?: *- *([0-9]{1,2}))? *", text)
    lengths = tuple(int(n) for n in match.groups() if n) if match else (0,)
    if not all(1 <= length <= MAX_LENGTH for length in lengths):
        raise InputError(f"--length is {text!r}; give 1 to {MAX_LENGTH} digits, as 4 or 4-6")
    return (lengths[0], lengths[1]) if len(lengths) > 1 else lengths[0]


def profile_with(
    array: str,
    sector: Sector,
    ignore: Ignore,
    length: Length,
    position: Position,
    pause: Pause = None,
    phrase: Phrase = None,
) -> Profile:
    return listening_with(
        load_profile(array),
        sector_deg=sector,
        ignore_deg=ignore,
        length=None if length is None else lengths_of(length),
        position_m=position,
        pause_s=pause,
        phrases=phrase,
    )


def array_and_device(
    array: PluggedArray, device: Device, replay: Replay
) -> tuple[str, Names | None]:
    """What the user left out: the one known array that is plugged in, or the profile's device."""
    if replay:
        if device:
            raise InputError("--replay takes the place of a device; leave out --device")
        if not array:
            raise InputError("a recording does not say what array made it; give --array")
        return array, None
    if array:
        if not (names := device or load_profile(array).device):
            raise InputError("there is nothing to listen to; give --device NAME or --replay FILE")
        return array, names
    from rtarray.audio.cards import cards_called, known_arrays, list_cards

    cards = list_cards()
    found = [pair for pair in known_arrays(cards) if pair[0] in cards_called(device or "", cards)]
    if len(found) != 1:
        cause = f"{len(found)} known arrays are" if found else "no known array is"
        raise InputError(f"{cause} plugged in; give --array and --device (see `rtarray devices`)")
    card, profile = found[0]
    # The profile's name for it still holds if it returns with another number.
    return profile.name, device or profile.device or card.name


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Around the work of a command that needs one of the package's extras, and writes files."""
    try:
        yield
    except ModuleNotFoundError as error:
        extra = "network" if error.name in ("torch", "safetensors") else extra
        raise InputError(
            f"{error.name} is not installed; in rtarray's folder, run: pip install '.[{extra}]'"
        ) from None
    except OSError as error:
        raise InputError(f"cannot use {error.filename}: {error.strerror}; check the path") from None
