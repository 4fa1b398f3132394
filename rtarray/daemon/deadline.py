"""Something to do if a piece of work takes too long."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def deadline(seconds: float, act: Callable[[], object]) -> Iterator[None]:
    """`act` runs in another thread, while the work goes on."""
    timer = threading.Timer(seconds, act)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
