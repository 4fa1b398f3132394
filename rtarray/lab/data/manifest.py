"""Tables of audio files, with a header row, as a spreadsheet or an editor saves them."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from rtarray.errors import InputError
from rtarray.text import read_text

MAX_MANIFEST_MIB = 256
MOST_TITLE_LINES = 100  # that are not blank, above the header
MOST_HEADER = 100_000  # characters
DELIMITERS = "\t,;|"


def read_manifest(path: Path, required: tuple[str, ...], split: str | None) -> list[dict[str, str]]:
    """The rows, with `path` made absolute. Where there is a `split` column, only that split's."""
    text = read_text(path, MAX_MANIFEST_MIB)
    if "\0" in text:
        raise InputError(f"{path} holds a NUL character; save it as CSV or tab-separated text")
    header, delimiter, end = _header(text, path, required)
    rows = []
    for number, line in _records(text, end, delimiter, path):
        if any(line[len(header) :]):
            raise InputError(
                f"{path}, line {number}: more cells than the header; "
                f"quote any cell that holds {delimiter!r}"
            )
        row = dict(zip(header, line + [""] * len(header), strict=False))
        if split and _key(row.get("split", split)) != _key(split):
            continue
        audio = (path.parent / row["path"].replace("\\", "/")).resolve()
        if not audio.is_file():
            raise InputError(
                f"{path}, line {number}: there is no file {audio}; "
                "paths start at the manifest's folder"
            )
        rows.append(row | {"path": str(audio)})
    if not rows:
        raise InputError(f"{path} has no rows{f' in the split {split}' if split else ''}; add some")
    return rows


def _key(label: str) -> str:
    """A column's or a split's name, however it was typed."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", label).lower()))


def _header(text: str, path: Path, required: tuple[str, ...]) -> tuple[list[str], str, int]:
    """The first line that names the columns, its delimiter, and where it ends. Titles and Excel's
    `sep=` come before it.
    """
    missing = list(required)
    for line in islice(re.finditer(r"\S[^\r\n]*", text), MOST_TITLE_LINES):
        start = max(text.rfind(end, 0, line.start()) for end in "\r\n") + 1
        delimiter = max(DELIMITERS, key=line[0].count)
        cells = next(csv.reader([text[start : line.end()][:MOST_HEADER]], delimiter=delimiter))
        names = [_key(cell) for cell in cells]
        missing = min(missing, [name for name in required if names.count(name) != 1], key=len)
        if not missing:
            return names, delimiter, line.end()
    raise InputError(
        f"{path} needs one column named {missing[0]}; start it with a "
        f"header row that has {', '.join(required)}"
    )


def _records(text: str, start: int, delimiter: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Those from `start` on that are not blank, each after its line's number."""
    above = text.count("\n", 0, start) or text.count("\r", 0, start)
    lines = io.TextIOWrapper(io.BytesIO(text[start:].encode()), "utf-8", newline="")
    reader = csv.reader(lines, delimiter=delimiter, strict=True)
    try:
        for line in filter(any, reader):
            if any(cells := [cell.strip() for cell in line]):
                yield above + reader.line_num, cells
    except csv.Error as error:
        raise InputError(
            f"cannot read {path}: {error}; close or remove each quotation mark"
        ) from None
