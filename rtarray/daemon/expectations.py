"""What programs expect of each array, kept in a file so that a restart forgets none of it."""

import os
from pathlib import Path

import msgspec

from rtarray.errors import InputError
from rtarray.expectation import Expectation

ALL = ""  # which is no array's name


class Expectations:
    """With no `path`, they last as long as the process."""

    def __init__(self, path: Path | None = None) -> None:
        self._path, self._of = path, dict[str, Expectation]()
        if path and path.exists():
            try:
                self._of = msgspec.json.decode(path.read_bytes(), type=dict[str, Expectation])
            except (OSError, msgspec.DecodeError) as error:
                # Going on without it could unmute an array.
                raise InputError(f"cannot read {path}: {error}; remove it") from None

    def of(self, array: str) -> Expectation:
        return self._of.get(array, self._of.get(ALL, Expectation()))

    def set(self, array: str | None, expectation: Expectation) -> None:
        """Raises OSError, and changes nothing, if it cannot be kept."""
        changed = {ALL: expectation} if array is None else self._of | {array: expectation}
        if self._path:
            unfinished = self._path.with_suffix(".part")
            with open(
                unfinished, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)
            ) as file:
                file.write(msgspec.json.encode(changed))
            unfinished.replace(self._path)
        self._of = changed
