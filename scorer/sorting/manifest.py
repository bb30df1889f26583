"""The table that says what became of each file. A later run reads it to know its own copies."""

import csv
import io
import json
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..display.report import rounded_down
from ..errors import StorageError
from ..storage.files import FileKind, replacing
from ..storage.text import as_cell, plain

MANIFEST_NAME = "dino-aesthetic-manifest.csv"
_SAMPLE = 50  # copies that are looked for, to tell where a folder used to be
# For each ending of a name, such as ".png" or ".txt", the hash of what was written under it.
# While a file is being replaced there are two, and an empty one stands for no file.
Written = dict[str, list[str]]


class Row(NamedTuple):
    """One file in the manifest. Paths are absolute here, and relative to the manifest on disk."""

    source: str
    destination: str  # empty if it was not copied
    score: str
    reason: str
    detail: str
    source_version: str
    source_hash: str = ""
    written: Written | None = None  # empty if the file was the user's, and None if it is not known


_COLUMNS = list(Row._fields)
_COLUMNS_2 = _COLUMNS[:6]  # of format 2, whose paths are absolute


def version_of(path: str | Path) -> str:
    """The file's size and time, or nothing if there is no such file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ""
    return f"{status.st_size} bytes at {status.st_mtime_ns}"


def score_cell(score: float | None) -> str:
    return f"{rounded_down(score, 6):.6f}" if score is not None and math.isfinite(score) else ""


def relative(path: str, folder: Path) -> str:
    """The path as the manifest gives it. It starts with a dot, so no spreadsheet takes it for a formula."""
    try:
        text = os.path.relpath(path, folder).replace(os.sep, "/")
    except ValueError:  # it is empty, or on another drive
        return path
    return text if text.startswith("../") else f"./{text}"


def read_manifest(folder: Path) -> list[Row]:
    """The rows of this folder's manifest, if it has one. The folder must be given as a real path."""
    path = folder / MANIFEST_NAME
    try:
        if not path.stat().st_size:
            return []
        with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            # A spreadsheet may have added a title, and saves with the separator of its own locale.
            first = next((line for line in file if "destination" in line.casefold()), "")
            separator = max(",;\t", key=first.count)
            header, *lines = csv.reader(
                [first, *file], delimiter=separator, skipinitialspace=separator != "\t"
            )
        columns = list(map(plain, header))
        if odd := set(filter(None, columns)) ^ set(_COLUMNS if "written" in columns else _COLUMNS_2):
            raise csv.Error(f"its columns differ from ours in {', '.join(sorted(odd))}")
        cells = (dict(zip(columns, line, strict=False)) for line in lines if "".join(line).strip())
        rows = [_row([each.get(name, "") for name in _COLUMNS], folder) for each in cells]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except (csv.Error, TypeError, ValueError, AttributeError, OSError) as error:
        raise StorageError(f"{path} can't be read as a manifest ({error}). Mend or move it.") from error
    return _followed(rows, folder) if "written" not in columns else rows


def _row(line: list[str], folder: Path) -> Row:
    source, destination = (cell and os.path.normpath(os.path.join(folder, cell)) for cell in line[:2])
    written = {end: list(map(str, each)) for end, each in json.loads(line[7]).items()} if line[7] else None
    return Row._make([source, destination, *line[2:7], written])


def _followed(rows: list[Row], folder: Path) -> list[Row]:
    """Rows with absolute paths, as they would be had they been written where the folder is now."""
    copies = [row.destination for row in rows if row.destination][:_SAMPLE]
    if not copies or is_inside(copies[0], folder):
        return rows

    def moved(path: str, home: Path) -> str:
        return path and os.path.normpath(os.path.join(folder, relative(path, home)))

    def found(home: Path) -> int:
        return sum(is_inside(copy, home) and os.path.isfile(moved(copy, home)) for copy in copies)

    home = max(Path(copies[0]).parents, key=found)
    if not found(home):
        return rows
    # The originals have either come along, or stayed where they were.
    sources = (new if os.path.exists(new := moved(row.source, home)) else row.source for row in rows)
    return [
        row._replace(source=source, destination=moved(row.destination, home))
        for row, source in zip(rows, sources, strict=True)
    ]


def is_inside(path: str, folder: Path) -> bool:
    return path.startswith(os.path.join(folder, ""))


def write_manifest(folder: Path, rows: Iterable[Row]) -> None:
    with replacing(folder / MANIFEST_NAME, MANIFEST_FILE) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", errors="surrogateescape", newline="")
        writer = csv.writer(text)
        writer.writerow(_COLUMNS)
        for row in rows:
            paths = (relative(row.source, folder), relative(row.destination, folder))
            written = "" if row.written is None else json.dumps(row.written)
            writer.writerow([*paths, row.score, row.reason, as_cell(row.detail), *row[5:7], written])
        text.detach()


# Any other file raises an error that says what is wrong with it.
MANIFEST_FILE = FileKind("manifest", lambda path: isinstance(read_manifest(path.parent), list))
