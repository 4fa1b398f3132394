"""An array's profile: which channels are microphones, and where they are."""

import json
import tomllib
import unicodedata
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from rtarray.errors import InputError
from rtarray.text import read_text

MIN_MICS, MAX_MICS, MAX_CHANNELS = 2, 16, 64
MIN_RATE_HZ, MAX_RATE_HZ = 8_000, 96_000
MIN_SPACING_M, MAX_APERTURE_M = 0.002, 4.0
MIN_RANGE_M, MAX_RANGE_M = 0.1, 20.0
MAX_DELAY_MS, MAX_LOOPBACKS = 500, 2
MAX_LENGTH = 64
MIN_PAUSE_S, MAX_PAUSE_S = 0.3, 5.0
MAX_PHRASES, MAX_PHRASE_CHARACTERS = 10_000, 1000
MAX_PROFILE_MIB = 1

Channel = Annotated[int, Meta(ge=0, lt=MAX_CHANNELS)]
Length = Annotated[int, Meta(ge=1, le=MAX_LENGTH)]
# The fewest and the most. msgspec 0.23 crashes on a union of a bounded int and a tuple of two.
Lengths = Annotated[tuple[Length, ...], Meta(min_length=2, max_length=2)]
Phrase = Annotated[str, Meta(max_length=MAX_PHRASE_CHARACTERS)]
Names = str | tuple[str, ...]
Degrees = Annotated[float, Meta(ge=-360, le=360)]


