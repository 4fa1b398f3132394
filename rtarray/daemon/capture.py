"""The capture process: audio from the ring, through the front end, to the decoder."""

import hashlib
import os
import platform
import secrets
import time
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import zmq

from rtarray import frames
from rtarray.audio.device import Device, DeviceAbsentError
from rtarray.audio.files import open_recording
from rtarray.audio.replay import Replay
from rtarray.audio.ring import Ring, period_frames
from rtarray.daemon.deadline import deadline
from rtarray.daemon.service import LoadMeter, Notifier
from rtarray.daemon.settings import CaptureSettings
from rtarray.daemon.transport import NOTICES_CUTS, Socket, connected
from rtarray.daemon.warmup import warm_frontend
from rtarray.errors import InputError, report
from rtarray.frontend.stft import RATE_HZ
from rtarray.frontend.stream import Frontend
from rtarray.methods import method_named
from rtarray.setup.doctor.watch import OrderWatch

RING_S = 4
QUEUE_BLOCKS = 32
STALL_S = 0.6
FIRST_RETRY_S, LAST_RETRY_S = 0.25, 1.0
HUNG_S = 5.0
DECODER_WAIT_S = 20  # at the start, and under the units' watchdog
RECEIPT_S = 120


def capture(settings: CaptureSettings, notifier: Notifier) -> None:
    """Until a replay ends, or for ever."""
    is_live, run, meter = settings.replay is None, secrets.token_hex(8), LoadMeter()
    where = repr(
        (
            platform.node(),
            settings.profile.name,
            settings.profile.mic_channels,
            settings.device,
            settings.method,
        )
    )
    source_id = hashlib.sha256(where.encode()).hexdigest()[:16] if is_live else ""
    # IMMEDIATE: queue nothing for a decoder that is not there.
    live_options = {zmq.IMMEDIATE: 1, **NOTICES_CUTS} if is_live else {}
    options = {zmq.SNDHWM: QUEUE_BLOCKS, **live_options}
    with connected(zmq.DEALER, settings.frames, settings.keys, options) as socket:
        warm_frontend(settings.method)
        notifier.ready()
        for message in _live(settings, socket) if is_live else _replayed(settings):
            message.sender = frames.Sender(run, source_id, round(time.time(), 3), meter.read())
            # A live block that cannot go now is dropped; the decoder sees that and reports a gap.
            with suppress(zmq.Again):
                socket.send(frames.encode(message), zmq.DONTWAIT if is_live else 0)
            if isinstance(message, frames.Block):
                notifier.feed_watchdog()
        # Lingering is not enough: a receiver that is behind discards what a closed peer had sent.
        if not socket.poll(1000 * RECEIPT_S):
            raise InputError("no decoder took the end of the replay; start `rtarray decode` first")


def _ring(rate_hz: int, settings: CaptureSettings) -> Ring:
    period = period_frames(rate_hz)
    return Ring(RING_S * rate_hz // period * period, settings.profile.channels)


def _heard(frontend: Frontend, watch: OrderWatch, samples: np.ndarray) -> list[frames.Message]:
    messages = frontend.push(samples)
    frontend.warning = watch.push(samples, messages)
    return messages


def _replayed(settings: CaptureSettings) -> Iterator[frames.Message]:
    assert settings.replay
    with open_recording(settings.replay, settings.profile) as recording:
        rate_hz = recording.rate_hz
        frontend = Frontend(
            settings.profile, rate_hz, method_named(settings.method), settings.audio
        )
        ring, watch = _ring(rate_hz, settings), OrderWatch(settings.profile, rate_hz)
        yield frontend.notice("listening")
        replay = Replay(recording, settings.speed, ring)
        while True:
            has_ended = replay.has_ended()  # asked first, or the last block could slip in unread
            _, samples = ring.read(rate_hz, 0 if has_ended else 0.1)
            yield from _heard(frontend, watch, samples)
            if has_ended and not len(samples):
                yield from frontend.finish()
                return


def _live(settings: CaptureSettings, socket: Socket) -> Iterator[frames.Message]:
    assert settings.device
    profile, device = settings.profile, Device(settings.device, settings.profile)
    frontend = Frontend(
        profile, RATE_HZ, method_named(settings.method)
    )  # for notices, until the rate is known
    ring, may_fail, retry_s = None, settings.wait, FIRST_RETRY_S
    socket.poll(1000 * DECODER_WAIT_S, zmq.POLLOUT)  # it may still be compiling
    while True:
        try:
            with deadline(HUNG_S, _give_up):
                rate_hz = device.find()
            if not ring:
                frontend = Frontend(profile, rate_hz, method_named(settings.method), settings.audio)
                ring = _ring(rate_hz, settings)
            with deadline(HUNG_S, _give_up):
                device.start(ring)
            may_fail = True
            for message in _flowing(frontend, ring, OrderWatch(profile, rate_hz), rate_hz):
                retry_s = FIRST_RETRY_S
                yield message
            trouble = f"{settings.device!r} has stopped delivering audio"
        except InputError as error:
            # Once it has worked, even a card that returns with the wrong channels is waited for.
            if not (may_fail and (isinstance(error, DeviceAbsentError) or device.has_worked)):
                raise
            trouble = str(error)
        yield frontend.notice("interrupted", trouble)
        time.sleep(retry_s)
        retry_s = min(2 * retry_s, LAST_RETRY_S)
        with deadline(HUNG_S, _give_up):
            device.release()


def _flowing(
    frontend: Frontend, ring: Ring, watch: OrderWatch, rate_hz: int
) -> Iterator[frames.Message]:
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
        yield from _heard(frontend, watch, samples)


def _give_up() -> None:
    """Behind a frozen sound server PortAudio never returns, and only a new process helps."""
    report("PortAudio has hung")
    os._exit(1)
