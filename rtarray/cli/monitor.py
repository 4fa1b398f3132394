"""What `monitor` draws."""

import time
from collections import deque
from dataclasses import dataclass, field

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from rtarray import events
from rtarray.cli.display import describe_expected
from rtarray.errors import printable

COLOURS = ("cyan", "magenta", "yellow", "green", "blue")
STYLES = {"listening": "green", "ok": "green", "clipped": "yellow", "ended": "dim"}  # or else red
QUIETEST_DB = -90
MOST_STREAMS, MOST_LINES = 16, 100
STALE_S = 3.0
SIDE_BY_SIDE = 76  # columns


@dataclass
class _Stream:
    array: str
    status: events.Status = field(default_factory=lambda: events.Status(state="listening"))
    talkers: events.Talkers = field(default_factory=lambda: events.Talkers(talkers=[]))
    partials: dict[int, str] = field(default_factory=dict)
    gaps: int = 0
    heard_at: float = 0.0


def _colour(talker: int) -> str:
    return COLOURS[(talker - 1) % len(COLOURS)]


def _bar(share: float, width: int, style: str) -> Text:
    filled = round(width * min(max(share, 0), 1))
    return Text.assemble(("█" * filled, style), ("·" * (width - filled), "dim"))


def _compass(talkers: list[events.TalkerEntry], width: int) -> Group:
    """A ruler from 0 to 360 degrees, with the talkers' numbers on it."""
    marks = 8 if width >= 44 else 4
    step = max(4, (width - 4) // marks)
    cells = [("┴" if column % step == 0 else "─", "dim") for column in range(marks * step + 1)]
    for entry in talkers:
        style = _colour(entry.talker) + " reverse" * (entry.activity > 0.3)
        column = round(entry.azimuth_deg / 360 * marks * step)
        cells[column : column + len(str(entry.talker))] = [(c, style) for c in str(entry.talker)]
    scale = "".join(f"{deg}°".ljust(step) for deg in range(0, 361, 360 // marks)).rstrip()
    return Group(*(Text.assemble(*row, no_wrap=True) for row in ([(scale, "dim")], cells)))


def _table(*headings: str) -> Table:
    return Table(*headings, box=None, header_style="dim", pad_edge=False)


def _panel(stream: _Stream, width: int) -> Panel:
    latest, state = stream.talkers, stream.status.state
    is_stale = state == "listening" and time.monotonic() - stream.heard_at > STALE_S
    if is_stale:
        latest = events.Talkers(talkers=[], emitted_s=latest.emitted_s)
    talkers = _table("Talker", "From", "Activity", "Saying")
    for entry in latest.talkers:
        colour = _colour(entry.talker)
        talkers.add_row(
            Text(str(entry.talker), colour),
            f"{entry.azimuth_deg:3.0f}°",
            _bar(entry.activity, 8, colour),
            Text(printable(stream.partials.get(entry.talker, "")[-12:]), f"bold {colour}"),
        )
    mics = _table("Mic", "Level", "dBFS", "")
    for mic in latest.mics:
        style, level_db = STYLES.get(mic.state, "red"), max(mic.level_db, -99)
        bar = _bar(1 - level_db / QUIETEST_DB, 10, style)
        mics.add_row(str(mic.channel), bar, f"{level_db:4.0f}", Text(mic.state, style))
    columns = Table.grid(expand=True)
    columns.add_column(ratio=1)
    if width >= SIDE_BY_SIDE:
        columns.add_column()
        columns.add_row(talkers, mics)
    else:
        columns.add_row(Group(talkers, mics))
    parts: list[RenderableType] = [_compass(latest.talkers, width - 4), "", columns]
    if expected := describe_expected(stream.status):
        parts.insert(0, Text(printable(expected), "yellow"))
    if stream.status.detail:
        parts.insert(0, Text(printable(stream.status.detail), "red"))
    word = "no news from the daemon" if is_stale else state
    facts = [f"{latest.emitted_s:.0f} s", f"gaps {stream.gaps}"]
    if load := latest.load:
        form = (
            "CPU: capture {:.1%}, decoder {:.1%}" if width >= SIDE_BY_SIDE else "CPU {:.0%}+{:.0%}"
        )
        facts.append(form.format(load.capture or 0, load.decoder))
        facts += [f"bad frames {load.dropped}"] * bool(load.dropped)
    return Panel(
        Group(*parts),
        title=Text.assemble(
            (printable(stream.array), "bold"), " ", (word, STYLES.get(word, "red"))
        ),
        title_align="left",
        subtitle=Text(" │ ".join(facts)),
        subtitle_align="right",
    )


def _outcome(event: events.Final | events.Rejected) -> Text:
    if isinstance(event, events.Rejected):
        return Text(f"rejected: {event.reason.replace('_', ' ')}", "yellow")
    said = printable(event.text if event.phrase else event.digits), "bold"
    return Text.assemble(said, (f" · confidence {event.confidence:.2f}", "dim"))


class Monitor:
    def __init__(self) -> None:
        self._streams: dict[str, _Stream] = {}
        self._lines: deque[Text] = deque(maxlen=MOST_LINES)
        self.trouble = ""  # with the connection

    def take(self, event: events.Event) -> None:
        if not event.stream:
            return
        if event.stream not in self._streams:
            over = {(event.array, "interrupted"), (event.array, "ended")}
            kept = [
                (k, s) for k, s in self._streams.items() if (s.array, s.status.state) not in over
            ]
            self._streams = dict([*kept, (event.stream, _Stream(event.array))][-MOST_STREAMS:])
        stream = self._streams[event.stream]
        if event.seq or not stream.heard_at:
            stream.heard_at = time.monotonic()
        opening = (
            f"{time.strftime('%X', time.localtime(event.unix_time))}  {printable(event.array)}  ",
            "dim",
        )
        if isinstance(event, events.Talkers):
            stream.talkers = event
            stream.partials = {t.talker: stream.partials.get(t.talker, "") for t in event.talkers}
        elif isinstance(event, events.Status):
            stream.status = event
            if event.state != "listening":
                stream.talkers = events.Talkers(talkers=[], emitted_s=event.emitted_s)
        elif isinstance(event, events.Partial):
            stream.partials[event.talker] = event.digits or event.text
        elif isinstance(event, events.Final | events.Rejected):
            stream.partials.pop(event.talker, None)
            who = f"talker {event.talker} at {event.azimuth_deg:3.0f}°  ", _colour(event.talker)
            self._lines.append(Text.assemble(opening, who, _outcome(event)))
        elif isinstance(event, events.Gap):
            stream.gaps += 1
            lost = f"gap of {event.end_s - event.start_s:.1f} s ({event.cause})", "red"
            self._lines.append(Text.assemble(opening, lost))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if self.trouble:
            yield Text(printable(self.trouble), "red")
        elif not self._streams:
            yield Text("Waiting for an array. Start one with `rtarray run`.")
        panels = Group(*(_panel(stream, options.max_width) for stream in self._streams.values()))
        yield panels
        # The newest first, so that a short terminal cuts off the oldest.
        yield from reversed(self._lines)
