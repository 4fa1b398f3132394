"""The decoder process: frames from any number of capture processes in, events out."""

import time
from collections.abc import Iterator

import zmq

from rtarray.daemon.control import open_control, serve
from rtarray.daemon.memory import keep_room_for_utterances
from rtarray.daemon.publisher import Publisher, open_publisher
from rtarray.daemon.router import Router
from rtarray.daemon.service import Notifier
from rtarray.daemon.settings import DecodeSettings
from rtarray.daemon.transport import Socket, bound, is_readable, receive_parts, send_parts
from rtarray.daemon.warmup import warm_decoder
from rtarray.daemon.worker import Worker
from rtarray.decoding.phrases import Phrases
from rtarray.events import Event
from rtarray.expectation import Reply, Request
from rtarray.methods.loading import load_recogniser

QUEUE_STEPS = 32
TEND_S = 0.5


def decode(settings: DecodeSettings, notifier: Notifier) -> None:
    """For ever."""
    recogniser, keys = load_recogniser(settings.method, settings.model), settings.keys
    options = {zmq.RCVHWM: QUEUE_STEPS, zmq.TCP_KEEPALIVE: 1, zmq.TCP_KEEPALIVE_IDLE: 10}
    with open_publisher(settings.publish, keys) as publisher:
        keep_room_for_utterances()
        warm_decoder(recogniser)
        if recogniser.takes_phrases:
            Phrases(["yes"])  # which loads their parser, so that the first request need not
        worker = Worker()
        router = Router(recogniser, worker.submit, settings.expectations)
        with (
            bound(zmq.ROUTER, settings.frames, keys, "arrays", options) as inlet,
            open_control(settings.control, settings.is_control_default, keys) as control,
        ):
            notifier.ready()
            _serve(router, worker, inlet, control, publisher, notifier)


def _waking_time() -> Iterator[float]:
    """Seconds in which this process ran. If it was frozen, no source is to blame for silence."""
    awake_s, then = 0.0, time.monotonic()
    while True:
        now = time.monotonic()
        awake_s, then = awake_s + min(now - then, 2 * TEND_S), now
        yield awake_s


def _serve(
    router: Router,
    worker: Worker,
    inlet: Socket,
    control: Socket | None,
    publisher: Publisher,
    notifier: Notifier,
) -> None:
    poller, clock, tended_at, deferred = zmq.Poller(), _waking_time(), 0.0, 0
    poller.register(inlet, zmq.POLLIN)
    poller.register(publisher.socket, zmq.POLLIN)
    poller.register(worker.descriptor, zmq.POLLIN)
    if control:
        poller.register(control, zmq.POLLIN)

    def answer(request: Request) -> Reply:
        reply, statuses = router.expect(request, now)
        out.extend(statuses)
        return reply

    while True:
        readable, now = dict(poller.poll(int(1000 * TEND_S))), next(clock)
        out: list[Event] = []
        publisher.tend(publisher.socket in readable)
        if worker.descriptor in readable:
            worker.acknowledge()
            out += router.collect()
        if inlet in readable:
            sender, *parts = receive_parts(inlet)
            for part in parts:
                routed, reply = router.push(part, now)
                out += routed
                if reply is not None:
                    send_parts(inlet, [sender, reply])
        # What is still queued was said before the request, so that goes first.
        if control and control in readable:
            deferred = deferred + 1 if is_readable(inlet) and deferred < QUEUE_STEPS else 0
            if not deferred:
                serve(control, answer)
        if now - tended_at > TEND_S:
            notifier.feed_watchdog()
            if not is_readable(inlet):  # a source is not silent just because this process is behind
                out, tended_at = out + router.expire(now), now
        for event in out:
            publisher.publish(event)
