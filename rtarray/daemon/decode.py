"""The decoder process: frames from any number of capture processes in, events out."""

import logging
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass

import msgspec
import zmq

from rtarray import events, frames
from rtarray.daemon.settings import DecodeSettings
from rtarray.daemon.transport import Socket, bound, connected
from rtarray.daemon.warmup import warm_decoder
from rtarray.decoder import Decoder
from rtarray.errors import InputError
from rtarray.methods import Recogniser, load_recogniser

MAX_SOURCES = 256
SILENT_S = 3.0  # a source that sends nothing for this long is reported
FORGOTTEN_S = 60.0
QUEUE_BLOCKS, QUEUE_EVENTS = 64, 10_000

log = logging.getLogger(__name__)


@dataclass
class _Source:
    decoder: Decoder
    last: frames.Message
    heard_at: float = 0.0
    state: events.State = "waiting"
    detail: str = ""


class Switchboard:
    """Gives each source its own decoder."""

    def __init__(self, first: Recogniser) -> None:
        self._recognisers = {first.method: first}
        self._sources: dict[str, _Source] = {}
        self.dropped = 0

    def _recogniser(self, method: str) -> Recogniser:
        if method not in self._recognisers:
            self._recognisers[method] = load_recogniser(method)
        return self._recognisers[method]

    def push(self, data: bytes, now: float) -> list[events.Event]:
        try:
            return self._route(frames.decode(data), now)
        except (msgspec.DecodeError, ValueError, InputError) as error:
            self.dropped += 1
            if self.dropped.bit_count() == 1:  # ever more rarely
                log.warning("dropped a message (%d so far): %.200r", self.dropped, str(error))
            return []

    def _route(self, message: frames.Message, now: float) -> list[events.Event]:
        source = self._sources.get(message.source)
        if not source:
            if len(self._sources) == MAX_SOURCES:
                raise ValueError(f"there are already {MAX_SOURCES} sources")
            source = _Source(Decoder(self._recogniser, secrets.token_hex(4)), message)
        if isinstance(message, frames.Notice):
            out = self._announce(source, message, message.state, message.detail)
        else:
            # Its notice is missed if it started before this process did.
            out = self._announce(source, message, "listening") + source.decoder.push(message)
        source.last, source.heard_at = message, now
        self._sources[message.source] = source
        if source.state == "ended":
            del self._sources[message.source]
        return out

    def _announce(
        self, source: _Source, at: frames.Message, state: events.State, detail: str = ""
    ) -> list[events.Event]:
        """Only changes of state are published."""
        if state == source.state:
            return []
        source.state, source.detail = state, detail
        log.info("%r: %s%s", at.array, state, f" ({detail!r})" if detail else "")
        return source.decoder.push(
            frames.Notice(at.array, at.source, time.time(), at.emitted_s, state, detail)
        )

    def expire(self, now: float) -> list[events.Event]:
        out = []
        for name, source in list(self._sources.items()):
            if now - source.heard_at > SILENT_S:
                out += self._announce(source, source.last, "interrupted", "no frames are arriving")
            if now - source.heard_at > FORGOTTEN_S:
                del self._sources[name]
        return out

    def states(self) -> list[events.Event]:
        """For a new subscriber. These stand outside every stream, and have no `seq`."""
        return [
            events.Status(
                array=s.last.array,
                emitted_s=round(s.last.emitted_s, 3),
                state=s.state,
                detail=s.detail,
            )
            for s in self._sources.values()
        ] or [events.Status(state="waiting")]


def decode(settings: DecodeSettings) -> None:
    """For ever."""
    recogniser = load_recogniser(settings.method, settings.model)
    queue = {zmq.SNDHWM: QUEUE_EVENTS}
    supervisors = [settings.supervisor] if settings.supervisor else []
    with (
        bound(zmq.XPUB, settings.publish, queue | {zmq.XPUB_VERBOSE: 1}) as outlet,
        connected(zmq.PUSH, supervisors, queue) as copies,
    ):
        warm_decoder(recogniser)
        with bound(zmq.ROUTER, settings.frames, {zmq.RCVHWM: QUEUE_BLOCKS}) as inlet:
            _serve(Switchboard(recogniser), inlet, outlet, copies if supervisors else None)


def _serve(switchboard: Switchboard, inlet: Socket, outlet: Socket, copies: Socket | None) -> None:
    poller = zmq.Poller()
    poller.register(inlet, zmq.POLLIN)
    poller.register(outlet, zmq.POLLIN)
    while True:
        ready, now, out = dict(poller.poll(500)), time.monotonic(), []
        if outlet in ready and outlet.recv() in (b"\x01", b"\x01status"):
            out += switchboard.states()
        if inlet in ready:
            sender, *_, data = inlet.recv_multipart()
            out += switchboard.push(data, now)
            if out and isinstance(out[-1], events.Status) and out[-1].state == "ended":
                inlet.send_multipart([sender, b""])  # a receipt, after which the sender may close
        if not inlet.poll(0):  # a source is not silent just because this process is behind
            out += switchboard.expire(now)
        for event in out:
            parts = [event.type.encode(), events.encode(event)]
            outlet.send_multipart(parts)
            if copies and event.seq:
                with suppress(zmq.Again):  # a terminal on hold must not stop the decoder
                    copies.send_multipart(parts, zmq.DONTWAIT)
