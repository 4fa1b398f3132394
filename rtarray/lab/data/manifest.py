"""Tables of audio files, with a header row, as a spreadsheet or an editor saves them."""

import csv
import io
import re
from pathlib import Path

from rtarray.errors import InputError
from rtarray.text import read_text

MAX_MANIFEST_MIB = 256


def read_manifest(path: Path, required: tuple[str, ...], split: str | None) -> list[dict[str, str]]:
    """The rows, with `path` made absolute. Where there is a `split` column, only that split's."""
    text = read_text(path, MAX_MANIFEST_MIB)
    delimiter = max("\t,;", key=text.lstrip().partition("\n")[0].__contains__)
    try:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
        lines = [[cell.strip() for cell in line] for line in reader]
    except csv.Error as error:
        raise InputError(
            f"cannot read {path}: {error}; close or remove each quotation mark"
        ) from None
    numbered = [(number, line) for number, line in enumerate(lines, 1) if any(line)]
    header = (
        ["_".join(re.findall(r"[a-z0-9]+", cell.lower())) for cell in numbered[0][1]]
        if numbered
        else []
    )
    for column in required:
        if header.count(column) != 1:
            raise InputError(
                f"{path} needs one column named {column}; start it with a "
                f"header row that has {', '.join(required)}"
            )
    rows = []
    for number, line in numbered[1:]:
        if any(line[len(header) :]):
            raise InputError(
                f"{path}, line {number}: more cells than the header; "
                f"quote any cell that holds {delimiter!r}"
            )
        row = dict(zip(header, line + [""] * len(header), strict=False))
        if split and row.get("split", split).lower() != split:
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
