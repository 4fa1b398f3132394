"""Events in order, with no final doubled and none lost without a `gap`."""

import msgspec

from rtarray import events
from rtarray.daemon.history import KEPT_STREAMS, Aged, Recap


class Sequencer:
    """A stream's numbers tell what is missing. What was published before `began` is not for it."""

    def __init__(self, began: float) -> None:
        self.began = began
        self._latest: dict[str, events.Event] = {}  # of each stream, bare
        self._gone: dict[str, int] = {}  # the last numbers of streams that a hub may bring back
        self._states: dict[str, tuple[object, ...]] = {}
        self._partials: dict[tuple[str, int], events.Partial] = {}  # that are open

    def is_ahead(self, event: events.Event) -> bool:
        """Whether something before it is missing."""
        return event.seq > self._seq(event.stream) + 1

    def take(self, event: events.Event) -> list[events.Event]:
        """One that is not ahead."""
        if not event.seq:
            return self._if_news(event)
        return [self._noted(event)] if event.seq > self._seq(event.stream) else []

    def withdraw(self, stream: str | None = None) -> list[events.Event]:
        """The open partials of a stream or of all, since what closes them may never come."""
        keys = [key for key in self._partials if stream in (None, key[0])]
        empty = {"seq": 0, "digits": "", "text": "", "words": [], "confidence": 0.0}
        return [msgspec.structs.replace(self._partials.pop(key), **empty) for key in keys]

    def catch_up(
        self, recap: Recap, kept: Aged, made_at: float, doubt_s: float
    ) -> list[events.Event]:
        """The recap was made at `made_at`, or up to `doubt_s` later."""
        life_s, out = made_at - self.began, list[events.Event]()
        for stream in self._latest.keys() - recap.heads.keys():
            out += self.withdraw(stream) + self._lost(stream)
        for stream, head in recap.heads.items():
            if head.seq > self._seq(stream):
                out += self.withdraw(stream)
            if head.forgotten_seq > self._seq(stream) and head.forgotten_age_s < life_s + doubt_s:
                out.append(
                    self._missed(_bare(head.array, stream, head.forgotten_seq, head.forgotten_s))
                )
        for age_s, event in kept:
            if event.seq > self._seq(event.stream):
                if age_s < life_s:
                    out.append(self._noted(event))
                elif age_s < life_s + doubt_s and isinstance(event, events.Final):
                    out.append(self._noted(self._missed(event)))
        for stream, head in recap.heads.items():
            if head.seq > self._seq(stream):
                self._noted(_bare(head.array, stream, head.seq, head.emitted_s))
                self._states.setdefault(stream, ("ended", ""))  # unless its state follows
        return [*out, *(news for status in recap.states for news in self._if_news(status))]

    def _missed(self, last: events.Event) -> events.Gap:
        start_s = self._latest[last.stream].emitted_s if last.stream in self._latest else 0.0
        keys = msgspec.structs.asdict(_bare(last.array, last.stream, last.seq, last.emitted_s))
        return events.Gap(**keys, start_s=start_s, end_s=last.emitted_s, cause="missed")

    def _lost(self, stream: str) -> list[events.Event]:
        last = msgspec.structs.asdict(self._latest.pop(stream))
        self._gone[stream] = seq = last.pop("seq")
        if len(self._gone) > KEPT_STREAMS:
            del self._gone[next(iter(self._gone))]
        if self._states.pop(stream, ("",))[0] in ("ended", "interrupted"):
            return []
        at_s = last["emitted_s"]
        return [
            events.Gap(**last, seq=seq + 1, start_s=at_s, end_s=at_s, cause="restart"),
            events.Status(**last, seq=seq + 2, state="interrupted", detail="the decoder restarted"),
        ]

    def _seq(self, stream: str) -> int:
        return self._latest[stream].seq if stream in self._latest else self._gone.get(stream, 0)

    def _noted(self, event: events.Event) -> events.Event:
        self._latest[event.stream] = _bare(event.array, event.stream, event.seq, event.emitted_s)
        self._follow(event)
        return event

    def _if_news(self, event: events.Event) -> list[events.Event]:
        is_known = isinstance(event, events.Status) and (
            self._states.get(event.stream) == (event.state, event.detail, event.expected)
        )
        self._follow(event)
        return [] if is_known else [event]

    def _follow(self, event: events.Event) -> None:
        if isinstance(event, events.Status):
            self._states[event.stream] = (event.state, event.detail, event.expected)
        elif isinstance(event, events.Partial) and (event.digits or event.text):
            self._partials[event.stream, event.talker] = event
        elif isinstance(event, (events.Result, events.Rejected)):
            self._partials.pop((event.stream, event.talker), None)


def _bare(array: str, stream: str, seq: int, emitted_s: float) -> events.Event:
    return events.Event(array=array, stream=stream, seq=seq, emitted_s=emitted_s)
