"""Several publishers' events, passed on from one address."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import zmq

from rtarray.daemon.publisher import Publisher, open_publisher
from rtarray.daemon.subscriber import TEND_S, Subscriber
from rtarray.events import Event


class Hub:
    def __init__(self, subscriber: Subscriber, publisher: Publisher) -> None:
        self._subscriber, self._publisher = subscriber, publisher
        subscriber.poller.register(publisher.socket, zmq.POLLIN)

    def turn(self) -> list[Event]:
        """Wait a little for events, and pass them on."""
        readable = dict(self._subscriber.poller.poll(int(1000 * TEND_S)))
        self._publisher.tend(self._publisher.socket in readable)
        # That one decoder has no array says nothing of the others.
        events = [event for event in self._subscriber.take(readable) if event.stream]
        for event in events:
            self._publisher.publish(event)
        return events


@contextmanager
def open_hub(sources: Sequence[str], publish: str, keys: Path | None) -> Iterator[Hub]:
    with (
        open_publisher(publish, keys) as publisher,
        Subscriber(sources, keys, audio=True) as subscriber,
    ):
        yield Hub(subscriber, publisher)
