"""Reads tables as people save them: any common separator, decimal mark and header."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from charset_normalizer import from_bytes

from ...errors import InputError
from ...storage.files import PathLike
from ...storage.text import number, plain

MAX_BYTES = 500_000_000
# What each column may be called without a mapping, in order of preference.
COLUMNS = {
    "image": ("image", "path", "file", "filename", "file_name", "image_path", "image_name"),
    "rating": ("rating", "score"),
    "rater": ("rater", "rater_id"),
    "image_a": ("image_a",),
    "image_b": ("image_b",),
    "choice": ("choice", "label", "winner"),
    "winner": ("winner",),
    "loser": ("loser",),
    "strength": ("strength", "weight"),
    "group": ("group", "case", "case_id", "prompt"),
    "fold": ("fold",),
}
_HEADER_WITHIN = 50
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    roles: dict[str, int]  # column of each name in COLUMNS that was found
    separator: str = ","

    def where(self, row: int) -> str:
        return f"{self.path}, row {self.lines[row]}"

    def cells(self, role: str, required: bool = True) -> list[str]:
        """A column's text. One that isn't `required` may be missing, or have empty cells."""
        if role not in self.roles:
            return [""] * len(self.rows)
        column = self.roles[role]
        cells = [row[column] for row in self.rows]
        if required and "" in cells:
            raise InputError(
                f"{self.where(cells.index(''))}: {self.header[column]} is empty. Fill it in, or "
                "delete the row."
            )
        return cells

    def numbers(self, role: str, default: float | None = None) -> list[float]:
        cells = self.cells(role, required=default is None)
        values = {cell: number(cell) if cell else default for cell in dict.fromkeys(cells)}
        for cell, value in values.items():
            if value is None:
                raise InputError(
                    f"{self.where(cells.index(cell))}: {self.header[self.roles[role]]} is {cell!r}, "
                    "which is not a plain number. Write it like 4.5, or delete the row."
                )
        # 1,200 beside 980 may be a thousand or one; beside 1,25 it can only be one.
        marks = "," if self.separator == "," else ",."
        marked = [cell for cell in values if any(mark in cell for mark in marks)]
        if marked and all(_MAYBE_THOUSANDS.fullmatch(cell) for cell in marked) and len(marked) < len(values):
            raise InputError(
                f"{self.where(cells.index(marked[0]))}: {marked[0]} could have a decimal mark or a "
                "thousands separator. Save the column without separators, or with four decimals."
            )
        return [values[cell] or 0.0 for cell in cells]


def check_columns(columns: Mapping[str, str]) -> None:
    for role in columns:
        if role not in COLUMNS:
            raise InputError(f"There is no column {role!r} to map. Map any of: {', '.join(COLUMNS)}.")


def find_roles(header: Sequence[str], columns: Mapping[str, str]) -> dict[str, int]:
    names = [plain(name) for name in header]
    mapped = {role: names.index(plain(name)) for role, name in columns.items() if plain(name) in names}
    roles = {}
    for role, usual in COLUMNS.items():
        found = [names.index(name) for name in usual if name in names]
        if found and found[0] not in mapped.values():
            roles[role] = found[0]
    return roles | mapped


def read_table(path: Path, layouts: Sequence[Sequence[str]], columns: Mapping[str, str]) -> Table:
    """The table whose header, in the first rows, has all the columns of one of the `layouts`."""
    text = _read_text(path)
    widest: list[str] = []
    for separator in ",;\t|":
        rows = _rows(text, separator, path)
        try:
            for _, header in islice(rows, _HEADER_WITHIN):
                roles = find_roles(header, columns)
                if any(all(role in roles for role in layout) for layout in layouts):
                    break
                widest = max(widest, header, key=len)
            else:
                continue
        except InputError:
            continue  # quotes don't parse with this separator
        return _table(path, header, rows, roles, separator)
    wanted = "; or ".join(", ".join(columns.get(role, role) for role in layout) for layout in layouts)
    raise InputError(
        f"{path} needs a header with the columns {wanted}. It has: {', '.join(widest)[:300] or 'nothing'}. "
        f"Rename them, or map them as in --column {layouts[0][0]}=NAME."
    )


def _table(
    path: Path,
    header: list[str],
    rest: Iterator[tuple[int, list[str]]],
    roles: dict[str, int],
    separator: str,
) -> Table:
    names = [plain(name) for name in header]
    for column in roles.values():
        if names.count(names[column]) > 1:
            raise InputError(f"{path} has two columns called {header[column]}. Rename one.")
    rows, lines = [], []
    for line, row in rest:
        if any(row[len(header) :]):
            raise InputError(
                f"{path}, row {line} has more cells than the header. "
                f"Put quotes round any value that holds {separator!r}."
            )
        if row != header:  # tables that were joined end to end repeat it
            rows.append(row + [""] * (len(header) - len(row)))
            lines.append(line)
    if not rows:
        raise InputError(f"{path} has a header but no rows. Add some.")
    return Table(path, header, rows, lines, roles, separator)


def _rows(text: str, separator: str, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=separator != "\t"
    )
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(
            f"{path}, row {reader.line_num} can't be read ({error}). Check its quotes."
        ) from error


def existing(path: PathLike) -> Path:
    if not Path(path).is_file():
        raise InputError(f"There is no file at {path}. Give the path of a CSV table or an SQLite database.")
    return Path(path)


def _read_text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB for a table. Split it.")
    data = path.read_bytes()
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a spreadsheet workbook. Save it as CSV.")
    text = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if text is None:
        raise InputError(f"{path} is not text. Save it as CSV in UTF-8.")
    return str(text)
