"""A model as plain data, and its file format: a NumPy archive with a JSON header. No pickles."""

import zipfile
import zlib
from dataclasses import dataclass
from typing import IO

import msgspec
import numpy as np

from rtarray.acoustic.rules import Rules
from rtarray.acoustic.units import Unit

FORMAT = (
    4  # adds the second pass and acceptance, which take the place of the reviewer and the rules
)
MAX_BYTES = 256 << 20  # unpacked


class _Version(msgspec.Struct):
    format: int


class _Header(_Version):
    method: str
    units: tuple[Unit, ...]
    rules: Rules | None


@dataclass(frozen=True)
class Model:
    method: str
    units: tuple[Unit, ...]
    rules: Rules | None
    arrays: dict[str, np.ndarray]

    def write(self, file: IO[bytes]) -> None:
        header = msgspec.json.encode(_Header(FORMAT, self.method, self.units, self.rules))
        np.savez(file, allow_pickle=False, header=np.frombuffer(header, np.uint8), **self.arrays)

    @staticmethod
    def read(file: IO[bytes]) -> Model:
        """Raises ValueError, with the cause, for anything but a model."""
        try:
            with zipfile.ZipFile(file) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                    raise ValueError(f"it unpacks to over {MAX_BYTES >> 20} MiB")
            file.seek(0)
            arrays = dict(np.load(file, allow_pickle=False))
            header = arrays.pop("header").tobytes()
        except zipfile.BadZipFile, zlib.error, EOFError, KeyError, AttributeError, MemoryError:
            raise ValueError("it is damaged, or is not a model file") from None
        version = msgspec.json.decode(header, type=_Version).format
        if not 1 <= version <= FORMAT:
            raise ValueError(f"it has format {version}, from a newer rtarray")
        if not all(isinstance(a, np.ndarray) for a in arrays.values()):
            raise ValueError("it has a member that is not an array")
        if not all(a.dtype.kind in "fi" and np.isfinite(a).all() for a in arrays.values()):
            raise ValueError("it holds values that are not finite numbers")
        known = msgspec.json.decode(header, type=_Header)
        if version == 1 and known.method == "auto":
            arrays["first"] = _from_80_features(arrays["first"])
        return Model(known.method, known.units, known.rules, arrays)


def _from_80_features(first: np.ndarray) -> np.ndarray:
    """Format 2 appends 60 features to each of a step's two frames. Older networks ignore them."""
    by_frame = first.reshape(2, 80, -1)
    return np.pad(by_frame, ((0, 0), (0, 60), (0, 0))).reshape(280, -1)
