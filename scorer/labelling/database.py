"""The database of picks: each choice, the taste that it was made for, and its images' features."""

import os
import sqlite3
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from ..errors import StorageError
from ..storage.database import PICKS_APPLICATION, advice, open_database

_SCHEMA = (
    """CREATE TABLE comparisons (
        id INTEGER PRIMARY KEY, case_id TEXT, prompt TEXT, image_a TEXT NOT NULL, image_b TEXT NOT NULL,
        key_a BLOB NOT NULL, key_b BLOB NOT NULL, taste TEXT)""",
    """CREATE TABLE decisions (
        comparison_id INTEGER NOT NULL REFERENCES comparisons (id), session_id TEXT, label TEXT NOT NULL)""",
    # So that a choice still counts after its image is deleted from the folder.
    "CREATE TABLE features (key BLOB, backbone TEXT, features BLOB NOT NULL, PRIMARY KEY (key, backbone))",
)


class Row(NamedTuple):
    id: int
    left: bytes  # the key of an image
    right: bytes
    label: str
    taste: str | None  # releases 0.1 and 0.2 didn't record it


class Seen(NamedTuple):
    """One of the two images of a choice."""

    path: Path
    key: bytes
    features: NDArray[np.float32]


class Database:
    """A database of picks, which one run at a time may have open. The caller keeps its own threads apart."""

    def __init__(self, path: Path, backbone: str) -> None:
        self.path, self._backbone, self._session = path.resolve(), backbone, uuid.uuid4().hex
        self._connection = open_database(path, "a database of picks", PICKS_APPLICATION, _SCHEMA)
        self._claim = FileLock(f"{path}.lock", timeout=0, thread_local=False)
        try:
            self._claim.acquire()
        except Timeout as error:
            raise StorageError(f"{path} is open in another labelling run. Close that one first.") from error
        with self._writing():
            columns = self._connection.execute("SELECT name FROM pragma_table_info('comparisons')")
            if ("taste",) not in columns.fetchall():
                self._connection.execute("ALTER TABLE comparisons ADD COLUMN taste TEXT")

    def close(self) -> None:
        self._connection.close()
        self._claim.release()

    def name_of(self, taste: Path) -> str:
        """Names a taste by the way to it from this file, so that the two can move together."""
        try:
            return as_text(Path(os.path.relpath(taste.resolve(), self.path.parent)))
        except ValueError:  # it is on another drive
            return as_text(taste.resolve())

    def place_of(self, name: str) -> Path:
        return (self.path.parent / name).resolve()

    def rows(self) -> list[Row]:
        """Every taste's choices, oldest first."""
        query = (
            "SELECT id, key_a, key_b, label, taste FROM comparisons JOIN decisions ON id = comparison_id "
            "ORDER BY id"
        )
        return [Row(*row) for row in self._connection.execute(query)]

    def features(self) -> dict[bytes, NDArray[np.float32]]:
        """The features of each image that was chosen on, by its key."""
        query = "SELECT key, features FROM features WHERE backbone = ?"
        found = self._connection.execute(query, (self._backbone,))
        return {key: np.frombuffer(features, "<f4") for key, features in found}

    def add(self, pair: Sequence[Seen], label: str, taste: str) -> Row:
        left, right = pair
        with self._writing():
            number = self._connection.execute(
                "INSERT INTO comparisons (image_a, image_b, key_a, key_b, taste) VALUES (?, ?, ?, ?, ?)",
                (self._image_name(left.path), self._image_name(right.path), left.key, right.key, taste),
            ).lastrowid
            self._connection.execute("INSERT INTO decisions VALUES (?, ?, ?)", (number, self._session, label))
            self._connection.executemany(
                "INSERT OR IGNORE INTO features VALUES (?, ?, ?)",
                [(each.key, self._backbone, each.features.astype("<f4").tobytes()) for each in pair],
            )
        assert number is not None
        return Row(number, left.key, right.key, label, taste)

    def remove(self, rows: Iterable[Row]) -> None:
        numbers = [(row.id,) for row in rows]
        with self._writing():
            self._connection.executemany("DELETE FROM decisions WHERE comparison_id = ?", numbers)
            self._connection.executemany("DELETE FROM comparisons WHERE id = ?", numbers)

    def assign(self, rows: Iterable[Row], taste: str) -> None:
        with self._writing():
            changes = [(taste, row.id) for row in rows]
            self._connection.executemany("UPDATE comparisons SET taste = ? WHERE id = ?", changes)

    def _image_name(self, path: Path) -> str:
        """Names an image relative to the database where it can, which is how `train` reads it."""
        home = self.path.parent
        return as_text(path.relative_to(home) if path.is_relative_to(home) else path)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with self._connection:
                yield
        except sqlite3.Error as error:
            raise StorageError(
                f"That could not be saved to {self.path} ({error}). Earlier choices are safe. {advice(error)}"
            ) from error


def as_text(path: Path) -> str:
    """Spells a path in UTF-8, as SQLite needs. If that changes it, `train` finds the file by its key."""
    return path.as_posix().encode(errors="replace").decode()
