"""The one exception that users are meant to read."""

import sys

BAD_INPUT = 2  # exit status


class InputError(Exception):
    """Something the user can mend. The message is one line: the cause, then the cure."""


def printable(text: str) -> str:
    """Text from a file or a peer, with no way left to break a line or command a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def report(error: object) -> None:
    print(f"rtarray: {printable(str(error))}", file=sys.stderr, flush=True)
