"""Several publishers' events, passed on from one address."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import zmq

from rtarray.daemon.memory import limit_hoarding
from rtarray.daemon.publisher import Publisher, open_publisher
from rtarray.daemon.subscriber import TEND_S, Subscriber
from rtarray.events import Event

CATCH_UP_S = 1.0


class Hub:
    def __init__(self, subscriber: Subscriber, publisher: Publisher) -> None:
        self._subscriber, self._publisher = subscriber, publisher
        for feed in subscriber.feeds:
            feed.on_recap = publisher.history.adopt

    def catch_up(self) -> None:
        """Learn the decoders' past before answering anyone, who may have been away meanwhile."""
        due = time.monotonic() + CATCH_UP_S
        while time.monotonic() < due and not all(f.is_answered for f in self._subscriber.feeds):
            self._pass_on(dict(self._subscriber.poller.poll(int(1000 * TEND_S))))

    def turn(self) -> list[Event]:
        """Wait a little for events, and pass them on."""
        if self._publisher.socket not in self._subscriber.poller:
            self._subscriber.poller.register(self._publisher.socket, zmq.POLLIN)
        readable = dict(self._subscriber.poller.poll(int(1000 * TEND_S)))
        self._publisher.tend(self._publisher.socket in readable)
        return self._pass_on(readable)

    def _pass_on(self, readable: dict[Any, int]) -> list[Event]:
        # That one decoder has no array says nothing of the others.
        events = [event for event in self._subscriber.take(readable) if event.stream]
        for event in events:
            self._publisher.publish(event)
        return events


@contextmanager
def open_hub(sources: Sequence[str], publish: str, keys: Path | None) -> Iterator[Hub]:
    limit_hoarding()
    with (
        open_publisher(publish, keys) as publisher,
        Subscriber(sources, keys, audio=True) as subscriber,
    ):
        yield Hub(subscriber, publisher)
