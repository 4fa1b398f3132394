"""How every daemon process starts and stops."""

import gc
import logging
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

from rtarray.daemon.memory import limit_hoarding
from rtarray.daemon.service import Notifier
from rtarray.daemon.settings import CaptureSettings, DecodeSettings
from rtarray.errors import BAD_INPUT, InputError, report

STOP_S = 1.0  # that a half may take to end in good order


def stop_on_signals() -> None:
    """SIGTERM and SIGINT unwind the main thread, as KeyboardInterrupt."""

    def stop(*_: object) -> NoReturn:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)
        # It may land in a finaliser or a callback from C, which would print it and go on.
        sys.unraisablehook = lambda _: None
        raise KeyboardInterrupt

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)


def start_logging(level: int = logging.INFO) -> None:
    logging.basicConfig(level=level, format="rtarray: %(message)s")


def run_half(settings: CaptureSettings | DecodeSettings, log_level: int = logging.INFO) -> NoReturn:
    """Be the capture process or the decoder process."""
    stop_on_signals()
    limit_hoarding()
    start_logging(log_level)
    signalled, signals = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(signals)
    threading.Thread(target=_exit_when_due, args=[signalled], daemon=True).start()
    code = 0
    try:
        gc.disable()  # until the warm-up ends
        # Imported late, so that the supervisor loads no kernels.
        if isinstance(settings, CaptureSettings):
            from rtarray.daemon.capture import capture

            capture(settings, Notifier())
        else:
            from rtarray.daemon.decode import decode

            decode(settings, Notifier())
    except KeyboardInterrupt:
        pass
    except InputError as error:
        report(error)
        code = BAD_INPUT
    except Exception:
        # A library that is interrupted as it loads can raise something else.
        if signal.getsignal(signal.SIGTERM) != signal.SIG_IGN:
            logging.exception("a process failed")
            code = 1
    # An ordinary exit waits for PortAudio, which a stalled device can hold up for ever.
    with suppress(OSError):
        sys.stderr.flush()
    os._exit(code)


def _exit_when_due(signalled: int) -> None:
    """With the supervisor, or soon after a signal, even if the main thread is stuck in C."""
    supervisor = multiprocessing.parent_process()
    ends = [signalled, supervisor.sentinel] if supervisor else [signalled]
    if multiprocessing.connection.wait(ends) == [signalled]:
        time.sleep(STOP_S)
    os._exit(0)
