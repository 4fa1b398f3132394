"""One publisher's events, in order, with no final doubled and none lost without a `gap`."""

import math
import secrets
import time

import msgspec

from rtarray import events
from rtarray.daemon.history import RECAP_TOPIC, Recap, decode_recap
from rtarray.daemon.transport import Socket

PATIENCE_S = 1.0


class Feed:
    """A stream's numbers tell what is missing. Asking for a recap is subscribing to a new topic,
    which ZeroMQ repeats by itself whenever it connects again.
    """

    def __init__(self, socket: Socket) -> None:
        self.socket, self._began = socket, time.monotonic()
        self._latest: dict[str, events.Event] = {}  # of each stream, bare
        self._states: dict[str, tuple[str, str]] = {}
        self._topic, self._asked_at, self._check_at = b"", -math.inf, math.inf
        self._ask()

    def _ask(self) -> None:
        if time.monotonic() - self._asked_at > PATIENCE_S:
            if self._topic:
                self.socket.unsubscribe(self._topic)
            self._topic, self._asked_at = (
                RECAP_TOPIC + secrets.token_hex(8).encode(),
                time.monotonic(),
            )
            self.socket.subscribe(self._topic)

    def tend(self) -> None:
        """After the last event there is no next one to show that it was lost, so ask."""
        if time.monotonic() > self._check_at:
            self._ask()

    def take(self) -> list[events.Event]:
        """Call it when the socket is readable."""
        parts = self.socket.recv_multipart()
        try:
            if parts[0].startswith(RECAP_TOPIC):
                return self._caught_up(decode_recap(parts[-1]))
            event = events.decode(parts[-1])
        except msgspec.DecodeError:
            return []  # from a later release
        if not event.seq:
            return self._if_news(event)
        self._check_at = time.monotonic() + PATIENCE_S
        due = self._seq(event.stream) + 1
        if event.seq > due:
            self._ask()  # the recap will hold this event too, if it matters
        return [self._noted(event)] if event.seq == due else []

    def _seq(self, stream: str) -> int:
        return self._latest[stream].seq if stream in self._latest else 0

    def _noted(self, event: events.Event) -> events.Event:
        self._latest[event.stream] = _bare(event.array, event.stream, event.seq, event.emitted_s)
        if isinstance(event, events.Status):
            self._states[event.stream] = (event.state, event.detail)
        return event

    def _if_news(self, event: events.Event) -> list[events.Event]:
        if isinstance(event, events.Status):
            if self._states.get(event.stream) == (event.state, event.detail):
                return []
            self._states[event.stream] = (event.state, event.detail)
        return [event]

    def _caught_up(self, recap: Recap) -> list[events.Event]:
        """What was published before this feed began is not for it."""
        life_s, out = time.monotonic() - self._began, []
        self._asked_at, self._check_at = -math.inf, math.inf
        for stream in self._latest.keys() - recap.heads.keys():
            last = msgspec.structs.asdict(self._latest.pop(stream))
            if self._states.pop(stream, ("",))[0] not in ("ended", "interrupted"):
                seq, at_s = last.pop("seq"), last["emitted_s"]
                out += [
                    events.Gap(**last, seq=seq + 1, start_s=at_s, end_s=at_s, cause="restart"),
                    events.Status(
                        **last, seq=seq + 2, state="interrupted", detail="the decoder restarted"
                    ),
                ]
        for stream, head in recap.heads.items():
            if head.forgotten_seq > self._seq(stream) and head.forgotten_age_s < life_s:
                start_s = self._latest[stream].emitted_s if stream in self._latest else 0.0
                keys = msgspec.structs.asdict(
                    _bare(head.array, stream, head.forgotten_seq, head.forgotten_s)
                )
                out.append(
                    events.Gap(**keys, start_s=start_s, end_s=head.forgotten_s, cause="missed")
                )
        for age_s, event in recap.events:
            if event.seq > self._seq(event.stream) and age_s < life_s:
                out.append(self._noted(event))
        for stream, head in recap.heads.items():
            if head.seq > self._seq(stream):
                self._noted(_bare(head.array, stream, head.seq, head.emitted_s))
                self._states.setdefault(stream, ("ended", ""))  # unless its state follows
        return [*out, *(news for status in recap.states for news in self._if_news(status))]


def _bare(array: str, stream: str, seq: int, emitted_s: float) -> events.Event:
    return events.Event(array=array, stream=stream, seq=seq, emitted_s=emitted_s)
