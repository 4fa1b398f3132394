"""Spoken digits from a microphone array, live, among other talkers.

The names here are the public API, which docs/python.md describes.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from rtarray.errors import InputError
from rtarray.events import Audio, Event, Final, Gap, Partial, Rejected, Status, Talkers, Word

if TYPE_CHECKING:
    from rtarray.api import Transcriber, transcribe
    from rtarray.daemon.controller import expect, expect_async
    from rtarray.daemon.subscriber import Subscriber, subscribe
else:
    # Loaded on first use: a subscriber needs no kernels.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"rtarray has no {name}")
        modules = dict.fromkeys(("Subscriber", "subscribe"), "daemon.subscriber")
        modules |= dict.fromkeys(("expect", "expect_async"), "daemon.controller")
        module = modules.get(name, "api")
        return getattr(import_module(f"rtarray.{module}"), name)


__all__ = [
    "Audio", "Event", "Final", "Gap", "InputError", "Partial", "Rejected", "Status", "Subscriber",
    "Talkers", "Transcriber", "Word", "expect", "expect_async", "subscribe", "transcribe",
]  # fmt: skip
