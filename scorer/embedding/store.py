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
from platformdirs import user_cache_path

from ..errors import StorageError
from ..storage.database import STORE_APPLICATION, open_database
from ..storage.files import PathLike
from .cache import Embedding, State

STORE_VARIABLE = "DINO_AESTHETIC_STORE"
_SCHEMA = (
    """CREATE TABLE embeddings (
        backbone TEXT NOT NULL, key BLOB NOT NULL, state INTEGER NOT NULL,
        views INTEGER NOT NULL, features BLOB NOT NULL, UNIQUE (key, backbone))""",
)
_SPARE_BYTES = 1 << 30  # a cache must not take the last of a disk


class Store:
    """Safe for several threads and processes.

    It only saves time, so when the disk fails or fills, it warns and scoring goes on.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self._connection = open_database(self.path, "an embedding store", STORE_APPLICATION, _SCHEMA)
        weakref.finalize(self, self._connection.close)
        self._lock = threading.Lock()
        self._writable = True

    def get(self, backbone: str, key: bytes) -> Embedding | None:
        with self._lock:
            try:
                row = self._connection.execute(
                    "SELECT state, views, features FROM embeddings WHERE key = ? AND backbone = ?",
                    (key, backbone),
                ).fetchone()
            except sqlite3.Error as error:
                self._give_up(str(error))
                return None
        if row is None:
            return None
        views = np.frombuffer(row[2], "<f4").astype(np.float32).reshape(row[1], -1)
        return Embedding(key, views, State(row[0]))

    def put(self, backbone: str, embeddings: Iterable[Embedding]) -> None:
        rows = [
            (backbone, each.key, int(each.state), len(each.views), each.views.astype("<f4").tobytes())
            for each in embeddings
        ]
        with self._lock:
            if not self._writable:
                return
            try:
                if shutil.disk_usage(self.path.parent).free < _SPARE_BYTES:
                    raise OSError("less than 1 GB of its disk is free")
                with self._connection:
                    self._connection.executemany(
                        "INSERT OR IGNORE INTO embeddings VALUES (?, ?, ?, ?, ?)", rows
                    )
            except (sqlite3.Error, OSError) as error:
                self._give_up(str(error))

    def _give_up(self, reason: str) -> None:
        if self._writable:
            self._writable = False
            warnings.warn(
                f"No more embeddings will be saved to {self.path} ({reason}). Scores are not "
                "affected. Free some space, or delete that file if it is damaged.",
                stacklevel=2,
            )


def default_store() -> Store | None:
    """The one in the user's cache folder. Nobody asked for it, so its faults must not stop a run."""
    try:
        return Store(
            os.environ.get(STORE_VARIABLE) or user_cache_path("dino-aesthetic", False) / "embeddings.sqlite"
        )
    except StorageError as error:
        warnings.warn(f"{error} Going on without it.", stacklevel=3)
        return None
