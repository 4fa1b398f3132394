"""Events from a running daemon."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
import zmq

from rtarray import events
from rtarray.daemon.transport import SERVICE_EVENTS, Socket, connected, default_endpoint


class Subscriber:
    def __init__(self, socket: Socket) -> None:
        self._socket = socket

    def receive(self, timeout_s: float | None = None) -> events.Event | None:
        """The next event, or None if the time runs out or the message is not one that we know."""
        if not self._socket.poll(None if timeout_s is None else int(1000 * timeout_s)):
            return None
        try:
            return events.decode(self._socket.recv_multipart()[-1])
        except msgspec.DecodeError:
            return None

    def __iter__(self) -> Iterator[events.Event]:
        while True:
            if event := self.receive():
                yield event


@contextmanager
def subscribe(endpoint: str | None = None) -> Iterator[Subscriber]:
    """With no endpoint: to this user's daemon and the system's, whichever runs now or later."""
    endpoints = [endpoint] if endpoint else [default_endpoint("events"), SERVICE_EVENTS]
    with connected(zmq.SUB, endpoints, {zmq.LINGER: 0}) as socket:
        socket.subscribe(b"")
        yield Subscriber(socket)
