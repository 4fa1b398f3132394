"""The one exception that users are meant to read."""

import os
import sys
from typing import TextIO

BAD_INPUT = 2  # exit status


class InputError(Exception):
    """Something the user can mend. The message is one line: the cause, then the cure."""


def printable(text: str) -> str:
    """Text from a file or a peer, with no way left to break a line or command a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def report(error: object) -> None:
    tell(f"rtarray: {printable(str(error))}")


def tell(line: str) -> None:
    """On standard error. That nobody reads it any longer is no reason to stop."""
    try:
        print(line, file=sys.stderr, flush=True)
    except OSError:
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """What it holds and all that follows, or each later flush would fail too."""
    with open(os.devnull, "wb") as null:
        os.dup2(null.fileno(), stream.fileno())
