"""How every daemon process starts and stops."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from typing import NoReturn

from rtarray.daemon.settings import CaptureSettings, DecodeSettings
from rtarray.errors import BAD_INPUT, InputError, report


def stop_on_signals() -> None:
    """SIGTERM and SIGINT unwind the main thread, as KeyboardInterrupt."""

    def stop(*_: object) -> NoReturn:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)


def run_half(settings: CaptureSettings | DecodeSettings, log_level: int = logging.INFO) -> NoReturn:
    """Be the capture process or the decoder process."""
    stop_on_signals()
    logging.basicConfig(level=log_level, format="rtarray: %(message)s")
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    code = 0
    try:
        # Imported late, so that the supervisor loads no kernels.
        if isinstance(settings, CaptureSettings):
            from rtarray.daemon.capture import capture

            capture(settings)
        else:
            from rtarray.daemon.decode import decode

            decode(settings)
    except KeyboardInterrupt:
        pass
    except InputError as error:
        report(error)
        code = BAD_INPUT
    except Exception:
        logging.exception("a process failed")
        code = 1
    # An ordinary exit waits for PortAudio, which a stalled device can hold up for ever.
    sys.stderr.flush()
    os._exit(code)


def _exit_with_parent() -> None:
    if supervisor := multiprocessing.parent_process():
        supervisor.join()
        os._exit(0)
