"""Digits from files."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument

from rtarray.cli import options
from rtarray.cli.display import Display, print_json
from rtarray.errors import printable, report
from rtarray.events import Audio, Event, Final, Rejected, Status


def transcribe(
    files: Annotated[
        list[Path],
        Argument(help="Recordings; or a mono file for each microphone; or - for standard input."),
    ],
    array: options.Array,
    raw: options.Raw = None,
    method: options.Method = options.DEFAULT_METHOD,
    model: options.ModelFile = None,
    sector: options.Sector = None,
    ignore: options.Ignore = None,
    length: options.Length = None,
    position: options.Position = None,
    pause: options.Pause = None,
    phrase: options.Phrase = None,
    json: options.Json = False,
    save_audio: options.SaveAudio = None,
) -> None:
    """Print the digits in recordings, as the daemon would publish them."""
    from rtarray.audio.files import Raw, Source, is_pipe, name_of, open_recording, sources_in, widen
    from rtarray.audio.talker_files import TalkerFiles

    widen(files)
    profile = options.profile_with(array, sector, ignore, length, position, pause, phrase)
    sources: list[Source] = [Raw(f, *raw) for f in files] if raw else sources_in(files, profile)
    for source in sources:
        if not is_pipe(source):  # which can be read only once
            with open_recording(source, profile):
                pass
    from rtarray.cli import batch
    from rtarray.daemon.warmup import warm_decoder, warm_frontend
    from rtarray.methods import method_named, pipeline
    from rtarray.methods.loading import load_recogniser

    method_named(method.value).check(profile.listening)
    recogniser, is_many = load_recogniser(method.value, model), len(sources) > 1
    warm_frontend(method.value)
    warm_decoder(recogniser)

    def job(index: int) -> Iterator[Event]:
        stream, name = str(index + 1), printable(name_of(sources[index]))
        if is_many and json:
            yield Status(array=profile.name, stream=stream, state="listening", detail=name)
        with ExitStack() as stack:
            saved = stack.enter_context(closing(TalkerFiles(save_audio))) if save_audio else None
            for event in pipeline.transcribe(
                sources[index], profile, recogniser, stream, bool(saved)
            ):
                if isinstance(event, Status) and event.detail:
                    report(f"{name}: from {event.emitted_s:.1f} s, {event.detail}")
                if saved and isinstance(event, Audio):
                    saved.write(event)
                elif json or not is_many or isinstance(event, Final | Rejected):
                    yield event

    show = print_json if json else Display(shows_partials=not is_many)
    with ExitStack() as stack:
        jobs = stack.enter_context(closing(batch.in_order(job, len(sources))))
        for index, (source, events) in enumerate(zip(sources, jobs, strict=True)):
            if is_many and index == 0:  # after the workers have forked
                advance = _progress(stack, len(sources))
            if is_many and not json:
                print(printable(name_of(source)))
            for event in events:
                show(event)
            if is_many:
                advance()


def _progress(stack: ExitStack, files: int) -> Callable[[], None]:
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
        disable=not sys.stderr.isatty(),
    )
    return partial(bar.advance, stack.enter_context(bar).add_task("Transcribing", total=files))
