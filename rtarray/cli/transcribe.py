"""Digits from files."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from rtarray.cli import options
from rtarray.cli.display import Display, print_json
from rtarray.errors import printable
from rtarray.events import Status


def transcribe(
    files: Annotated[list[Path], Argument(help="Recordings with the array's channels.")],
    array: options.Array,
    method: options.Method = options.MethodName.auto,
    model: options.ModelFile = None,
    sector: options.Sector = None,
    ignore: options.Ignore = None,
    length: options.Length = None,
    json: options.Json = False,
) -> None:
    """Print the digits in recordings, as the daemon would publish them."""
    from rtarray.audio.files import open_recording

    profile = options.profile_with(array, sector, ignore, length)
    for path in filter(Path.is_file, files):  # a pipe can be read only once
        with open_recording(path, profile):
            pass
    from rtarray import pipeline
    from rtarray.methods import load_recogniser

    recogniser, show = load_recogniser(method.value, model), print_json if json else Display()
    for number, path in enumerate(files, 1):
        name = printable(str(path))
        if len(files) > 1 and json:
            show(Status(array=profile.name, stream=str(number), state="listening", detail=name))
        elif len(files) > 1:
            print(name)
        for event in pipeline.transcribe(path, profile, recogniser, str(number)):
            show(event)
