"""What a subscriber that was away needs: recent results, gaps and statuses. In memory only."""

import sys
from collections import deque
from collections.abc import Iterable
from copy import copy

import msgspec

from rtarray.clock import clock_id
from rtarray.events import Event, Final, Gap, Rejected, Status, decode, encode

KEPT_EVENTS, KEPT_S, KEPT_STREAMS = 1000, 600.0, 1024
KEPT_TYPES = Final, Rejected, Gap, Status
RECAP_TOPIC = b"~"  # and then anything that is the subscriber's own


class Head(msgspec.Struct):
    """Where a stream has got to."""

    array: str
    seq: int = 0
    emitted_s: float = 0.0
    forgotten_seq: int = 0  # the latest that a subscriber may lack and can no longer get
    forgotten_s: float = 0.0  # its `emitted_s`
    forgotten_age_s: float = 0.0


class Recap(msgspec.Struct):
    events: list[tuple[float, msgspec.Raw]]  # each after its age in seconds, oldest first
    heads: dict[str, Head]
    states: list[Status]
    clock_id: str = ""
    monotonic_time: float = 0.0  # when this was made


Aged = Iterable[tuple[float, Event]]  # a recap's events, decoded
decode_recap = msgspec.json.Decoder(Recap).decode


class EventHistory:
    def __init__(self) -> None:
        # As JSON, which takes a third of the memory: when, of which stream, and the event.
        self._kept: deque[tuple[float, str, bytes]] = deque()
        self._heads: dict[str, Head] = {}  # the longest silent first
        self._forgotten_at: dict[str, float] = {}
        self._states: dict[str, Status] = {}

    def add(self, event: Event, now: float) -> None:
        head = self._heads[event.stream] = self._heads.pop(event.stream, Head(event.array))
        if event.seq > head.seq:
            if not head.seq and event.seq > 1:  # a hub that came late
                self._forget(event.stream, event.seq - 1, event.emitted_s, now)
            head.seq, head.emitted_s = event.seq, event.emitted_s
            if isinstance(event, KEPT_TYPES):
                self._kept.append((now, sys.intern(event.stream), encode(event)))
        if isinstance(event, Status):
            self._states = {
                stream: old
                for stream, old in self._states.items()
                if stream != event.stream and (old.array, old.state) != (event.array, "interrupted")
            }
            if event.state != "ended":
                self._states[event.stream] = msgspec.structs.replace(event, seq=0)
        self.expire(now)

    def adopt(self, recap: Recap, kept: Aged, made_at: float) -> None:
        """Another publisher's past, of the streams that are new to this one."""
        new = {
            stream: copy(head) for stream, head in recap.heads.items() if stream not in self._heads
        }
        self._heads |= new
        self._forgotten_at |= {s: made_at - head.forgotten_age_s for s, head in new.items()}
        if new:
            past = [(made_at - age_s, e.stream, encode(e)) for age_s, e in kept if e.stream in new]
            self._kept = deque(sorted([*past, *self._kept], key=lambda entry: entry[0]))

    def expire(self, now: float) -> None:
        while len(self._heads) > KEPT_STREAMS:
            oldest = next(iter(self._heads))
            for table in (self._heads, self._forgotten_at, self._states):
                table.pop(oldest, None)
        while self._kept and (len(self._kept) > KEPT_EVENTS or now - self._kept[0][0] > KEPT_S):
            at, _, content = self._kept.popleft()
            event = decode(content)
            if event.stream in self._heads and not isinstance(event, Status):
                self._forget(event.stream, event.seq, event.emitted_s, at)

    def _forget(self, stream: str, seq: int, emitted_s: float, at: float) -> None:
        head, self._forgotten_at[stream] = self._heads[stream], at
        head.forgotten_seq, head.forgotten_s = seq, emitted_s

    def states(self) -> list[Status]:
        return list(self._states.values()) or [Status(state="waiting")]

    def recap(self, now: float) -> Recap:
        for stream, at in self._forgotten_at.items():
            self._heads[stream].forgotten_age_s = now - at
        kept = [(now - at, msgspec.Raw(e)) for at, stream, e in self._kept if stream in self._heads]
        return Recap(kept, self._heads, self.states(), clock_id(), now)
