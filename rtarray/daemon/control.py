"""The socket on which programs say what they expect: the server's end."""

import hashlib
import logging
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
import zmq

from rtarray.daemon.controller import ask
from rtarray.daemon.transport import Socket, bound, default_endpoint
from rtarray.errors import InputError
from rtarray.expectation import Reply, Request
from rtarray.frames import MAX_MESSAGE_BYTES

log = logging.getLogger(__name__)


def beside(publish: str) -> str:
    """The default endpoint. It is never on the network, and as private as the events."""
    return (
        f"{publish.rpartition('/')[0]}/control"
        if publish.startswith("ipc:///")
        else default_endpoint("control")
    )


@contextmanager
def open_control(endpoint: str, is_default: bool, keys: Path | None) -> Iterator[Socket | None]:
    """Two daemons may publish in one folder, where only the first can have the default."""
    with ExitStack() as stack:
        try:
            socket = stack.enter_context(bound(zmq.ROUTER, endpoint, keys, "controllers", {}))
        except InputError as error:
            if not is_default:
                raise
            log.warning("%s with --control. Until then this daemon takes no `expect`", error)
            socket = None
        yield socket


def reply_to(data: bytes, answer: Callable[[Request], Reply]) -> bytes:
    """JSON, in and out."""
    try:
        if len(data) > MAX_MESSAGE_BYTES:
            raise ValueError(
                f"the request is over {MAX_MESSAGE_BYTES >> 20} MiB; give fewer phrases"
            )
        reply = answer(msgspec.json.decode(data, type=Request))
    except (ValueError, InputError, RecursionError) as error:
        reply = Reply(False, error=str(error)[:1000])
    return msgspec.json.encode(reply)


def serve(socket: Socket, answer: Callable[[Request], Reply]) -> None:
    """One request. Call it when the socket is readable."""
    *envelope, data = socket.recv_multipart()
    socket.send_multipart([*envelope, reply_to(data, answer)])


def forward(request: Request, decoders: Sequence[str], keys: Path | None) -> Reply:
    """For a hub. Every decoder must take the request before any is told to follow it."""
    trial = msgspec.structs.replace(request, dry_run=True)
    replies = [ask(trial, decoder, keys) for decoder in decoders]
    concerned = [
        d for d, r in zip(decoders, replies, strict=True) if request.array is None or r.arrays
    ]
    refusals = [
        r
        for d, r in zip(decoders, replies, strict=True)
        if not r.ok and (d in concerned or not concerned)
    ]
    if not refusals and not request.dry_run:
        replies = [ask(request, decoder, keys) for decoder in concerned]
        refusals = [reply for reply in replies if not reply.ok]
    return refusals[0] if refusals else Reply(True, tuple(a for r in replies for a in r.arrays))


@contextmanager
def forwarding(endpoint: str, decoders: Sequence[str], keys: Path | None) -> Iterator[None]:
    """In a thread, since a decoder that is away must not hold up the events of the others."""
    is_over = threading.Event()

    def pass_on(socket: Socket) -> None:
        while not is_over.is_set():
            if socket.poll(200):
                serve(socket, lambda request: forward(request, decoders, keys))

    with bound(zmq.ROUTER, endpoint, keys, "controllers", {}) as socket:
        thread = threading.Thread(target=pass_on, args=[socket])
        thread.start()
        try:
            yield
        finally:
            is_over.set()
            thread.join()


def expectations_file(control: str, frames: str) -> Path:
    """Among the sockets, so that it is kept in memory and lasts no longer than they do."""
    name = f"expected-{hashlib.sha256(frames.encode()).hexdigest()[:8]}.json"
    if control.startswith("ipc://"):
        return Path(control.removeprefix("ipc://")).with_name(name)
    service = os.environ.get("RUNTIME_DIRECTORY")
    return Path(service, name) if service else Path(default_endpoint(name).removeprefix("ipc://"))
