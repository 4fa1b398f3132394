"""WAV files whose header does not give their length: from a pipe, or from a recorder that died.

libsndfile takes a length of zero at its word, and never reads past one that is a placeholder. So
the header tells only the format, and the rest is read as raw samples.
"""

import io
import os
import struct
from typing import IO, Any

import soundfile

MOST_HEADER_BYTES = 1 << 20
PLACEHOLDER = 0x7FF00000  # and above: what arecord, sox and ffmpeg write until they know better


def read_header(file: IO[bytes]) -> bytes | None:
    """All before a WAV file's first sample. It reads no further, so it suits a pipe."""

    def read(count: int) -> bytes:
        content = b""
        while len(content) < count and (more := file.read(count - len(content))):
            content += more
        return content

    header = read(12)
    if header[:4] not in (b"RIFF", b"RF64") or header[8:] != b"WAVE":
        return None
    while len(chunk := read(8)) == 8:
        name, length = struct.unpack("<4sI", chunk)
        if name == b"data":
            return header + chunk
        if len(header) + length > MOST_HEADER_BYTES:
            break
        header += chunk + read(length + length % 2)
    return None


def is_unfinished(header: bytes, file: IO[bytes]) -> bool:
    """Whether samples go on past where the header says that they end."""
    whole, length = int.from_bytes(header[4:8], "little"), int.from_bytes(header[-4:], "little")
    if header[12:16] == b"ds64" and len(header) > 36:
        whole, length = struct.unpack("<QQ", header[20:36])
    size, end = os.fstat(file.fileno()).st_size, len(header) + length
    if whole + 8 == size or end + 8 >= size:
        return False
    is_tag = os.pread(file.fileno(), 3, end + length % 2).isalnum()
    return length == 0 or length >= PLACEHOLDER or (whole + 8 <= end + 1 and not is_tag)


def open_rest(header: bytes, file: IO[bytes]) -> soundfile.SoundFile:
    """Raises ValueError for compressed samples."""
    info = soundfile.info(io.BytesIO(header + bytes(1024)))
    rest = _From(file, len(header)) if file.seekable() else os.dup(file.fileno())
    return soundfile.SoundFile(
        rest, "r", info.samplerate, info.channels, info.subtype, "LITTLE", "RAW"
    )


class _From:
    """A file without its first bytes."""

    def __init__(self, file: Any, start: int) -> None:
        self._file, self._start, self.readinto = file, start, file.readinto

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset + self._start * (whence == os.SEEK_SET), whence) - self._start

    def tell(self) -> int:
        return self._file.tell() - self._start
