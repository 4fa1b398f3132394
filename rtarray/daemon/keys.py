"""CURVE keys, in a folder for each party.

    server/   own.key_secret  server.key  arrays/NAME.key  subscribers/NAME.key
    NAME/     own.key_secret  server.key

An array's key may only send frames, and a subscriber's only receive events.
"""

import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import zmq
import zmq.auth

from rtarray.errors import InputError

Role = Literal["arrays", "subscribers"]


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
        if not server.exists():
            made.append(_new_party(server, server))
            # A hub subscribes to decoders with the key that it shares with them.
            _allow(server, server, "subscribers")
            (server / "arrays").mkdir()
        for role, given in names.items():
            for name in given:
                made.append(_new_party(folder / name, server))
                _allow(folder / name, server, role)
    except OSError as error:
        raise InputError(
            f"cannot use {error.filename}: {error.strerror}; name another folder"
        ) from None
    return made


def _new_party(party: Path, server: Path) -> Path:
    party.mkdir(0o700)
    zmq.auth.create_certificates(party, "own")
    (party / "own.key_secret").chmod(0o600)
    shutil.copy(server / "own.key", party / "server.key")
    return party


def _allow(party: Path, server: Path, role: Role) -> None:
    (server / role).mkdir(exist_ok=True)
    shutil.copy(party / "own.key", server / role / f"{party.name}.key")


def _load(path: Path) -> tuple[bytes, bytes | None]:
    try:
        public, secret = zmq.auth.load_certificate(path)
        if len(public) == 40 and (path.suffix == ".key" or len(secret or b"") == 40):
            return public, secret
    except OSError, ValueError:
        pass
    raise InputError(
        f"cannot read a key in {path}; give --keys one of the folders from `rtarray keys`"
    )


def secure_client(socket: zmq.Socket[bytes], keys: Path) -> None:
    socket.curve_publickey, socket.curve_secretkey = _load(keys / "own.key_secret")  # type: ignore[assignment]
    socket.curve_serverkey = _load(keys / "server.key")[0]


@contextmanager
def secure_server(socket: zmq.Socket[bytes], keys: Path, role: Role) -> Iterator[None]:
    from zmq.auth.thread import ThreadAuthenticator

    secret = _load(keys / "own.key_secret")[1]
    if not (keys / role).is_dir():
        raise InputError(f"{keys} lists no {role}; give --keys the folder named server")
    for path in (keys / role).glob("*.key"):
        _load(path)
    authenticator = ThreadAuthenticator(socket.context)
    authenticator.start()
    try:
        authenticator.configure_curve(role, keys / role)
        socket.curve_secretkey, socket.curve_server = secret, True  # type: ignore[assignment]
        socket.zap_domain = role.encode()
        yield
    finally:
        # With no authenticator libzmq lets in any key, so nobody may connect after it has gone.
        socket.close()
        authenticator.stop()
