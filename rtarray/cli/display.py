"""Events, for a person or for a program."""

import sys

import msgspec

from rtarray import events
from rtarray.errors import printable

CLEAR_LINE = "\r\x1b[K"
GAPS = {
    "audio": "audio lost until {:.2f} s",
    "restart": "audio lost in a restart",
    "missed": "results missed until {:.2f} s",
}


def print_json(event: events.Event) -> None:
    print(events.encode(event).decode(), flush=True)


def describe_expected(status: events.Status) -> str:
    if not (expected := status.expected):
        return ""
    keys = msgspec.to_builtins(expected)
    told = ", ".join(
        f"{key} {msgspec.json.encode(value).decode():.60}" for key, value in keys.items()
    )
    return "muted" if expected.mute else f"expecting {told}"


class Display:
    """A line for each result and gap. On a terminal, partials come and go on the line below."""

    def __init__(
        self, shows_status: bool = False, names_array: bool = False, shows_partials: bool = True
    ) -> None:
        self._shows_status, self._names_array = shows_status, names_array
        self._partials: dict[tuple[str, int], str] = {}
        self._shows_partials = shows_partials and sys.stdout.isatty()

    def __call__(self, event: events.Event) -> None:
        if isinstance(event, events.Talkers):
            return
        if isinstance(event, events.Result | events.Rejected):
            self._partials.pop((event.stream, event.talker), None)
            if isinstance(event, events.Partial) and event.digits:
                self._partials[event.stream, event.talker] = event.digits
        line = self._line(event)
        if line and self._names_array and event.array:
            line = f"{event.array}: {line}"
        text = printable(line) + "\n" if line else ""
        if self._shows_partials:
            pending = "  ".join(f"{digits}..." for digits in self._partials.values())
            text = CLEAR_LINE + text + printable(pending)[-60:]
        print(text, end="", flush=True)

    def _line(self, event: events.Event) -> str:
        if isinstance(event, events.Final | events.Rejected):
            who = f"{event.start_s:7.2f} s  talker {event.talker} at {event.azimuth_deg:3.0f} deg"
            if isinstance(event, events.Rejected):
                return f"{who}  (rejected: {event.reason.replace('_', ' ')})"
            said = event.text if event.phrase else event.digits
            return f"{who}  {said}  (confidence {event.confidence:.2f})"
        if isinstance(event, events.Gap):
            return f"{event.start_s:7.2f} s  {GAPS[event.cause].format(event.end_s)}"
        if isinstance(event, events.Status) and self._shows_status:
            notes = "; ".join(filter(None, [event.detail, describe_expected(event)]))
            return f"{event.state}: {notes}" if notes else event.state
        return ""
