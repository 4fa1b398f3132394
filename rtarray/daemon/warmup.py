"""Running every kernel once before real audio comes, since loading or compiling one takes long."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event

from rtarray.daemon import memory
from rtarray.decoding.recogniser import Recogniser
from rtarray.errors import tell
from rtarray.methods import method_named


class _Explanation(event.Listener):
    """Numba tells its listeners only of kernels that it did not find in the cache."""

    def __init__(self, what: str) -> None:
        self._what, self._is_given = what, False

    def on_start(self, _: event.Event) -> None:
        if not self._is_given:
            self._is_given = True
            tell(
                f"Compiling {self._what} for this machine. "
                "That happens once, and can take half a minute."
            )

    def on_end(self, _: event.Event) -> None:
        """The next may follow at once, so there is nothing to say."""


@contextmanager
def _explained(what: str) -> Iterator[None]:
    with event.install_listener("numba:compile", _Explanation(what)):
        yield
    # What the imports made stays for good, and each full collection would spend a block on it.
    gc.collect()
    gc.freeze()
    gc.enable()
    memory.trim()


def warm_frontend(method: str) -> None:
    with _explained("the front end"):
        method_named(method).warm_frontend()


def warm_decoder(recogniser: Recogniser) -> None:
    with _explained("the decoder"):
        method_named(recogniser.method).warm_decoder(recogniser)
