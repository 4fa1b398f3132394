"""Events from running daemons."""

import math
import os
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import zmq

from rtarray import clock
from rtarray.daemon.feed import Feed
from rtarray.daemon.publisher import AUDIO_TOPIC, QUEUE_EVENTS
from rtarray.daemon.transport import (
    NOTICES_CUTS,
    SERVICE_EVENTS,
    check_use_of_keys,
    connected,
    default_endpoint,
)
from rtarray.events import Event

TEND_S = 0.5


class Subscriber:
    """Iterate over it, with `for` or `async for`. Use it in one thread."""

    def __init__(self, endpoints: Sequence[str], keys: Path | None, audio: bool) -> None:
        self.feeds: list[Feed] = []
        self._ready: deque[Event] = deque()
        self.poller = zmq.Poller()
        options = {zmq.LINGER: 0, zmq.RCVHWM: QUEUE_EVENTS, **NOTICES_CUTS}
        with ExitStack() as stack:
            for endpoint in dict.fromkeys(endpoints):
                link = stack.enter_context(connected(zmq.SUB, endpoint, keys, options))
                for topic in (b"", AUDIO_TOPIC) if audio else (b"",):
                    link.socket.subscribe(topic)
                self.feeds.append(Feed(link))
                self.poller.register(link.socket, zmq.POLLIN)
            self._stack = stack.pop_all()

    def take(self, readable: dict[Any, int]) -> list[Event]:
        """What the sockets that `poller` found readable bring."""
        out = []
        for feed in self.feeds:
            out += feed.take() if feed.socket in readable else feed.tend()
        return out

    def receive(self, timeout_s: float | None = None) -> Event | None:
        """The next event, or None if the time runs out."""
        began = time.monotonic()
        while not self._ready:
            left_s = TEND_S if timeout_s is None else began + timeout_s - time.monotonic()
            readable = dict(self.poller.poll(math.ceil(1000 * min(max(left_s, 0), TEND_S))))
            self._ready += self.take(readable)
            if left_s <= 0 and not readable:
                break
        return self._next() if self._ready else None

    def _next(self) -> Event:
        event = self._ready.popleft()
        event.set_age(clock.now())
        return event

    def __iter__(self) -> Iterator[Event]:
        while event := self.receive():
            yield event

    async def __aiter__(self) -> AsyncIterator[Event]:
        import zmq.asyncio

        poller = zmq.asyncio.Poller()
        for feed in self.feeds:
            poller.register(feed.socket, zmq.POLLIN)
        while True:
            while self._ready:
                yield self._next()
            self._ready += self.take(dict(await poller.poll(1000 * TEND_S)))

    def close(self) -> None:
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def subscribe(
    endpoint: str | None = None, *, keys: str | os.PathLike[str] | None = None, audio: bool = False
) -> Subscriber:
    """With no endpoint: to this user's daemon and the system's, whichever runs now or later.

    `keys` is a subscriber's folder from `rtarray keys`. `audio` asks for `Audio` events as well.
    """
    folder = Path(keys) if keys else None
    check_use_of_keys(folder, endpoint)
    endpoints = [endpoint] if endpoint else [default_endpoint("events"), SERVICE_EVENTS]
    return Subscriber(endpoints, folder, audio)
