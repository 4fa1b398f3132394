"""WAV files whose recorder was killed before it wrote the length.

libsndfile copes with a length that is too large, but takes a length of zero at its word.
"""

import io
import os
import struct
from pathlib import Path
from typing import Any


class Mended(io.FileIO):
    """The file as it is, except that an unwritten length reads as the greatest there can be."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.length_at = self._unwritten_length() if path.is_file() else None

    def _unwritten_length(self) -> int | None:
        size, offset = os.fstat(self.fileno()).st_size, 12
        head = os.pread(self.fileno(), 12, 0)
        if head[:4] + head[8:] != b"RIFFWAVE" or int.from_bytes(head[4:8], "little") + 8 == size:
            return None
        while offset + 8 < min(size, 1 << 20):
            name, length = struct.unpack("<4sI", os.pread(self.fileno(), 8, offset))
            if name == b"data":
                return None if length else offset + 4
            offset += 8 + length + length % 2
        return None

    def readinto(self, buffer: Any) -> int:
        start, count = self.tell(), super().readinto(buffer) or 0
        if self.length_at is not None:
            for at in range(max(start, self.length_at), min(start + count, self.length_at + 4)):
                memoryview(buffer).cast("B")[at - start] = 0xFF
        return count
