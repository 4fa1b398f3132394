"""Telling a running daemon what to expect: the client's end."""

import os
import socket
from pathlib import Path
from typing import Unpack

import msgspec
import zmq

from rtarray.daemon.transport import SERVICE_CONTROL, check_use_of_keys, connected, default_endpoint
from rtarray.errors import InputError
from rtarray.expectation import Expected, Reply, Request, checked

TIMEOUT_S = 5.0


def ask(request: Request, endpoint: str, keys: Path | None) -> Reply:
    """On a socket of its own, so that no request is left queued to take effect later."""
    with connected(zmq.REQ, endpoint, keys, {zmq.LINGER: 0, zmq.IMMEDIATE: 1}) as link:
        if link.socket.poll(int(1000 * TIMEOUT_S), zmq.POLLOUT):
            link.socket.send(msgspec.json.encode(request))
            if link.socket.poll(int(1000 * TIMEOUT_S)):
                return msgspec.json.decode(link.socket.recv(), type=Reply)
        link.tend()
        raise InputError(
            link.trouble or f"no daemon answers at {endpoint}; start one, or name another"
        )


def running_daemon() -> str:
    """The control endpoint of this user's daemon or, if only the system has one, of that."""
    own = default_endpoint("control")
    return SERVICE_CONTROL if not _answers(own) and _answers(SERVICE_CONTROL) else own


def _answers(endpoint: str) -> bool:
    """A daemon that was killed leaves its socket behind."""
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(endpoint.removeprefix("ipc://")) == 0


def expect(
    control: str | None = None,
    *,
    keys: str | os.PathLike[str] | None = None,
    array: str | None = None,
    **expected: Unpack[Expected],
) -> tuple[str, ...]:
    """Replace what the daemon expects of one array, or of all. With nothing, it returns to the
    profile. Once the change holds, this returns the names of the arrays that it concerns.
    """
    folder = Path(keys) if keys else None
    check_use_of_keys(folder, control)
    reply = ask(checked(Request, {**expected, "array": array}), control or running_daemon(), folder)
    if not reply.ok:
        raise InputError(reply.error)
    return reply.arrays


async def expect_async(
    control: str | None = None,
    *,
    keys: str | os.PathLike[str] | None = None,
    array: str | None = None,
    **expected: Unpack[Expected],
) -> tuple[str, ...]:
    """`expect`, for asyncio."""
    import asyncio

    return await asyncio.to_thread(expect, control, keys=keys, array=array, **expected)
