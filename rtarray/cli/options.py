"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import msgspec
from typer import Option

from rtarray.errors import InputError
from rtarray.profile import MAX_LENGTH, Listening, Profile, load_profile


class MethodName(StrEnum):
    auto = "auto"
    evidence = "evidence"


Array = Annotated[str, Option(help="A profile's name (see `rtarray devices`) or path.")]
Method = Annotated[MethodName, Option(help="How talkers are separated and scored.")]
ModelFile = Annotated[Path | None, Option(help="A model from `rtarray train`, for that method.")]
Json = Annotated[bool, Option("--json", help="Print every event as JSON, one a line.")]
Sector = Annotated[
    tuple[float, float] | None,
    Option(metavar="FROM TO", help="Listen only anticlockwise between these azimuths."),
]
Ignore = Annotated[
    list[float] | None, Option(metavar="DEG", help="Ignore this azimuth. May be repeated.")
]
Length = Annotated[int | None, Option(min=1, max=MAX_LENGTH, help="Digits in every string.")]


def profile_with(array: str, sector: Sector, ignore: Ignore, length: Length) -> Profile:
    """An option replaces the same setting in the profile."""
    profile = load_profile(array)
    given = {"sector_deg": sector, "ignore_deg": ignore, "length": length}
    settings = msgspec.structs.asdict(profile.listening) | {k: v for k, v in given.items() if v}
    try:
        return msgspec.structs.replace(profile, listening=msgspec.convert(settings, Listening))
    except msgspec.ValidationError as error:
        raise InputError(f"{error}; give up to 32 azimuths, from -360 to 360 degrees") from None
