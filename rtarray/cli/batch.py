"""Many recordings on every core, with the events in the order that one core would give."""

import multiprocessing
import os
import queue
import signal
from collections.abc import Callable, Generator, Iterator
from itertools import islice
from multiprocessing.process import BaseProcess
from multiprocessing.queues import Queue

from rtarray.errors import InputError
from rtarray.events import Event

BATCH_EVENTS = 100
AHEAD_BATCHES = 1000  # that a worker holds while an earlier recording is still being printed

Job = Callable[[int], Iterator[Event]]


def in_order(job: Job, count: int) -> Generator[Iterator[Event]]:
    """`job(0)`, `job(1)` and so on. Use each up in turn. It forks, so start no thread first."""
    cores = min(count, len(os.sched_getaffinity(0)))
    if cores == 1:
        yield from map(job, range(count))
        return
    context, workers = multiprocessing.get_context("fork"), []
    try:
        for first in range(cores):
            results = context.Queue(AHEAD_BATCHES)
            arguments = (job, range(first, count, cores), results)
            worker = context.Process(target=_work, args=arguments, daemon=True)
            worker.start()
            workers.append((worker, results))
        for index in range(count):
            yield _collected(*workers[index % cores])
    finally:
        for worker, _ in workers:
            worker.kill()


def _work(job: Job, indices: range, results: Queue[list[Event] | InputError]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = os.getppid()
    try:
        for events in map(job, indices):
            while batch := list(islice(events, BATCH_EVENTS)):
                if os.getppid() != parent:
                    os._exit(1)
                results.put(batch)
            results.put([])
    except InputError as error:
        results.put(error)


def _collected(worker: BaseProcess, results: Queue[list[Event] | InputError]) -> Iterator[Event]:
    while True:
        is_alive = worker.is_alive()
        try:
            batch = results.get(timeout=1)
        except queue.Empty:
            if is_alive:
                continue
            raise RuntimeError(f"a worker ended with status {worker.exitcode}") from None
        if isinstance(batch, InputError):
            raise batch
        if not batch:
            return
        yield from batch
