"""The pipeline as other programs call it: by the names and paths that the command line takes."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import TypedDict, Unpack

from rtarray.decoding.recogniser import Recogniser
from rtarray.events import Event
from rtarray.methods import method_named, pipeline
from rtarray.methods.loading import load_recogniser
from rtarray.profile import Profile, listening_with, load_profile

type Name = str | PathLike[str]


class Settings(TypedDict, total=False):
    """Each replaces the same setting in the profile's [listening]."""

    length: int | tuple[int, int]
    pause_s: float
    phrases: Sequence[str]


def _prepared(
    array: Name, method: str, model: Name | None, settings: Settings
) -> tuple[Profile, Recogniser]:
    profile = listening_with(load_profile(array), **settings)
    method_named(method).check(profile.listening)
    return profile, load_recogniser(method, Path(model) if model else None)


class Transcriber(pipeline.Pipeline):
    """`push` samples and get events; `finish` at the end. Use each one in one thread."""

    def __init__(
        self,
        array: Name,
        rate_hz: int = 16_000,
        *,
        method: str = "auto",
        model: Name | None = None,
        audio: bool = False,
        **settings: Unpack[Settings],
    ) -> None:
        profile, recogniser = _prepared(array, method, model, settings)
        super().__init__(profile, rate_hz, recogniser, audio=audio)


def transcribe(
    path: Name,
    array: Name,
    *,
    method: str = "auto",
    model: Name | None = None,
    audio: bool = False,
    **settings: Unpack[Settings],
) -> Iterator[Event]:
    """The events of a recording, or of a folder of mono files, as they come."""
    return pipeline.transcribe(Path(path), *_prepared(array, method, model, settings), audio=audio)