class Mic(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    channel: Channel
    position_m: tuple[float, float, float]
    inverted: bool = False  # wired the other way round
    delay_ms: Annotated[float, Meta(ge=0, le=MAX_DELAY_MS)] = (
        0.0  # by which the card is late with it
    )


class Band(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A sub-array and the frequencies that it serves."""

    low_hz: Annotated[float, Meta(ge=0)]
    high_hz: Annotated[float, Meta(gt=0, le=MAX_RATE_HZ / 2)]
    channels: Annotated[tuple[Channel, ...], Meta(min_length=1)]


class Listening(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What the user knows about the talkers."""

    sector_deg: tuple[Degrees, Degrees] | None = None  # anticlockwise from first to second
    ignore_deg: Annotated[tuple[Degrees, ...], Meta(max_length=32)] = ()
    length: Length | Lengths | None = None  # digits in a number
    pause_s: Annotated[float, Meta(ge=MIN_PAUSE_S, le=MAX_PAUSE_S)] | None = None
    phrases: Annotated[tuple[Phrase, ...], Meta(max_length=MAX_PHRASES)] = ()
    position_m: tuple[float, float, float] | None = None  # the only place that is listened to

    def __post_init__(self) -> None:
        if self.position_m and (self.sector_deg or self.ignore_deg):
            raise ValueError(
                "a fixed position leaves no use for a sector or directions to ignore; "
                "give one or the other"
            )
        if isinstance(self.length, tuple) and self.length[0] > self.length[1]:
            raise ValueError("the fewest digits are more than the most; swap them")

    def is_in_sector(self, azimuth_deg: float) -> bool:
        first_deg, last_deg = self.sector_deg or (0, 0)
        return (azimuth_deg - first_deg) % 360 <= ((last_deg - first_deg) % 360 or 360)


class Profile(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(min_length=1, max_length=100)]
    channels: Annotated[int, Meta(ge=MIN_MICS, le=MAX_CHANNELS)]
    mics: tuple[Mic, ...]
    bands: tuple[Band, ...] = ()
    # The channels that carry what the device itself plays.
    loopback: Annotated[tuple[Channel, ...], Meta(max_length=MAX_LOOPBACKS)] = ()
    device: Names | None = None  # of the sound card; of several, any one
    rate_hz: Annotated[int, Meta(ge=MIN_RATE_HZ, le=MAX_RATE_HZ)] | None = None
    azimuth_offset_deg: Degrees = 0.0
    listening: Listening = Listening()
    requires: Annotated[str, Meta(max_length=200)] = ""  # a firmware or a driver

    def __post_init__(self) -> None:
        used = self.mic_channels
        if any(unicodedata.category(character) in ("Cc", "Cs") for character in self.name):
            raise ValueError("the name has a control character or a stray byte; use plain text")
        check_count(len(used))
        if len(set(used)) < len(used):
            raise ValueError("two microphones have the same channel; give each its own")
        if len({*used, *self.loopback}) < len(used) + len(self.loopback):
            raise ValueError("a loopback channel is a microphone's, or is given twice; remove it")
        for what, channels in (("a microphone", used), ("the loopback", self.loopback)):
            if max(channels, default=0) >= self.channels:
                raise ValueError(
                    f"{what} is on channel {max(channels)}, but channels = {self.channels}; "
                    "channels count from 0"
                )
        for band in self.bands:
            if band.low_hz >= band.high_hz:
                raise ValueError("a band's low_hz is not below its high_hz; swap them")
            if not set(band.channels) <= set(used):
                raise ValueError("a band has a channel that is not in [[mics]]; remove it")
        _check_geometry(self.positions_m)
        if point_m := self.listening.position_m:
            ranges_m = np.linalg.norm(self.positions_m - point_m, axis=1)
            if not MIN_RANGE_M <= ranges_m.min() <= MAX_RANGE_M:
                raise ValueError(
                    f"the talker's position is {ranges_m.min():g} m from the nearest microphone; "
                    f"give one from {MIN_RANGE_M:g} to {MAX_RANGE_M:g} m away, in metres"
                )

    @property
    def mic_channels(self) -> list[int]:
        return [mic.channel for mic in self.mics]

    @property
    def signs(self) -> np.ndarray:
        return np.array([-1 if mic.inverted else 1 for mic in self.mics], np.float32)

    def lags(self, rate_hz: int) -> list[int]:
        """The samples by which each microphone must be held back, to keep step with the latest."""
        delays = [round(mic.delay_ms * rate_hz / 1000) for mic in self.mics]
        return [max(delays) - delay for delay in delays]

    @property
    def positions_m(self) -> np.ndarray:
        """(mics, 3)"""
        return np.array([mic.position_m for mic in self.mics], float)


def check_count(mics: int) -> None:
    if not MIN_MICS <= mics <= MAX_MICS:
        raise ValueError(f"found {mics} microphones; give {MIN_MICS} to {MAX_MICS}")


def _check_geometry(positions_m: np.ndarray) -> None:
    if not (np.abs(positions_m) < 1e9).all():
        raise ValueError("a position_m is not a finite number; give x, y and z in metres")
    offsets = positions_m[:, None] - positions_m
    spacings = np.linalg.norm(offsets, axis=2)[np.triu_indices(len(positions_m), 1)]
    if spacings.max() > MAX_APERTURE_M:
        raise ValueError(
            f"the array is {spacings.max():g} m across, and the limit is {MAX_APERTURE_M:g} m; "
            "position_m is in metres, so divide millimetres by 1000 and centimetres by 100"
        )
    if spacings.min() < MIN_SPACING_M:
        raise ValueError(
            f"two microphones are only {1000 * spacings.min():.2g} mm apart; "
            "give each its own position_m, in metres"
        )
    if np.abs(offsets[..., :2]).max() < MIN_SPACING_M:
        raise ValueError("a vertical line has no azimuth; describe it as lying along x")


def check_rate(rate_hz: float, source: str) -> None:
    if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ:
        raise InputError(
            f"{source} is sampled at {rate_hz:g} Hz; use {MIN_RATE_HZ} to {MAX_RATE_HZ} Hz"
        )


def shipped_profiles() -> dict[str, Path]:
    folder = Path(str(files("rtarray") / "devices"))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def load_profile(array: str | PathLike[str]) -> Profile:
    """Read the shipped profile of that name, or else the file at that path."""
    shipped = shipped_profiles()
    path = shipped.get(array, Path(array)) if isinstance(array, str) else Path(array)
    if not path.exists():
        raise InputError(
            f"there is no profile {path}; give a TOML file or one of {', '.join(shipped)}"
        )
    try:
        keys = tomllib.loads(read_text(path, MAX_PROFILE_MIB))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}; correct that line") from None
    except RecursionError, ValueError:
        raise InputError(
            f"{path} has a number, key or nesting far too long for a profile; correct it"
        ) from None
    return checked(keys, str(path))


def checked(keys: object, source: str) -> Profile:
    try:
        return msgspec.convert(keys, Profile)
    except msgspec.ValidationError as error:
        cure = "" if isinstance(error.__cause__, ValueError) else f"; the keys are {_KEYS}"
        raise InputError(f"{source}: {error!s:.400}{cure}") from None


def listening_with(profile: Profile, **given: object) -> Profile:
    """Each setting that is not None replaces the profile's."""
    settings = msgspec.structs.asdict(profile.listening)
    settings |= {key: value for key, value in given.items() if value is not None}
    try:
        return msgspec.structs.replace(profile, listening=msgspec.convert(settings, Listening))
    except ValueError as error:
        raise InputError(
            f"{error}{'' if '; ' in str(error) else '; correct that setting'}"
        ) from None


def as_toml(profile: Profile) -> str:
    """Only the keys that differ from their defaults."""

    def rows(table: dict[str, Any]) -> str:
        # These values are the same in JSON as in TOML.
        return "".join(f"{k} = {json.dumps(v, ensure_ascii=False)}\n" for k, v in table.items())

    keys = msgspec.to_builtins(profile)
    tables = [(f"[[{name}]]", table) for name in ("mics", "bands") for table in keys.pop(name, ())]
    if listening := keys.pop("listening", None):
        tables.append(("[listening]", listening))
    return rows(keys) + "".join(f"\n{name}\n{rows(table)}" for name, table in tables)


_KEYS = "; ".join(
    table + ", ".join(kind.__struct_fields__)
    for table, kind in [
        ("", Profile),
        ("in [[mics]], ", Mic),
        ("in [[bands]], ", Band),
        ("in [listening], ", Listening),
    ]
)
