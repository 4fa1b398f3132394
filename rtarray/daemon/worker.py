"""The thread in which the second pass runs, so that frames never wait for it."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor


class Worker:
    """Does jobs in order. Its file descriptor becomes readable when one is done."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "second-pass")
        self.descriptor = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)

    def submit[Result](self, job: Callable[[], Result]) -> Future[Result]:
        future = self._executor.submit(job)
        future.add_done_callback(lambda _: os.eventfd_write(self.descriptor, 1))
        return future

    def acknowledge(self) -> None:
        os.eventfd_read(self.descriptor)
