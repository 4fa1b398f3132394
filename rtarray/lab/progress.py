"""Progress on standard error."""

from collections.abc import Iterable, Sequence

import rich.progress
from rich.console import Console

console = Console(stderr=True, markup=False, highlight=False, log_path=False)


def track[Item](items: Sequence[Item], description: str) -> Iterable[Item]:
    return rich.progress.track(items, description, console=console, refresh_per_second=1)
