"""Both halves of the daemon as child processes. This one publishes, so that subscribers stay
connected, and the history whole, when either is replaced.
"""

import logging
import math
import multiprocessing
import queue
import signal
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from multiprocessing.process import BaseProcess
from pathlib import Path

from rtarray.daemon.hub import Hub, open_hub
from rtarray.daemon.process import STOP_S, run_half, start_logging, stop_on_signals
from rtarray.daemon.service import Notifier
from rtarray.daemon.settings import CaptureSettings, DecodeSettings
from rtarray.errors import BAD_INPUT, report
from rtarray.events import Audio, Event, Status, Talkers

RESTART_S = 1.0  # at least, between starts of one child
LOOK_S = 0.45  # between looks at the children: just under the longest turn of the hub
FAILED_STARTS = 3  # of a decoder that has never worked, after which it never will
UNSHOWN_EVENTS = 10_000

Settings = CaptureSettings | DecodeSettings


class _Child:
    def __init__(self, name: str, settings: Settings, log_level: int) -> None:
        self.name, self._arguments = name, (settings, log_level)
        self.process: BaseProcess | None = None
        self._started_at = -RESTART_S

    def start_if_due(self) -> None:
        if self.process or time.monotonic() < self._started_at + RESTART_S:
            return
        process = multiprocessing.get_context("spawn").Process(
            target=run_half, args=self._arguments
        )
        # The child inherits this, so that Ctrl-C cannot make it print a traceback as it starts.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            process.start()
        finally:
            signal.signal(signal.SIGINT, handler)
        self.process, self._started_at = process, time.monotonic()


class _Screen:
    """Shows events from a thread, since a terminal on hold must not stop their publication."""

    def __init__(self, show: Callable[[Event], None]) -> None:
        self._unshown: queue.Queue[Event] = queue.Queue(UNSHOWN_EVENTS)
        self.flush = self._unshown.join
        threading.Thread(target=self._show, args=[show], daemon=True).start()

    def put(self, event: Event) -> None:
        if not isinstance(event, (Talkers, Audio)):
            with suppress(queue.Full):
                self._unshown.put_nowait(event)

    def _show(self, show: Callable[[Event], None]) -> None:
        while True:
            with suppress(OSError):
                show(self._unshown.get())
            self._unshown.task_done()


def supervise(
    capture: CaptureSettings,
    decode: DecodeSettings,
    show: Callable[[Event], None],
    log_level: int = logging.INFO,
) -> int:
    """Until a replay ends or a signal comes. Returns the exit status."""
    stop_on_signals()
    start_logging(log_level)
    notifier = Notifier()
    with tempfile.TemporaryDirectory(prefix="rtarray-") as folder:
        frames, events = f"ipc://{folder}/frames", f"ipc://{folder}/events"
        children = [
            _Child(
                "decoder",
                replace(
                    decode, frames=frames, publish=events, expectations=Path(folder, "expected")
                ),
                log_level,
            ),
            _Child("capture", replace(capture, frames=frames), log_level),
        ]
        with suppress(KeyboardInterrupt), open_hub([events], decode.publish, decode.keys) as hub:
            try:
                return _watch(children, hub, _Screen(show), notifier, capture.replay is not None)
            finally:
                _stop([child.process for child in children if child.process])
        return 0


def _watch(
    children: list[_Child], hub: Hub, screen: _Screen, notifier: Notifier, is_replay: bool
) -> int:
    has_worked, failures, looked_at = False, 0, -math.inf
    while True:
        is_due = time.monotonic() - looked_at > LOOK_S
        looked_at = time.monotonic() if is_due else looked_at
        for child in children if is_due else ():
            code = child.process.exitcode if child.process else None
            if code == BAD_INPUT:
                return BAD_INPUT
            if code is not None and not (code == 0 and is_replay and child.name == "capture"):
                report(f"the {child.name} process ended with status {code}")
                failures += child.name == "decoder" and not has_worked
                if is_replay or failures == FAILED_STARTS:
                    return 1  # going on would lose part of the file, or get nowhere
                child.process = None
            child.start_if_due()
        for event in hub.turn():
            screen.put(event)
            has_worked = True
            if isinstance(event, Talkers):
                notifier.feed_watchdog()
            elif isinstance(event, Status):
                notifier.ready()
                if event.state == "ended":
                    screen.flush()
                    return 0


def _stop(processes: list[BaseProcess]) -> None:
    for process in processes:
        process.terminate()
    deadline = time.monotonic() + STOP_S
    for process in processes:
        process.join(max(0, deadline - time.monotonic()))
        process.kill()
        process.join()
