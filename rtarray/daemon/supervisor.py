"""Both halves of the daemon as child processes."""

import logging
import multiprocessing
import signal
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from multiprocessing.process import BaseProcess

import zmq

from rtarray.daemon.process import run_half, stop_on_signals
from rtarray.daemon.settings import CaptureSettings, DecodeSettings
from rtarray.daemon.subscriber import Subscriber
from rtarray.daemon.transport import bound
from rtarray.errors import BAD_INPUT, report
from rtarray.events import Event, Status

STOP_S = 1.2  # before a child that will not end is killed
RESTART_S = 1.0  # at least, between starts of one child

Settings = CaptureSettings | DecodeSettings


class _Child:
    def __init__(self, name: str, settings: Settings, log_level: int) -> None:
        self.name, self._arguments = name, (settings, log_level)
        self.process: BaseProcess | None = None
        self._started_at = -RESTART_S

    def start(self) -> None:
        time.sleep(max(0, self._started_at + RESTART_S - time.monotonic()))
        self.process = multiprocessing.get_context("spawn").Process(
            target=run_half, args=self._arguments
        )
        # The child inherits this, so that Ctrl-C cannot make it print a traceback as it starts.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            self.process.start()
        finally:
            signal.signal(signal.SIGINT, handler)
        self._started_at = time.monotonic()


def supervise(
    capture: CaptureSettings,
    decode: DecodeSettings,
    show: Callable[[Event], None],
    log_level: int = logging.INFO,
) -> int:
    """Until a replay ends or a signal comes. Returns the exit status."""
    stop_on_signals()
    with tempfile.TemporaryDirectory(prefix="rtarray-") as folder:
        frames, copies = f"ipc://{folder}/frames", f"ipc://{folder}/events"
        children = [
            _Child("decoder", replace(decode, frames=frames, supervisor=copies), log_level),
            _Child("capture", replace(capture, frames=frames), log_level),
        ]
        try:
            with bound(zmq.PULL, copies, {zmq.LINGER: 0}) as socket:
                return _watch(children, Subscriber(socket), show, capture.replay is not None)
        except KeyboardInterrupt:
            return 0
        finally:
            _stop([child.process for child in children if child.process])


def _watch(
    children: list[_Child], subscriber: Subscriber, show: Callable[[Event], None], is_replay: bool
) -> int:
    decoder, capture = children
    decoder.start()
    capture.start()
    while True:
        event = subscriber.receive(0.1)
        if event:
            show(event)
        if isinstance(event, Status) and event.state == "ended":
            return 0
        for child in children:
            code = child.process.exitcode if child.process else None
            if code == BAD_INPUT:
                return BAD_INPUT
            if code is None or (code == 0 and is_replay and child is capture):
                continue
            report(f"the {child.name} process ended with status {code}")
            if is_replay:
                return 1  # going on would lose part of the file
            child.start()


def _stop(processes: list[BaseProcess]) -> None:
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + STOP_S
    for process in processes:
        process.join(max(0, deadline - time.monotonic()))
        process.kill()
        process.join()
