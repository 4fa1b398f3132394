"""The pipeline as other programs call it: by the names and paths that the command line takes."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path

from rtarray.events import Event
from rtarray.methods import pipeline
from rtarray.methods.loading import load_recogniser
from rtarray.profile import load_profile

Name = str | PathLike[str]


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
    ) -> None:
        recogniser = load_recogniser(method, Path(model) if model else None)
        super().__init__(load_profile(array), rate_hz, recogniser, audio=audio)


def transcribe(
    path: Name, array: Name, *, method: str = "auto", model: Name | None = None, audio: bool = False
) -> Iterator[Event]:
    """The events of a recording, or of a folder of mono files, as they come."""
    recogniser = load_recogniser(method, Path(model) if model else None)
    return pipeline.transcribe(Path(path), load_profile(array), recogniser, audio=audio)
