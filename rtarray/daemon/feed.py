"""One publisher's events, on our clock, from the moment that we began to listen."""

import math
import secrets
from collections.abc import Callable
from contextlib import suppress

import msgspec

from rtarray import clock, events
from rtarray.daemon.history import RECAP_TOPIC, Aged, Recap, decode_recap
from rtarray.daemon.sequence import Sequencer
from rtarray.daemon.transport import Link, receive_parts

PATIENCE_S = 1.0
CLOCK_DOUBT_S = 0.05  # beyond which another host's clock is read a second time
CLOCK_KEPT_S = 60.0
MOST_HELD = 10_000


class Feed:
    """Asking for a recap is subscribing to a new topic, which ZeroMQ repeats by itself whenever it
    connects again. A recap also tells the publisher's clock, and events are held until it has.
    """

    def __init__(self, link: Link) -> None:
        self.link, self.socket = link, link.socket
        self.on_recap: Callable[[Recap, Aged, float], None] | None = None  # and when it was made
        self.is_answered = self._has_reading = False
        self._sequencer, self._clock = Sequencer(clock.now()), clock.RemoteClock()
        self._held: list[events.Event | Recap] = []
        self._is_clock_known, self._is_second_reading, self._release_at = False, False, math.inf
        self._topic, self._asked_at, self._is_waiting, self._check_at = (
            b"",
            -math.inf,
            False,
            math.inf,
        )
        self._ask()

    def _ask(self) -> None:
        if not self._is_waiting or clock.now() - self._asked_at > PATIENCE_S:
            if self._topic:
                self.socket.unsubscribe(self._topic)
            self._topic = RECAP_TOPIC + secrets.token_hex(8).encode()
            self._asked_at, self._is_waiting = clock.now(), True
            self.socket.subscribe(self._topic)

    def tend(self) -> list[events.Event]:
        """Call it when the socket is not readable."""
        # After the last event there is no next one to show that it was lost, so ask.
        if clock.now() > self._check_at:
            self._ask()
        out = self._released() if clock.now() > self._release_at else []
        return out + self._sequencer.withdraw() if self.link.tend() else out

    def take(self) -> list[events.Event]:
        """Call it when the socket is readable."""
        parts = receive_parts(self.socket)
        topic, body = parts[0], parts[-1]
        try:
            message = decode_recap(body) if topic.startswith(RECAP_TOPIC) else events.decode(body)
        except msgspec.DecodeError:
            return []  # from a later release
        self._held.append(message)
        if isinstance(message, Recap):
            self._read_clock(message, topic)
        else:
            if message.seq:
                self._check_at = clock.now() + PATIENCE_S
            is_remote = self._clock.id != clock.clock_id()
            if is_remote and clock.now() - self._asked_at > CLOCK_KEPT_S:
                self._ask()
        self._release_at = min(self._release_at, clock.now() + PATIENCE_S)
        is_due = self._is_clock_known or len(self._held) > MOST_HELD
        return self._released() if is_due else []

    def _read_clock(self, recap: Recap, topic: bytes) -> None:
        """The first request may have waited long for a connection, and its answer for a reader."""
        is_latest = topic == self._topic
        after = self._asked_at if is_latest else self._sequencer.began
        self._clock.observe(recap.clock_id, recap.monotonic_time, after, clock.now())
        self._is_clock_known = self._clock.most - self._clock.least < CLOCK_DOUBT_S or (
            is_latest and self._is_second_reading
        )
        self._has_reading = True
        self._is_waiting, self._check_at = self._is_waiting and not is_latest, math.inf
        self._is_second_reading = not self._is_clock_known
        if self._is_second_reading:
            self._ask()

    def _released(self) -> list[events.Event]:
        held, self._held, self._release_at = self._held, [], math.inf
        out: list[events.Event] = []
        for message in held:
            if isinstance(message, Recap):
                out += self._caught_up(message)
            elif self._sequencer.is_ahead(message):
                self._ask()  # the recap will hold this event too, if it matters
            else:
                out += self._sequencer.take(self._to_our_clock(message))
        return out

    def _caught_up(self, recap: Recap) -> list[events.Event]:
        made_at, self.is_answered = recap.monotonic_time + self._clock.least, True
        for status in recap.states:
            self._to_our_clock(status)
        if self.on_recap:
            self.on_recap(recap, self._kept(recap), made_at)
        doubt_s = self._clock.most - self._clock.least
        return self._sequencer.catch_up(recap, self._kept(recap), made_at, doubt_s)

    def _kept(self, recap: Recap) -> Aged:
        """One at a time, as most are not wanted."""
        for age_s, content in recap.events:
            with suppress(msgspec.DecodeError):
                yield age_s, self._to_our_clock(events.decode(content))

    def _to_our_clock(self, event: events.Event) -> events.Event:
        """In doubt, it is older."""
        if event.monotonic_time is not None:
            event.monotonic_time = round(event.monotonic_time + self._clock.least, 3)
        if not self._has_reading:
            event.monotonic_time = event.age_s = None
        return event
