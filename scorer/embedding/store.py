"""Embeddings on disk, keyed on content and backbone, shared by training and folder scoring."""

import os
import shutil
import sqlite3
import threading
import warnings
import weakref
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import xxhash
from platformdirs import user_cache_path

from ..errors import StorageError
from ..images.failures import State
from ..storage.database import STORE_APPLICATION, advice, open_database
from ..storage.files import PathLike
from .cache import Embedding

STORE_VARIABLE = "DINO_AESTHETIC_STORE"
_SCHEMA = (
    """CREATE TABLE embeddings (
        backbone TEXT NOT NULL, key BLOB NOT NULL, state INTEGER NOT NULL,
        views INTEGER NOT NULL, features BLOB NOT NULL, UNIQUE (key, backbone))""",
)
_SPARE_BYTES = 1 << 30  # a cache must not take the last of a disk
_PATIENCE = 10  # seconds for another's lock: many times any write of ours, and paid only once
_CHECKED = " checked"  # ends the backbone of a row whose features end in a checksum


class Store:
    """A file of embeddings that several threads and processes can share.

    It only saves time, so when the disk fails or fills, it warns and scoring goes on.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self._connection = open_database(
            self.path, "an embedding store", STORE_APPLICATION, _SCHEMA, _PATIENCE
        )
        weakref.finalize(self, self._connection.close)
        self._lock = threading.Lock()
        self._readable = self._writable = True

    def get(self, backbone: str, key: bytes) -> Embedding | None:
        """The stored embedding, or None if its row is missing or damaged."""
        row = self._row(backbone + _CHECKED, key)
        if row is None or row[2][-8:] != _checksum(key, row[0], row[1], row[2][:-8]):
            return None
        views = np.frombuffer(row[2][:-8], "<f4").astype(np.float32).reshape(row[1], -1)
        return Embedding(key, views, State(row[0]))

    def put(self, backbone: str, embeddings: Iterable[Embedding], instead_of: str | None = None) -> None:
        """Stores the embeddings, and drops the same images' rows under the backbone `instead_of`."""
        rows = []
        for each in embeddings:
            data, state, count = each.views.astype("<f4").tobytes(), int(each.state), len(each.views)
            rows.append(
                (backbone + _CHECKED, each.key, state, count, data + _checksum(each.key, state, count, data))
            )
        with self._lock:
            if not self._writable or not rows:
                return
            try:
                if shutil.disk_usage(self.path.parent).free < _SPARE_BYTES:
                    raise OSError("less than 1 GB of its disk is free")
                with self._connection:
                    self._connection.executemany(
                        "DELETE FROM embeddings WHERE key = ? AND backbone = ?",
                        [(row[1], instead_of + _CHECKED) for row in rows if instead_of],
                    )
                    self._connection.executemany(
                        "INSERT OR REPLACE INTO embeddings VALUES (?, ?, ?, ?, ?)", rows
                    )
            except (sqlite3.Error, OSError) as error:
                self._give_up(error)

    def _row(self, backbone: str, key: bytes) -> tuple[int, int, bytes] | None:
        with self._lock:
            if not self._readable:
                return None
            try:
                rows = self._connection.execute(
                    "SELECT state, views, features FROM embeddings WHERE key = ? AND backbone = ?",
                    (key, backbone),
                ).fetchall()
            except sqlite3.Error as error:
                # Damage may lie in one row alone, but a lock would be waited for again.
                self._readable = not isinstance(error, sqlite3.OperationalError)
                self._give_up(error)
                return None
        return rows[0] if rows and isinstance(rows[0][2], bytes) else None

    def _give_up(self, error: Exception) -> None:
        if self._writable:
            self._writable = False
            warnings.warn(
                f"No more embeddings will be saved to {self.path} ({error}). Scores are not "
                f"affected. {advice(error)}",
                stacklevel=2,
            )


def _checksum(key: bytes, state: int, views: int, data: bytes) -> bytes:
    return xxhash.xxh3_64_digest(key + f" {state} {views} ".encode() + data)


def _default_store() -> Store | None:
    """The store in the user's cache folder. Nobody asked for it, so its faults must not stop a run."""
    try:
        return Store(
            os.environ.get(STORE_VARIABLE) or user_cache_path("dino-aesthetic", False) / "embeddings.sqlite"
        )
    except StorageError as error:
        warnings.warn(f"{error} Going on without it.", stacklevel=3)
        return None


def open_store(choice: PathLike | bool) -> Store | None:
    """The store in this file, the default one (True), or none (False)."""
    return _default_store() if choice is True else Store(choice) if choice else None
