"""The most recent frames of a stream, contiguous in memory."""

from typing import Any

import numpy as np

from rtarray.simd.vector import aligned


class History:
    """Holds at least `frames` frames of the given shape; those before the first are zero."""

    def __init__(self, frames: int, shape: tuple[int, ...], dtype: Any = np.float32) -> None:
        self._frames = self._end = frames
        self._buffer = aligned((3 * frames, *shape), dtype)

    def extend(self, count: int) -> np.ndarray:
        """Room for the next `count` frames, for the caller to fill."""
        if self._end + count > len(self._buffer):
            self._buffer[: self._frames] = self.last(self._frames)
            self._end = self._frames
        self._end += count
        return self.last(count)

    def last(self, count: int) -> np.ndarray:
        return self._buffer[self._end - count : self._end]
