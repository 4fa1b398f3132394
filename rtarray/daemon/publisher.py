"""The socket on which events are published."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import zmq

from rtarray import clock, events
from rtarray.daemon import memory
from rtarray.daemon.history import RECAP_TOPIC, EventHistory
from rtarray.daemon.transport import NOTICES_CUTS, Socket, bound, is_readable, send_parts

TRIM_S = 30.0
QUEUE_EVENTS = 1000  # for each subscriber
# What "everything" means.
TOPICS = (b"final", b"partial", b"rejected", b"talkers", b"gap", b"status")
AUDIO_TOPIC = b"audio"


class Publisher:
    """Subscriptions are granted by hand, so that audio and recaps go only to who names them."""

    def __init__(self, socket: Socket) -> None:
        self.socket, self.history = socket, EventHistory()
        self._trim_at = 0.0

    def publish(self, event: events.Event) -> None:
        now = clock.now()
        event.set_age(now)
        self.history.add(event, now)
        self._send(event)

    def _send(self, event: events.Event) -> None:
        send_parts(self.socket, [event.type.encode(), events.encode(event)])

    def tend(self, has_requests: bool) -> None:
        """Call it when the socket is readable, and every second or so."""
        now = clock.now()
        self.history.expire(now)
        if now > self._trim_at:  # a slow subscriber's queue may have filled, and emptied
            self._trim_at = now + TRIM_S
            memory.trim()
        if not has_requests or not is_readable(self.socket):
            return
        request = self.socket.recv()
        if request[:1] != b"\x01":
            return  # a subscriber that no longer wants a topic drops it itself
        wanted = request[1:]
        if wanted.startswith(RECAP_TOPIC):
            self.socket.subscribe(wanted)
            self.socket.send_multipart([wanted, events.encode(self.history.recap(clock.now()))])
            self.socket.unsubscribe(wanted)
        for topic in (*TOPICS, AUDIO_TOPIC) if wanted else TOPICS:
            if topic.startswith(wanted):
                self.socket.subscribe(topic)
        if b"status".startswith(wanted):
            for status in self.history.states():
                status.set_age(clock.now())
                self._send(status)


@contextmanager
def open_publisher(endpoint: str, keys: Path | None) -> Iterator[Publisher]:
    options = {zmq.SNDHWM: QUEUE_EVENTS, zmq.XPUB_MANUAL: 1, **NOTICES_CUTS}
    with bound(zmq.XPUB, endpoint, keys, "subscribers", options) as socket:
        yield Publisher(socket)
