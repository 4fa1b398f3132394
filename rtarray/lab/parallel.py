"""Independent jobs on every core."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from rtarray.lab.progress import track

_jobs: list[Callable[[Any], Any]] = []  # a forked worker inherits these, with all that they hold


def _work(item: Any) -> Any:
    return _jobs[-1](item)


def in_parallel[Item, Result](
    job: Callable[[Item], Result], items: Sequence[Item], description: str
) -> Iterator[Result]:
    """The results, in order."""
    _jobs.append(job)
    pool = ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork"))
    try:
        futures = [pool.submit(_work, item) for item in items]
        yield from (future.result() for future in track(futures, description))
    finally:
        pool.shutdown(cancel_futures=True)
        _jobs.pop()
