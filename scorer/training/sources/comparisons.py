"""Reads the SQLite layout of `comparisons` and `decisions` as a table of pairs."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from ...errors import InputError
from ...storage.database import DATABASE_VERSION, PICKS_APPLICATION
from ...storage.tensors import newer_format
from ...storage.text import plain
from .tables import Table, find_roles


def is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def read_comparisons(path: Path, columns: Mapping[str, str]) -> Table:
    """Reads a database as a row for each decision. A row's number in messages is its rowid."""
    try:
        # Not read-only, so that SQLite can roll back a write that a kill cut short.
        with closing(sqlite3.connect(path, timeout=60)) as connection:
            application, version = (
                connection.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version")
            )
            is_labelled = application == PICKS_APPLICATION
            if is_labelled and version > DATABASE_VERSION:
                raise newer_format(path, version, DATABASE_VERSION)
            cursor = connection.execute(
                "SELECT d.rowid, d.*, c.* FROM decisions d "
                "LEFT JOIN comparisons c ON c.id = d.comparison_id ORDER BY d.rowid"
            )
            header = [column[0] for column in cursor.description[1:]]
            found = cursor.fetchall()
    except sqlite3.Error as error:
        raise InputError(
            f"{path} can't be read ({error}). It needs the tables comparisons(id, ...) "
            "and decisions(comparison_id, label)."
        ) from error
    roles = find_roles(header, {"rater": "session_id", **columns})
    if not {"image_a", "image_b", "choice"} <= roles.keys():
        raise InputError(
            f"{path} has the columns {', '.join(header)}. Say which hold the two images and the choice, "
            "as in --column image_a=NAME --column image_b=NAME --column choice=NAME."
        )
    if not found:
        raise InputError(f"{path} has no decisions. Label some pairs first.")
    cells = {column: [_text(row[column + 1]) for row in found] for column in range(len(header))}
    names = [plain(name) for name in header]
    if "group" in roles and "prompt" in names:
        both = zip(cells[roles["group"]], cells[names.index("prompt")], strict=True)
        cells[roles["group"]] = [case or prompt for case, prompt in both]
    return Table(path, header, cells, [row[0] for row in found], roles, is_labelled=is_labelled)


def labelled_keys(table: Table, role: str) -> list[bytes] | None:
    """The hash that each row's image had when shown, if the table is from the labelling page."""
    name = {"image_a": "key_a", "image_b": "key_b"}.get(table.header[table.roles[role]])
    if name not in table.header or not table.is_labelled:
        return None
    return [bytes.fromhex(cell) for cell in table.columns[table.header.index(name)]]


def kept_features(path: Path, key: bytes, backbone: str) -> bytes | None:
    """What the labelling page kept of an image, as little-endian float32."""
    with closing(sqlite3.connect(path, timeout=60)) as connection:
        query = "SELECT features FROM features WHERE key = ? AND backbone = ?"
        found = connection.execute(query, (key, backbone)).fetchone()
    return found[0] if found else None


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return value.hex()
    return "" if value is None else str(value).strip()
