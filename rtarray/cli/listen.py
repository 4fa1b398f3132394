"""Subscribers: one that prints, and one that draws."""

import os
import select
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain
from typing import Annotated

from typer import Argument, Option

from rtarray.cli import options
from rtarray.cli.display import Display, print_json
from rtarray.daemon.process import start_logging, stop_on_signals
from rtarray.daemon.subscriber import subscribe
from rtarray.errors import InputError, report
from rtarray.events import Audio, Event, Talkers

Endpoint = Annotated[str | None, Argument(help="Default: your daemon's, and the system's.")]
REDRAW_S = 0.1
ANSWER_S = 2.0
MOST_UNHEARD = 10  # reports of talkers with no audio in between


def listen(
    endpoint: Endpoint = None,
    keys: options.Keys = None,
    json: options.Json = False,
    save_audio: options.SaveAudio = None,
    pcm: Annotated[
        bool, Option("--pcm", help="Write whoever is speaking instead, as raw 16 kHz 16-bit mono.")
    ] = False,
    array: Annotated[str | None, Option(metavar="NAME", help="Only this one.")] = None,
) -> None:
    """Print a running daemon's events. For audio, it must have been run with --audio."""
    if pcm and (json or sys.stdout.isatty()):
        raise InputError("--pcm writes raw audio; pipe it to a program, and leave out --json")
    stop_on_signals()
    start_logging()
    show: Callable[[Event], None] = (
        print_json if json else Display(shows_status=True, names_array=True)
    )
    show = _pcm_writer() if pcm else show
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        subscriber = stack.enter_context(
            subscribe(endpoint, keys=keys, audio=pcm or bool(save_audio))
        )
        if save_audio:
            from rtarray.audio.talker_files import TalkerFiles

            files = stack.enter_context(closing(TalkerFiles(save_audio)))
        first = subscriber.receive(ANSWER_S)
        if not first and not any(feed.link.trouble for feed in subscriber.feeds):
            where = " or ".join(feed.link.endpoint for feed in subscriber.feeds)
            report(f"no daemon answers at {where}; waiting for one, such as `rtarray run`")
        for event in chain([first] if first else [], subscriber):
            if array and event.array not in ("", array):
                continue
            if pcm or not isinstance(event, Audio):
                show(event)
            if save_audio and isinstance(event, Audio):
                files.write(event)


def _pcm_writer() -> Callable[[Event], None]:
    from rtarray.audio.speaker import ActiveSpeaker

    speaker, arrays, unheard = ActiveSpeaker(), set[str](), 0

    def write(event: Event) -> None:
        nonlocal unheard
        if isinstance(event, Talkers):
            arrays.add(event.array)
            unheard += bool(event.talkers)
        unheard *= not isinstance(event, Audio)
        if len(arrays) > 1:
            raise InputError("that daemon has several arrays; choose one with --array")
        if unheard > MOST_UNHEARD:
            raise InputError("that daemon offers no audio; run it with --audio")
        sys.stdout.buffer.write(speaker.push(event))
        sys.stdout.buffer.flush()

    return write


def monitor(endpoint: Endpoint = None, keys: options.Keys = None) -> None:
    """Watch a running daemon: talkers, microphones, digits and load. Q ends it."""
    from rich.live import Live

    from rtarray.cli.monitor import Monitor

    if not sys.stdout.isatty():
        raise InputError("monitor draws on a terminal; use `rtarray listen` in a pipe or a file")
    stop_on_signals()
    screen = Monitor()
    with (
        suppress(KeyboardInterrupt),
        subscribe(endpoint, keys=keys) as subscriber,
        Live(screen, screen=True, auto_refresh=False) as live,
        _keyboard() as typed,
    ):
        while b"q" not in typed().lower():
            due = time.monotonic() + REDRAW_S
            while (left_s := due - time.monotonic()) > 0 and (event := subscriber.receive(left_s)):
                screen.take(event)
            screen.trouble = "; ".join(filter(None, (f.link.trouble for f in subscriber.feeds)))
            live.refresh()


@contextmanager
def _keyboard() -> Iterator[Callable[[], bytes]]:
    """Gives what has been typed, with no need of Enter."""
    if not os.isatty(0):
        yield bytes
        return
    before = tty.setcbreak(0)
    try:
        yield lambda: os.read(0, 1024) if select.select([0], [], [], 0)[0] else b""
    finally:
        termios.tcsetattr(0, termios.TCSAFLUSH, before)
