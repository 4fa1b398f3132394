"""The capture process: audio from the ring, through the front end, to the decoder."""

import secrets
import time
from collections.abc import Iterator
from contextlib import suppress

import zmq

from rtarray import frames
from rtarray.audio.device import Device, DeviceAbsentError
from rtarray.audio.replay import Replay
from rtarray.audio.ring import Ring
from rtarray.daemon.settings import CaptureSettings
from rtarray.daemon.transport import Socket, connected
from rtarray.daemon.warmup import warm_frontend
from rtarray.errors import InputError
from rtarray.frontend import Frontend
from rtarray.spatial.stft import RATE_HZ

RING_S = 4
QUEUE_BLOCKS = 32
STALL_S = 0.6
RETRY_S = 0.5
RECEIPT_S = 120


def capture(settings: CaptureSettings) -> None:
    """Until a replay ends, or for ever."""
    is_live, source = settings.replay is None, secrets.token_hex(8)
    # IMMEDIATE: queue nothing for a decoder that is not there.
    with connected(
        zmq.DEALER, [settings.frames], {zmq.SNDHWM: QUEUE_BLOCKS, zmq.IMMEDIATE: is_live}
    ) as socket:
        for message in _live(settings, socket) if is_live else _replayed(settings):
            message.source, message.unix_time = source, round(time.time(), 3)
            # A live block that cannot go now is dropped; the decoder sees that and reports a gap.
            with suppress(zmq.Again):
                socket.send(frames.encode(message), zmq.DONTWAIT if is_live else 0)
        # Lingering is not enough: a receiver that is behind discards what a closed peer had sent.
        if not socket.poll(1000 * RECEIPT_S):
            raise InputError("no decoder took the end of the replay; start `rtarray decode` first")


def _replayed(settings: CaptureSettings) -> Iterator[frames.Message]:
    assert settings.replay
    replay = Replay(settings.replay, settings.profile, settings.speed)
    frontend = Frontend(settings.profile, replay.rate_hz, settings.method)
    warm_frontend(settings.method)
    ring = Ring(RING_S * replay.rate_hz, settings.profile.channels)
    yield frontend.notice("listening")
    replay.start(ring)
    while True:
        has_ended = replay.has_ended()  # asked first, or the last block could slip in unread
        _, samples = ring.read(replay.rate_hz, 0 if has_ended else 0.1)
        yield from frontend.push(samples)
        if has_ended and not len(samples):
            yield from frontend.finish()
            return


def _live(settings: CaptureSettings, socket: Socket) -> Iterator[frames.Message]:
    assert settings.device
    profile, device = settings.profile, Device(settings.device, settings.profile)
    frontend = Frontend(profile, RATE_HZ, settings.method)  # for notices, until the rate is known
    while True:
        try:
            rate_hz = device.find()
            break
        except DeviceAbsentError as error:
            if not settings.wait:
                raise
            yield from _paused(frontend, device, str(error))
    frontend = Frontend(profile, rate_hz, settings.method)
    warm_frontend(settings.method)
    socket.poll(None, zmq.POLLOUT)  # there is no use in listening before a decoder is there
    ring, may_fail = Ring(RING_S * rate_hz, profile.channels), settings.wait
    while True:
        try:
            device.start(ring)
            may_fail = True
            yield from _flowing(frontend, ring, rate_hz)
            trouble = f"{settings.device!r} has stopped delivering audio"
        except DeviceAbsentError as error:
            if not may_fail:
                raise
            trouble = str(error)
        yield from _paused(frontend, device, trouble)


def _flowing(frontend: Frontend, ring: Ring, rate_hz: int) -> Iterator[frames.Message]:
    is_announced = False
    while True:
        lost, samples = ring.read(rate_hz // 4, STALL_S)
        if not len(samples):
            return
        if lost:
            frontend.skip(lost)
        if not is_announced:
            is_announced = True
            yield frontend.notice("listening")
        yield from frontend.push(samples)


def _paused(frontend: Frontend, device: Device, trouble: str) -> Iterator[frames.Message]:
    yield frontend.notice("interrupted", trouble)
    time.sleep(RETRY_S)
    device.release()
