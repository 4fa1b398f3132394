"""A decoder for each capture process that sends frames."""

import logging
import secrets
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from rtarray import clock, events, frames
from rtarray.daemon.expectations import Expectations
from rtarray.daemon.service import LoadMeter
from rtarray.decoding.decoder import Decoder
from rtarray.decoding.question import question_of
from rtarray.decoding.recogniser import Recogniser
from rtarray.decoding.results import Submit, at_once
from rtarray.errors import InputError
from rtarray.expectation import Reply, Request
from rtarray.methods.loading import load_recogniser

MAX_SOURCES = 256
SILENT_S = 3.0  # a source that sends nothing for this long is reported
FORGOTTEN_S = 3600.0
READING_S = 2.0  # between the readings of our clock that a source is sent

log = logging.getLogger(__name__)


@dataclass
class _Source:
    decoder: Decoder
    last: frames.Message
    heard_at: float = 0.0
    reading_at: float = 0.0  # when the next is due
    state: events.State = "waiting"


class Routed(NamedTuple):
    events: list[events.Event]
    reply: bytes | None = None


class Router:
    def __init__(
        self, first: Recogniser, submit: Submit = at_once, kept_in: Path | None = None
    ) -> None:
        """Expectations are `kept_in` that file."""
        self._submit, self._expectations = submit, Expectations(kept_in)
        self._recognisers, self._takes_phrases = {first.method: first}, first.takes_phrases
        self._sources: dict[str, _Source] = {}
        self._meter, self._dropped = LoadMeter(), 0

    def _recogniser(self, method: str) -> Recogniser:
        if method not in self._recognisers:
            self._recognisers[method] = load_recogniser(method)
        return self._recognisers[method]

    def push(self, data: bytes, now: float) -> Routed:
        try:
            if len(data) > frames.MAX_MESSAGE_BYTES:
                raise ValueError(f"it is over {frames.MAX_MESSAGE_BYTES >> 20} MiB")
            return self._route(frames.decode(data), now)
        except (msgspec.DecodeError, ValueError, InputError, RecursionError) as error:
            self._dropped += 1
            if self._dropped.bit_count() == 1:  # ever more rarely
                log.warning("dropped a message (%d so far): %.200r", self._dropped, str(error))
            return Routed([])

    def _route(self, message: frames.Message, now: float) -> Routed:
        source, out = self._sources.get(message.sender.run), []
        if message.sender.clock_id != clock.clock_id():
            message.sender.monotonic_time = None
        if not source:
            source_id = message.sender.source_id
            replaced = [
                s
                for s in self._sources.values()
                if source_id and s.last.sender.source_id == source_id
            ]
            if len(self._sources) - len(replaced) >= MAX_SOURCES:
                self._make_room()
            decoder = Decoder(self._recogniser, secrets.token_hex(4), bool(replaced), self._submit)
            decoder.expect(self._expectations.of(message.array))
            source = _Source(decoder, message)
        else:
            replaced = []
        if isinstance(message, frames.Notice):
            out = self._announce(source, message, message.state, message.detail)
        else:
            source.decoder.check(message)
            # Its notice is missed if it started before this process did.
            out = self._announce(source, message, "listening") + source.decoder.push(message)
        for event in out:
            if isinstance(event, events.Talkers):
                event.load = events.Load(message.sender.load, self._meter.read(), self._dropped)
            elif isinstance(event, events.Status):
                _log(event)
        for old in replaced:
            out = self._interrupt(old, "the capture process restarted") + out
            del self._sources[old.last.sender.run]
        source.last, source.heard_at = message, now
        self._sources[message.sender.run] = source
        if source.state == "ended":
            del self._sources[message.sender.run]
            return Routed(out, b"")  # a receipt, after which the sender may close
        if now < source.reading_at:
            return Routed(out)
        source.reading_at = now + READING_S
        return Routed(out, frames.encode(frames.ClockReading(clock.clock_id(), clock.now())))

    def collect(self) -> list[events.Event]:
        """The results of the jobs that are done."""
        return [event for source in self._sources.values() for event in source.decoder.collect()]

    def expect(self, request: Request, now: float) -> tuple[Reply, list[events.Event]]:
        """A request that is refused changes nothing."""
        sources = [s for s in self._sources.values() if request.array in (None, s.last.array)]
        arrays, expected = tuple(sorted({s.last.array for s in sources})), request.expectation
        try:
            if request.array is not None and not sources:
                raise ValueError(f"no array is called {request.array!r}; give its profile's name")
            question_of(b"", expected, bool(sources) or self._takes_phrases, 0.0)
            for source in sources:
                source.decoder.check_expectation(expected)
            if request.dry_run:
                return Reply(True, arrays), []
            self._expectations.set(request.array, expected)
        except ValueError as error:
            return Reply(False, arrays, str(error)), []
        except OSError as error:
            return Reply(
                False, arrays, f"cannot keep it in {error.filename}: {error.strerror}; make room"
            ), []
        statuses = [e for s in sources for e in s.decoder.expect(expected, now - s.heard_at)]
        return Reply(True, arrays), statuses

    def _make_room(self) -> None:
        run, oldest = min(self._sources.items(), key=lambda item: item[1].heard_at)
        if oldest.state != "interrupted":
            raise ValueError(f"there are already {MAX_SOURCES} sources")
        del self._sources[run]

    def _announce(
        self, source: _Source, at: frames.Message, state: events.State, detail: str = ""
    ) -> list[events.Event]:
        """Only changes of state are published."""
        if state == source.state:
            return []
        source.state = state
        sender = msgspec.structs.replace(
            at.sender, unix_time=round(time.time(), 3), monotonic_time=round(clock.now(), 3)
        )
        return source.decoder.push(frames.Notice(at.array, at.emitted_s, state, detail, sender))

    def _interrupt(self, source: _Source, detail: str) -> list[events.Event]:
        out = self._announce(source, source.last, "interrupted", detail)
        if out and isinstance(out[-1], events.Status):
            _log(out[-1])
        return out

    def expire(self, now: float) -> list[events.Event]:
        out = []
        for run, source in list(self._sources.items()):
            # A replay loses nothing by pausing.
            if now - source.heard_at > (
                SILENT_S if source.last.sender.source_id else 20 * SILENT_S
            ):
                out += self._interrupt(source, "no frames are arriving")
            if now - source.heard_at > FORGOTTEN_S:
                del self._sources[run]
        return out


def _log(status: events.Status) -> None:
    log.info("%r: %s%s", status.array, status.state, f" ({status.detail!r})" * bool(status.detail))
