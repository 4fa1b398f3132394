"""Several publishers' events, passed on from one address."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import zmq

from rtarray.daemon.outlet import Outlet, open_outlet
from rtarray.daemon.subscriber import TEND_S, Subscriber
from rtarray.events import Event


class Hub:
    def __init__(self, subscriber: Subscriber, outlet: Outlet) -> None:
        self._subscriber, self._outlet = subscriber, outlet
        subscriber.poller.register(outlet.socket, zmq.POLLIN)

    def turn(self) -> list[Event]:
        """Wait a little for events, and pass them on."""
        readable = dict(self._subscriber.poller.poll(int(1000 * TEND_S)))
        self._outlet.tend(self._outlet.socket in readable)
        # That one decoder has no array says nothing of the others.
        events = [event for event in self._subscriber.take(readable) if event.stream]
        for event in events:
            self._outlet.publish(event)
        return events


@contextmanager
def open_hub(sources: Sequence[str], publish: str, keys: Path | None) -> Iterator[Hub]:
    with open_outlet(publish, keys) as outlet, Subscriber(sources, keys, audio=True) as subscriber:
        yield Hub(subscriber, outlet)
