"""The table that says what became of each file. A later run reads it to know its own copies."""

import csv
import io
import math
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import StorageError
from ..storage.files import FileKind, replacing
from ..storage.text import as_cell

MANIFEST_NAME = "dino-aesthetic-manifest.csv"


class Row(NamedTuple):
    """Paths are absolute, so no spreadsheet takes one for a formula."""

    source: str
    destination: str  # empty if it was not copied
    score: str
    reason: str
    detail: str
    source_version: str  # ComfyUI uses a name again once its file is deleted


def version_of(path: str | Path) -> str:
    """Empty if there is no such file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ""
    return f"{status.st_size} bytes at {status.st_mtime_ns}"


def score_cell(score: float | None) -> str:
    return f"{score:.6f}" if score is not None and math.isfinite(score) else ""


def read_manifest(folder: Path) -> list[Row]:
    """The rows of the copies in this folder, which must be given as a real path."""
    path = folder / MANIFEST_NAME
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
            lines = csv.reader(file)
            if next(lines, list(Row._fields)) != list(Row._fields):
                raise csv.Error("its columns are not ours")
            rows = (Row(*line) for line in lines if line)
            return [row for row in rows if row.destination and _is_inside(row.destination, folder)]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except (csv.Error, TypeError, OSError) as error:
        raise StorageError(f"{path} can't be read as a manifest ({error}). Move it away.") from error


def _is_inside(path: str, folder: Path) -> bool:
    return os.path.normpath(path).startswith(os.path.join(folder, ""))


def write_manifest(folder: Path, rows: Iterable[Row]) -> None:
    with replacing(folder / MANIFEST_NAME, MANIFEST_FILE) as file:
        text = io.TextIOWrapper(file, encoding="utf-8", errors="surrogateescape", newline="")
        writer = csv.writer(text)
        writer.writerow(Row._fields)
        writer.writerows(row._replace(detail=as_cell(row.detail)) for row in rows)
        text.detach()


def _is_manifest(path: Path) -> bool:
    with suppress(StorageError):
        read_manifest(path.parent)
        return True
    return False


MANIFEST_FILE = FileKind("manifest", _is_manifest)
