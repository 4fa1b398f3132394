"""New profiles: from a regular shape, or from another program's description of the array."""

import io
import re
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import libconf
import numpy as np

from rtarray.errors import InputError
from rtarray.profile import MAX_PROFILE_MIB, Profile, check_count, checked
from rtarray.text import read_text


def line(mics: int, spacing_m: float) -> np.ndarray:
    return grid(mics, 1, spacing_m)


def grid(columns: int, rows: int, spacing_m: float) -> np.ndarray:
    """Row by row, from the corner at -x, -y."""
    y, x = np.divmod(np.arange(columns * rows), columns)
    return np.column_stack([x - x.mean(), y - y.mean(), 0 * x]) * spacing_m


def ring(mics: int, radius_m: float, is_clockwise: bool = False) -> np.ndarray:
    """From +x."""
    turns = (-2 if is_clockwise else 2) * np.pi * np.arange(mics) / mics
    return np.column_stack([np.cos(turns), np.sin(turns), 0 * turns]) * radius_m


def profile_from(
    name: str, positions_m: np.ndarray, numbers: Sequence[int], channels: int | None, **keys: object
) -> Profile:
    """`numbers` are the microphones' channels."""
    try:
        check_count(len(positions_m))
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None
    mics = [
        {"channel": number, "position_m": position_m}
        for number, position_m in zip(numbers, (positions_m.round(6) + 0.0).tolist(), strict=True)
    ]
    channels = channels or max(numbers, default=1) + 1
    return checked({"name": name, "channels": channels, "mics": mics, **keys}, name)


def imported(path: Path, name: str) -> Profile:
    text = read_text(path, MAX_PROFILE_MIB).lstrip()
    is_xml = text.startswith("<")
    try:
        return _from_acoular(text, name) if is_xml else _from_odas(text, name)
    except (ElementTree.ParseError, libconf.ConfigParseError, RecursionError) as error:
        cause = str(error)
    except KeyError as error:
        cause = f"it lacks {error}"
    except (ValueError, TypeError) as error:
        cause = str(error)
    kind = "Acoular XML" if is_xml else "an ODAS configuration"
    raise InputError(f"cannot read {path} as {kind}: {cause}; correct it, or give another file")


def _from_acoular(text: str, name: str) -> Profile:
    points = ElementTree.fromstring(text).iter("pos")
    positions_m = np.array([[float(point.attrib[axis]) for axis in "xyz"] for point in points])
    return profile_from(name, positions_m, range(len(positions_m)), None)


def _from_odas(text: str, name: str) -> Profile:
    if re.search(r"^\s*@include", text, re.MULTILINE):
        raise ValueError("it includes another file, whose text must be pasted in")
    config = libconf.load(io.StringIO(text))
    positions_m = np.array([mic["mu"] for mic in config["general"]["mics"]], float)
    numbers = [number - 1 for number in config["mapping"]["map"]]  # ODAS counts from 1
    if positions_m.shape != (len(numbers), 3):
        raise ValueError("general.mics does not give x, y and z for each entry of mapping.map")
    raw = config["raw"]
    return profile_from(name, positions_m, numbers, raw["nChannels"], rate_hz=raw["fS"])
