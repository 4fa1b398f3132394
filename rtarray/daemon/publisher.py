"""The socket on which events are published."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import zmq

from rtarray import events
from rtarray.daemon.history import RECAP_TOPIC, EventHistory
from rtarray.daemon.transport import NOTICES_CUTS, Socket, bound

QUEUE_EVENTS = 1000  # for each subscriber
# What "everything" means.
TOPICS = (b"final", b"partial", b"rejected", b"talkers", b"gap", b"status")
AUDIO_TOPIC = b"audio"


class Publisher:
    """Subscriptions are granted by hand, so that audio and recaps go only to who names them."""

    def __init__(self, socket: Socket) -> None:
        self.socket, self._history = socket, EventHistory()

    def publish(self, event: events.Event) -> None:
        self._history.add(event, time.monotonic())
        self._send(event)

    def _send(self, event: events.Event) -> None:
        self.socket.send(event.type.encode(), zmq.SNDMORE)
        self.socket.send(events.encode(event))

    def tend(self, has_requests: bool) -> None:
        """Call it when the socket is readable, and every second or so."""
        self._history.expire(time.monotonic())
        if not has_requests or not self.socket.poll(0):
            return
        request = self.socket.recv()
        if request[:1] != b"\x01":
            return  # a subscriber that no longer wants a topic drops it itself
        wanted = request[1:]
        if wanted.startswith(RECAP_TOPIC):
            self.socket.subscribe(wanted)
            self.socket.send_multipart(
                [wanted, events.encode(self._history.recap(time.monotonic()))]
            )
            self.socket.unsubscribe(wanted)
        for topic in (*TOPICS, AUDIO_TOPIC) if wanted else TOPICS:
            if topic.startswith(wanted):
                self.socket.subscribe(topic)
        if b"status".startswith(wanted):
            for status in self._history.states():
                self._send(status)


@contextmanager
def open_publisher(endpoint: str, keys: Path | None) -> Iterator[Publisher]:
    options = {zmq.SNDHWM: QUEUE_EVENTS, zmq.XPUB_MANUAL: 1, **NOTICES_CUTS}
    with bound(zmq.XPUB, endpoint, keys, "subscribers", options) as socket:
        yield Publisher(socket)
