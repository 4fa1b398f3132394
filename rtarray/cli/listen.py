"""Subscribers: one that prints, and one that draws."""

import sys
import time
from contextlib import ExitStack, closing, suppress
from typing import Annotated

from typer import Argument

from rtarray.cli import options
from rtarray.cli.display import Display, print_json
from rtarray.daemon.process import stop_on_signals
from rtarray.daemon.subscriber import subscribe
from rtarray.errors import InputError
from rtarray.events import Audio

Endpoint = Annotated[str | None, Argument(help="Default: your daemon's, and the system's.")]
REDRAW_S = 0.1


def listen(
    endpoint: Endpoint = None,
    keys: options.Keys = None,
    json: options.Json = False,
    save_audio: options.SaveAudio = None,
) -> None:
    """Print a running daemon's events. To save audio, it must have been run with --audio."""
    stop_on_signals()
    show = print_json if json else Display(shows_status=True, names_array=True)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        subscriber = stack.enter_context(subscribe(endpoint, keys=keys, audio=bool(save_audio)))
        if save_audio:
            from rtarray.audio.talker_files import TalkerFiles

            files = stack.enter_context(closing(TalkerFiles(save_audio)))
        for event in subscriber:
            if not isinstance(event, Audio):
                show(event)
            elif save_audio:
                files.write(event)


def monitor(endpoint: Endpoint = None, keys: options.Keys = None) -> None:
    """Watch a running daemon: talkers, microphones, digits and load. Ctrl-C ends it."""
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
    ):
        while True:
            due = time.monotonic() + REDRAW_S
            while (left_s := due - time.monotonic()) > 0 and (event := subscriber.receive(left_s)):
                screen.take(event)
            live.refresh()
