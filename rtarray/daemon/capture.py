"""The capture process: audio from the ring, through the front end, to the decoder."""

import hashlib
import math
import os
import platform
import secrets
import time
from collections.abc import Iterator

from rtarray import clock, frames
from rtarray.audio.cards import DeviceAbsentError, quoted
from rtarray.audio.device import Device
from rtarray.audio.files import is_pipe, open_recording
from rtarray.audio.replay import Replay
from rtarray.audio.ring import Ring, period_frames
from rtarray.daemon.deadline import deadline
from rtarray.daemon.service import Notifier
from rtarray.daemon.settings import CaptureSettings
from rtarray.daemon.uplink import Timed, Uplink, open_uplink
from rtarray.daemon.warmup import warm_frontend
from rtarray.errors import InputError, report
from rtarray.frontend.stft import RATE_HZ
from rtarray.frontend.stream import Frontend
from rtarray.methods import method_named
from rtarray.setup.doctor.watch import ChannelWatch

RING_S, READ_S = 4, 0.512
STALL_S = 0.6
FIRST_RETRY_S, LAST_RETRY_S = 0.25, 1.0
HUNG_S = 5.0
DECODER_WAIT_S = 20  # at the start, and under the units' watchdog
RECEIPT_S = 120


def capture(settings: CaptureSettings, notifier: Notifier) -> None:
    """Until a replay ends, or for ever."""
    is_live, started_at = settings.replay is None, clock.now()
    method_named(settings.method).check(settings.profile.listening)
    with open_uplink(settings.frames, settings.keys, _source_id(settings)) as uplink:
        warm_frontend(settings.method)
        notifier.ready()
        steps = _live(settings, uplink) if is_live else _replayed(settings, started_at)
        for step in filter(None, steps):
            # A live block that cannot go now is dropped; the decoder sees that and reports a gap.
            while not (is_sent := uplink.send(step)) and not is_live:
                uplink.wait(math.inf)
            if is_sent and isinstance(step[-1][0], frames.Block):
                notifier.feed_watchdog()
        # Lingering is not enough: a receiver that is behind discards what a closed peer had sent.
        if not uplink.wait_for_receipt(RECEIPT_S):
            raise InputError("no decoder took the end of the replay; start `rtarray decode` first")


def _source_id(settings: CaptureSettings) -> str:
    if settings.replay:  # a pipe may be live, but nothing tells which one it takes over from
        return secrets.token_hex(8) if is_pipe(settings.replay) and settings.speed else ""
    profile = settings.profile
    where = platform.node(), profile.name, profile.mic_channels, settings.device, settings.method
    return hashlib.sha256(repr(where).encode()).hexdigest()[:16]


def _ring(rate_hz: int, settings: CaptureSettings) -> Ring:
    period = period_frames(rate_hz)
    return Ring(RING_S * rate_hz // period * period, settings.profile.channels)


def _timed(messages: list[frames.Message], frontend: Frontend, ring: Ring) -> list[Timed]:
    return [(m, ring.heard_at - (frontend.seconds - m.emitted_s)) for m in messages]


def _replayed(settings: CaptureSettings, started_at: float) -> Iterator[list[Timed]]:
    assert settings.replay
    with open_recording(settings.replay, settings.profile) as recording:
        rate_hz = recording.rate_hz
        frontend = Frontend(
            settings.profile, rate_hz, method_named(settings.method), settings.audio
        )
        ring = _ring(rate_hz, settings)
        watch = ChannelWatch(frontend, settings.profile, rate_hz, is_live=False)
        yield [(frontend.notice("listening"), clock.now())]
        replay = Replay(recording, settings.speed, ring, started_at)
        while True:
            ring.wait(frontend.frames_wanted, STALL_S)
            has_ended = replay.has_ended()  # asked first, or the last block could slip in unread
            lost, samples = ring.read(round(READ_S * rate_hz), 0)
            if lost:
                frontend.skip(lost)
            yield _timed(watch.push(samples), frontend, ring)
            if has_ended and not len(samples):
                yield _timed(watch.finish(), frontend, ring)
                return


def _live(settings: CaptureSettings, uplink: Uplink) -> Iterator[list[Timed]]:
    assert settings.device
    profile, device = settings.profile, Device(settings.device, settings.profile)
    frontend = Frontend(
        profile, RATE_HZ, method_named(settings.method)
    )  # for notices, until the rate is known
    ring, may_fail, retry_s = None, settings.wait, FIRST_RETRY_S
    uplink.wait(DECODER_WAIT_S)  # it may still be compiling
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
            watch = ChannelWatch(frontend, profile, rate_hz, is_live=True)
            for step in _flowing(frontend, ring, watch, rate_hz):
                watch.card_warning = device.trouble
                retry_s = FIRST_RETRY_S
                yield step
            trouble = f"{quoted(settings.device)} has stopped delivering audio"
        except InputError as error:
            # Once it has worked, even a card that returns with the wrong channels is waited for.
            if not (may_fail and (isinstance(error, DeviceAbsentError) or device.has_worked)):
                raise
            trouble = str(error)
        yield [(frontend.notice("interrupted", trouble), clock.now())]
        time.sleep(retry_s)
        retry_s = min(2 * retry_s, LAST_RETRY_S)
        with deadline(HUNG_S, _give_up):
            device.release()


def _flowing(
    frontend: Frontend, ring: Ring, watch: ChannelWatch, rate_hz: int
) -> Iterator[list[Timed]]:
    is_announced, is_flowing = False, True
    while True:
        is_flowing = is_flowing and ring.wait(frontend.frames_wanted, STALL_S)
        lost, samples = ring.read(round(READ_S * rate_hz), 0)
        if not len(samples):
            return
        if lost:
            frontend.skip(lost)
        if not is_announced:
            is_announced = True
            yield [(frontend.notice("listening"), clock.now())]
        yield _timed(watch.push(samples), frontend, ring)


def _give_up() -> None:
    """Behind a frozen sound server PortAudio never returns, and only a new process helps."""
    report("PortAudio has hung")
    os._exit(1)
