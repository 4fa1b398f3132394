"""Progress on standard error."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import rich.progress
from rich.console import Console

Item = TypeVar("Item")
console = Console(stderr=True, markup=False, highlight=False, log_path=False)


def track(items: Sequence[Item], description: str) -> Iterable[Item]:
    return rich.progress.track(items, description, console=console, refresh_per_second=1)
