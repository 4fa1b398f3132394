"""A figure that becomes a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from rtarray.errors import InputError

SUFFIXES = (".png", ".svg", ".pdf")


@contextmanager
def drawing(path: Path) -> Iterator[Figure]:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(
            f"cannot tell a format from the name {path}; end it in {', '.join(SUFFIXES)}"
        )
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9}):
        figure = Figure(dpi=100, layout="constrained")
        yield figure
        figure.savefig(path)
