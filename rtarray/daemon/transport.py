"""ZeroMQ endpoints: the defaults, what is allowed, and binding without taking over another's."""

import fcntl
import logging
import math
import os
import re
import stat
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import zmq
from zmq.utils.monitor import recv_monitor_message

from rtarray.daemon.keys import Role, secure_client, secure_server
from rtarray.errors import InputError
from rtarray.frames import MAX_MESSAGE_BYTES

SERVICE_EVENTS = "ipc:///run/rtarray/events"  # where the systemd units publish
SERVICE_CONTROL = "ipc:///run/rtarray/control"
LINGER_MS = 500
RETRY_S = 1.0
# Without these, TCP takes many minutes to notice a cut link, and as long to try it again.
NOTICES_CUTS = {
    zmq.TCP_KEEPALIVE: 1,
    zmq.TCP_KEEPALIVE_IDLE: 1,
    zmq.TCP_KEEPALIVE_INTVL: 1,
    zmq.TCP_MAXRT: 3000,
    zmq.CONNECT_TIMEOUT: 1000,
}
_LOOPBACK = re.compile(r"tcp://(127(\.\d{1,3}){3}|localhost|\[::1\]):\d{1,5}")
_WATCHED = (
    zmq.EVENT_DISCONNECTED
    | zmq.EVENT_HANDSHAKE_SUCCEEDED
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
)

log = logging.getLogger(__name__)

Socket = zmq.Socket[bytes]
Options = Mapping[zmq.SocketOption, int]


# pyzmq's own forms of the next three work on enums, which takes most of their time.
_MORE, _AT_ONCE = int(zmq.SNDMORE | zmq.DONTWAIT), int(zmq.DONTWAIT)


def is_readable(socket: Socket) -> bool:
    return bool(zmq.zmq_poll([(socket, 1)], 0))


def send_parts(socket: Socket, parts: Sequence[bytes]) -> None:
    """Raises zmq.Again rather than wait."""
    for part in parts[:-1]:
        socket.send(part, _MORE)
    socket.send(parts[-1], _AT_ONCE)


def receive_parts(socket: Socket) -> list[bytes]:
    parts = [socket.recv(copy=False)]
    while parts[-1].more:
        parts.append(socket.recv(copy=False))
    return [part.bytes for part in parts]


def default_endpoint(name: str) -> str:
    """A socket in a folder that only this user can enter."""
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    folder = (
        Path(runtime, "rtarray")
        if runtime
        else Path(tempfile.gettempdir(), f"rtarray-{os.getuid()}")
    )
    try:
        folder.mkdir(0o700, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot make {folder}: {error.strerror}; correct XDG_RUNTIME_DIR"
        ) from None
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise InputError(f"{folder} is not a folder private to you; remove it, or name an endpoint")
    return f"ipc://{folder / name}"


def check_endpoint(endpoint: str, keys: Path | None) -> str:
    if re.fullmatch(r"ipc://[^@*].*", endpoint) or _LOOPBACK.fullmatch(endpoint):
        return endpoint.replace("tcp://localhost:", "tcp://127.0.0.1:")
    if not re.fullmatch(r"tcp://.+:\d+", endpoint):
        raise InputError(f"{endpoint!r} is not an endpoint; give ipc://PATH or tcp://HOST:PORT")
    if not keys:
        raise InputError(
            f"{endpoint} would put digits on the network unencrypted; "
            "make keys with `rtarray keys` and give --keys, or use tcp://127.0.0.1:PORT"
        )
    return endpoint


def check_use_of_keys(keys: Path | None, *endpoints: str | None) -> None:
    if keys and not any((endpoint or "").startswith("tcp") for endpoint in endpoints):
        raise InputError("keys guard tcp:// endpoints only; name one, or leave the keys out")


