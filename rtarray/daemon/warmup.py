"""Running every kernel once before real audio comes, since loading or compiling one takes long."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rtarray.daemon.deadline import deadline
from rtarray.decoding.recogniser import Recogniser
from rtarray.methods import method_named

PATIENCE_S = 3.0


@contextmanager
def _explained(what: str) -> Iterator[None]:
    message = f"Compiling {what} for this machine. That happens once, and can take half a minute."
    with deadline(PATIENCE_S, lambda: print(message, file=sys.stderr, flush=True)):
        yield
    # What the imports made stays for good, and each full collection would spend a block on it.
    gc.collect()
    gc.freeze()
    gc.enable()


def warm_frontend(method: str) -> None:
    with _explained("the front end"):
        method_named(method).warm_frontend()


def warm_decoder(recogniser: Recogniser) -> None:
    with _explained("the decoder"):
        method_named(recogniser.method).warm_decoder(recogniser)
