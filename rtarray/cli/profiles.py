"""The `profile` commands: make one, or draw one."""

from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from rtarray.cli import options
from rtarray.errors import InputError
from rtarray.profile import MAX_CHANNELS, MAX_MICS, Profile, as_toml, load_profile
from rtarray.setup import layouts

Count = Annotated[int, Argument(min=1, max=MAX_MICS)]
Metres = Annotated[float, Argument(min=0, help="In metres.")]
Name = Annotated[str, Option(help="That its events will carry.")]
Save = Annotated[Path | None, Option(help="A new file. Default: print it.")]
First = Annotated[int, Option(min=0, max=MAX_CHANNELS, help="The first microphone's channel.")]
Channels = Annotated[
    int | None, Option(min=2, help="That the card delivers. Default: up to the last microphone's.")
]


def write_profile(profile: Profile, path: Path | None) -> None:
    if not path:
        print(as_toml(profile), end="")
        return
    try:
        with open(path, "x", encoding="utf-8") as file:
            file.write(as_toml(profile))
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; give another name") from None


def _write_shape(
    positions_m: np.ndarray, name: str, first: int, channels: Channels, save: Save
) -> None:
    numbers = range(first, first + len(positions_m))
    write_profile(layouts.profile_from(name, positions_m, numbers, channels), save)


def line(
    mics: Count,
    spacing: Metres,
    name: Name = "my-array",
    first_channel: First = 0,
    channels: Channels = None,
    save: Save = None,
) -> None:
    """Microphones evenly along x, from -x to +x."""
    _write_shape(layouts.line(mics, spacing), name, first_channel, channels, save)


def ring(
    mics: Count,
    radius: Metres,
    clockwise: Annotated[bool, Option("--clockwise", help="As seen from above.")] = False,
    centre: Annotated[bool, Option("--centre", help="One more, first, in the middle.")] = False,
    name: Name = "my-array",
    first_channel: First = 0,
    channels: Channels = None,
    save: Save = None,
) -> None:
    """Microphones evenly around a circle, anticlockwise from +x."""
    positions_m = np.pad(layouts.ring(mics, radius, clockwise), ((int(centre), 0), (0, 0)))
    _write_shape(positions_m, name, first_channel, channels, save)


def grid(
    columns: Count,
    rows: Count,
    spacing: Metres,
    name: Name = "my-array",
    first_channel: First = 0,
    channels: Channels = None,
    save: Save = None,
) -> None:
    """Microphones row by row, from the corner at -x, -y."""
    _write_shape(layouts.grid(columns, rows, spacing), name, first_channel, channels, save)


def import_(
    file: Annotated[Path, Argument(help="ODAS's .cfg, or Acoular's .xml.")],
    name: Annotated[str | None, Option(help="Default: the file's.")] = None,
    save: Save = None,
) -> None:
    """Convert another program's description of an array."""
    write_profile(layouts.imported(file, name or file.stem), save)


def draw(
    array: Annotated[str, Argument(help="A profile's name or path.")],
    picture: Annotated[Path, Argument(help="The .png, .svg or .pdf file to draw.")],
    azimuth: Annotated[
        float | None, Option(min=-360, max=360, metavar="DEG", help="Of the beam.")
    ] = None,
) -> None:
    """Draw an array from above, and its beam patterns."""
    with options.needing("pictures"):
        from rtarray.setup.pictures.array import draw_array
        from rtarray.setup.pictures.canvas import drawing

        with drawing(picture) as figure:
            draw_array(figure, load_profile(array), azimuth)
