"""Reads tables as people save them: any common separator, decimal mark and header."""

import csv
import re
from array import array
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from ...errors import InputError
from ...images.formats import PICTURE_EXTENSIONS
from ...storage.files import PathLike
from ...storage.text import as_text, number, plain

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
    "prompt": ("prompt",),
    "fold": ("fold",),
}
_SHARING = ("group", "prompt")  # roles whose column may have another too
_HEADER_WITHIN = 50
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    columns: dict[int, list[str]]  # only those that are read
    lines: Sequence[int]
    roles: dict[str, int]  # column of each name in COLUMNS that was found
    separator: str = ","
    is_labelled: bool = False  # it is a database of the labelling page

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, row: int) -> str:
        return f"{self.path}, row {self.lines[row]}"

    def cells(self, role: str, required: bool = True) -> list[str]:
        """A column's text. One that isn't `required` may be missing, or have empty cells."""
        if role not in self.roles:
            return [""] * len(self)
        column = self.roles[role]
        cells = self.columns[column]
        if required and "" in cells:
            raise InputError(
                f"{self.where(cells.index(''))}: {self.header[column]} is empty. Fill it in, or "
                "delete the row."
            )
        return cells

    def raters(self, required: bool = False) -> list[str]:
        """Each row's rater, with one spelling for names that differ only in case."""
        cells = self.cells("rater", required)
        spellings = {name.casefold(): name for name in sorted(set(cells), reverse=True)}
        return [spellings[cell.casefold()] for cell in cells]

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
    taken = {column for role, column in mapped.items() if role not in _SHARING}
    roles = {}
    for role, usual in COLUMNS.items():
        found = [names.index(name) for name in usual if name in names]
        if found and (role in _SHARING or found[0] not in taken):
            roles[role] = found[0]
    if "prompt" in mapped:
        roles.setdefault("group", mapped["prompt"])
    return roles | mapped


def read_table(
    path: Path, layouts: Sequence[Sequence[str]], columns: Mapping[str, str], whole: bool = False
) -> Table:
    """The table whose header, in the first rows, has all the columns of one of the `layouts`.

    It holds the columns that have a role or, if it is to be `whole`, all of them.
    """
    encoding = _encoding(path)
    widest: list[str] = []
    for separator in ",;\t|":
        with closing(_rows(path, encoding, separator)) as rows:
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
            return _table(path, header, rows, roles, separator, whole)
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
    whole: bool,
) -> Table:
    names = [plain(name) for name in header]
    for column in roles.values():
        if names.count(names[column]) > 1:
            raise InputError(f"{path} has two columns called {header[column]}. Rename one.")
    columns: dict[int, list[str]] = {
        column: [] for column in (range(len(header)) if whole else roles.values())
    }
    lines = array("I")
    shared: dict[str, str] = {}  # names and ratings repeat, and one copy of each keeps a table small
    for line, row in rest:
        if any(row[len(header) :]):
            raise InputError(
                f"{path}, row {line} has more cells than the header. "
                f"Put quotes round any value that holds {separator!r}."
            )
        if row != header:  # tables that were joined end to end repeat it
            row += [""] * (len(header) - len(row))
            for column, cells in columns.items():
                cells.append(shared.setdefault(row[column], row[column]))
            lines.append(line)
    if not lines:
        raise InputError(f"{path} has a header but no rows. Add some.")
    return Table(path, header, columns, lines, roles, separator)


def _rows(path: Path, encoding: str, separator: str) -> Generator[tuple[int, list[str]], None, None]:
    """Yields the rows that aren't empty, each with the line that it starts on."""
    dialect: dict[str, Any] = {"delimiter": separator, "skipinitialspace": separator != "\t"}
    spanned: list[str] = []  # the lines of the row being read
    start = 1

    def lines(file: Iterable[str]) -> Iterator[str]:
        for line in file:
            spanned.append(line)
            yield line

    with path.open(encoding=encoding, newline="") as file:
        try:
            for row in csv.reader(lines(file), **dialect):
                if len(spanned) > 1:
                    _check_quotes(spanned, row, dialect)
                cells = [cell.strip() for cell in row]
                if any(cells):
                    yield start, cells
                start += len(spanned)
                spanned.clear()
        except csv.Error as error:
            raise InputError(
                f"{path}, row {start} has a quote that isn't closed, and would swallow the rows after it "
                f"({error}). Close it, or remove it."
            ) from error


def _check_quotes(lines: list[str], row: list[str], dialect: dict[str, Any]) -> None:
    """Refuses a cell of several lines that doesn't end properly, or that holds other rows."""
    list(csv.reader((line.rstrip() + "\n" for line in lines), strict=True, **dialect))
    for line in (line for cell in row for line in cell.splitlines()[1:]):
        cells = line.split(dialect["delimiter"])
        if len(cells) > 1 and any(Path(cell.strip()).suffix.lower() in PICTURE_EXTENSIONS for cell in cells):
            raise csv.Error("a line inside it names an image")


def existing(path: PathLike) -> Path:
    if not Path(path).is_file():
        raise InputError(f"There is no file at {path}. Give the path of a CSV table or an SQLite database.")
    return Path(path)


def _encoding(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB for a table. Split it.")
    data = path.read_bytes()
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a spreadsheet workbook. Save it as CSV.")
    text = as_text(data)
    if text is None:
        raise InputError(f"{path} is not text. Save it as CSV in UTF-8.")
    return "utf-8-sig" if text.encoding == "utf_8" else text.encoding
