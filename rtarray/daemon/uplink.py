"""A capture process's connection to its decoder."""

import math
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import zmq

from rtarray import clock, frames
from rtarray.daemon.service import LoadMeter
from rtarray.daemon.transport import NOTICES_CUTS, Link, connected, is_readable, send_parts

QUEUE_STEPS = 16
TEND_S = 0.5

type Timed = tuple[frames.Message, float]  # and when its last sound was heard


class Uplink:
    def __init__(self, link: Link, source_id: str) -> None:
        self._link, self._run, self._source_id = link, secrets.token_hex(8), source_id
        self._meter, self._decoder_clock = LoadMeter(), clock.RemoteClock()
        self._tended_at, self._has_receipt = -math.inf, False

    def wait(self, seconds: float) -> bool:
        """For a decoder that has room. Returns whether there is one."""
        return self._poll(zmq.POLLOUT, seconds)

    def send(self, step: list[Timed]) -> bool:
        """As the parts of one message, which wakes the decoder once. Returns whether it went."""
        now, theirs, load, parts = clock.now(), self._decoder_clock, self._meter.read(), []
        if now - self._tended_at > TEND_S:
            self._tended_at = now
            self._link.tend()
            self._take_replies()
        for message, heard_at in step:
            message.sender = frames.Sender(
                self._run, self._source_id, round(time.time() - (now - heard_at), 3), load,
                theirs.id, round(heard_at - theirs.most, 3),
            )  # fmt: skip
            parts.append(frames.encode(message))
        try:
            send_parts(self._link.socket, parts)
        except zmq.Again:
            return False
        return True

    def wait_for_receipt(self, seconds: float) -> bool:
        due = clock.now() + seconds
        while not self._has_receipt and self._poll(zmq.POLLIN, due - clock.now()):
            self._take_replies()
        return self._has_receipt

    def _poll(self, flag: zmq.PollEvent, seconds: float) -> bool:
        due = clock.now() + seconds
        while not self._link.socket.poll(int(1000 * TEND_S), flag):
            self._link.tend()
            if clock.now() > due:
                return False
        return True

    def _take_replies(self) -> None:
        while is_readable(self._link.socket):
            reply = self._link.socket.recv()
            self._has_receipt |= not reply
            with suppress(msgspec.DecodeError):
                reading = frames.decode_reading(reply)
                self._decoder_clock.observe(reading.clock_id, reading.now, -math.inf, clock.now())


@contextmanager
def open_uplink(endpoint: str, keys: Path | None, source_id: str) -> Iterator[Uplink]:
    # IMMEDIATE: queue nothing for a decoder that is not there.
    options = {zmq.SNDHWM: QUEUE_STEPS, zmq.IMMEDIATE: 1, **(NOTICES_CUTS if source_id else {})}
    with connected(zmq.DEALER, endpoint, keys, options) as link:
        yield Uplink(link, source_id)
