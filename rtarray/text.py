"""Users' text files."""

import json
from functools import partial
from itertools import islice
from pathlib import Path

from rtarray.errors import InputError


def read_text(path: Path, most_mib: int) -> str:
    """UTF-8, or the UTF-16 that Windows calls Unicode."""
    try:
        with open(path, "rb") as file:
            # In pieces, since `read` sets aside all that it is asked for.
            content = b"".join(islice(iter(partial(file.read, 1 << 20), b""), most_mib + 1))
        if len(content) > most_mib << 20:
            raise InputError(f"{path} is over {most_mib} MiB, which is the limit; check the path")
        return content.decode(json.detect_encoding(content))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
