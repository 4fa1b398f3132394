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

from typer import Argument

from rtarray.cli import options
from rtarray.cli.display import Display, print_json
from rtarray.daemon.process import start_logging, stop_on_signals
from rtarray.daemon.subscriber import subscribe
from rtarray.errors import InputError, report
from rtarray.events import Audio

Endpoint = Annotated[str | None, Argument(help="Default: your daemon's, and the system's.")]
REDRAW_S = 0.1
ANSWER_S = 2.0


def listen(
    endpoint: Endpoint = None,
    keys: options.Keys = None,
    json: options.Json = False,
    save_audio: options.SaveAudio = None,
) -> None:
    """Print a running daemon's events. To save audio, it must have been run with --audio."""
    stop_on_signals()
    start_logging()
    show = print_json if json else Display(shows_status=True, names_array=True)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        subscriber = stack.enter_context(subscribe(endpoint, keys=keys, audio=bool(save_audio)))
        if save_audio:
            from rtarray.audio.talker_files import TalkerFiles

            files = stack.enter_context(closing(TalkerFiles(save_audio)))
        first = subscriber.receive(ANSWER_S)
        if not first and not any(feed.link.trouble for feed in subscriber.feeds):
            where = " or ".join(feed.link.endpoint for feed in subscriber.feeds)
            report(f"no daemon answers at {where}; waiting for one, such as `rtarray run`")
        for event in chain([first] if first else [], subscriber):
            if not isinstance(event, Audio):
                show(event)
            elif save_audio:
                files.write(event)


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
