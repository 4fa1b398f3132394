"""CURVE keys, in a folder for each party.

    server/   own.key_secret  server.key  ROLE/NAME.key
    NAME/     own.key_secret  server.key

An array's key may only send frames, a subscriber's only receive events, and a controller's only say
what is expected.
"""

import logging
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import zmq
import zmq.auth

from rtarray.errors import InputError

Role = Literal["arrays", "subscribers", "controllers"]

log = logging.getLogger(__name__)


def make_keys(folder: Path, names: Mapping[Role, Sequence[str]]) -> list[Path]:
    """The new folders. A server's that is there already keeps its key and learns the new ones."""
    server, clients = folder / "server", [name for given in names.values() for name in given]
    for name in clients:
        if not re.fullmatch(r"\w[\w.-]{0,60}", name) or name == "server" or clients.count(name) > 1:
            raise InputError(f"{name!r} cannot name a key; give each another word than 'server'")
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists; give another name, or remove it")
    made = []
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        # Each party appears whole or not at all, even on a full disk.
        with tempfile.TemporaryDirectory(prefix=".new-", dir=folder) as scratch:
            if not server.exists():
                new = Path(scratch, "server")
                _new_party(new, new)
                # A hub subscribes to decoders with the key that it shares with them.
                _allow(new, new, "subscribers")
                (new / "arrays").mkdir()
                made.append(new.rename(server))
            for name in ("own.key", "own.key_secret"):
                _load(server / name)
            if names.get("controllers"):  # a hub passes their requests on
                _allow(server, server, "controllers")
            for role, given in names.items():
                for name in given:
                    new = Path(scratch, name)
                    _new_party(new, server)
                    _allow(new, server, role)
                    made.append(new.rename(folder / name))
    except OSError as error:
        raise InputError(
            f"cannot write keys in {folder}: {error.strerror}; check the path and the disk"
        ) from None
    return made


def _new_party(party: Path, server: Path) -> None:
    party.mkdir(0o700)
    zmq.auth.create_certificates(party, "own")
    (party / "own.key_secret").chmod(0o600)
    shutil.copy(server / "own.key", party / "server.key")


def _allow(party: Path, server: Path, role: Role) -> None:
    (server / role).mkdir(exist_ok=True)
    Path(shutil.copy(party / "own.key", party / "listed")).rename(
        server / role / f"{party.name}.key"
    )


def _load(path: Path) -> tuple[bytes, bytes | None]:
    try:
        path.stat()  # pyzmq takes a file that it may not reach for one that is not there
        public, secret = zmq.auth.load_certificate(path)
        if len(public) == 40 and (path.suffix == ".key" or len(secret or b"") == 40):
            return public, secret
    except PermissionError:
        raise InputError(f"this user may not read {path}; make it the folder's owner") from None
    except OSError, ValueError:
        pass
    raise InputError(
        f"cannot read a key in {path}; give --keys one of the folders from `rtarray keys`"
    )


def secure_client(socket: zmq.Socket[bytes], keys: Path) -> None:
    socket.curve_publickey, socket.curve_secretkey = _load(keys / "own.key_secret")  # type: ignore[assignment]
    socket.curve_serverkey = _load(keys / "server.key")[0]


class _AllowList:
    def __init__(self, folder: Path) -> None:
        self._folder, self._keys = folder, {_load(path)[0] for path in folder.glob("*.key")}
        self._refusals = 0

    def callback(self, domain: str, key: bytes) -> bool:
        """For pyzmq's authenticator."""
        if key not in self._keys:
            self._refusals += 1
            if self._refusals.bit_count() == 1:  # ever more rarely
                log.warning(
                    "refused the key %s (%d so far); to allow it, put it in %s and restart",
                    key.decode(), self._refusals, self._folder,
                )  # fmt: skip
        return key in self._keys


@contextmanager
def secure_server(socket: zmq.Socket[bytes], keys: Path, role: Role) -> Iterator[None]:
    from zmq.auth.thread import ThreadAuthenticator

    secret = _load(keys / "own.key_secret")[1]
    if not (keys / role).is_dir():
        raise InputError(
            f"{keys} lists no {role}; give --keys the folder named server, with one in it"
        )
    allowed = _AllowList(keys / role)
    authenticator = ThreadAuthenticator(socket.context)
    authenticator.start()
    try:
        authenticator.configure_curve_callback(role, allowed)
        socket.curve_secretkey, socket.curve_server = secret, True  # type: ignore[assignment]
        socket.zap_domain = role.encode()
        yield
    finally:
        # With no authenticator libzmq lets in any key, so nobody may connect after it has gone.
        socket.close()
        authenticator.stop()