@contextmanager
def _socket(kind: int, endpoint: str, options: Options) -> Iterator[Socket]:
    is_local = endpoint.startswith("ipc") or _LOOPBACK.fullmatch(endpoint)
    # libzmq hangs up without a word on a message past its limit, and then nobody can count it. So
    # there is one only where a stranger could fill the memory before showing a key.
    usual = {
        zmq.LINGER: LINGER_MS,
        zmq.MAXMSGSIZE: -1 if is_local else 4 * MAX_MESSAGE_BYTES,
        zmq.IPV6: "[" in endpoint,
    }
    if is_local:  # no link to cut
        options = {option: value for option, value in options.items() if option not in NOTICES_CUTS}
    with zmq.Context() as context, context.socket(kind) as socket:
        for option, value in {**usual, **options}.items():
            socket.setsockopt(option, value)
        yield socket


class Link:
    """A socket that connects to one endpoint, and goes on trying even if its key is refused."""

    def __init__(self, socket: Socket, monitor: Socket, endpoint: str) -> None:
        self.socket, self._monitor, self.endpoint = socket, monitor, endpoint
        self.trouble, self._retry_at, self._hang_ups = "", math.inf, 0

    def tend(self) -> bool:
        """Call it every second or so. Returns whether the connection has been lost meanwhile."""
        was_lost = False
        while is_readable(self._monitor):
            event = recv_monitor_message(self._monitor)["event"]
            was_lost |= event == zmq.EVENT_DISCONNECTED
            if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self.trouble, self._retry_at, self._hang_ups = "", math.inf, 0
            elif event == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
                self._fail("refused the key; list it among the server's keys, and restart that")
            elif event != zmq.EVENT_DISCONNECTED:
                self._hang_ups += 1  # once, it may only be a server that was stopping
                if event == zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL or self._hang_ups > 2:
                    self._fail(
                        "refused the handshake; give both ends --keys from one `rtarray keys`"
                    )
        if time.monotonic() > self._retry_at:
            # After a refusal libzmq gives the endpoint up, and ignores a second `connect`.
            self._retry_at = math.inf
            with suppress(zmq.ZMQError):
                self.socket.disconnect(self.endpoint)
            self.socket.connect(self.endpoint)
        return was_lost

    def _fail(self, cause: str) -> None:
        self._retry_at = min(self._retry_at, time.monotonic() + RETRY_S)
        if self.trouble != (trouble := f"{self.endpoint} {cause}"):
            self.trouble = trouble
            log.warning("%s", trouble)


@contextmanager
def connected(kind: int, endpoint: str, keys: Path | None, options: Options) -> Iterator[Link]:
    endpoint = check_endpoint(endpoint, keys)
    with _socket(kind, endpoint, options) as socket, socket.get_monitor_socket(_WATCHED) as monitor:
        try:
            if keys and endpoint.startswith("tcp"):
                secure_client(socket, keys)
            socket.connect(endpoint)
        except zmq.ZMQError as error:
            raise InputError(
                f"cannot connect to {endpoint}: {error.strerror}; name another"
            ) from None
        try:
            yield Link(socket, monitor, endpoint)
        finally:
            socket.disable_monitor()


@contextmanager
def bound(
    kind: int, endpoint: str, keys: Path | None, role: Role, options: Options
) -> Iterator[Socket]:
    """An ipc socket is open to its owner and group only, and a tcp one to the keys of `role`."""
    endpoint = check_endpoint(endpoint, keys)
    with ExitStack() as stack:
        mask = os.umask(0o007)
        try:
            if endpoint.startswith("ipc://"):
                # libzmq deletes whatever is at the path, be it a file or another daemon's socket.
                path = Path(endpoint.removeprefix("ipc://"))
                if path.exists() and not path.is_socket():
                    raise InputError(f"{path} exists and is not a socket; name another endpoint")
                lock = stack.enter_context(open(f"{path}.lock", "a"))
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            socket = stack.enter_context(_socket(kind, endpoint, options))
            if keys and endpoint.startswith("tcp"):
                stack.enter_context(secure_server(socket, keys, role))
            socket.bind(endpoint)
        except BlockingIOError:
            raise InputError(
                f"another rtarray has {endpoint}; stop it, or name another endpoint"
            ) from None
        except (OSError, zmq.ZMQError) as error:
            raise InputError(
                f"cannot bind {endpoint}: {error.strerror}; name another endpoint"
            ) from None
        finally:
            os.umask(mask)
        yield socket
