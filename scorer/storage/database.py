"""Opens the versioned SQLite files that we store."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

from ..errors import StorageError
from .tensors import newer_format

DATABASE_VERSION = 1
# SQLite keeps one of these in the header, which tells our files from any others.
STORE_APPLICATION = 0x44414553
PICKS_APPLICATION = 0x4441504B


def open_database(
    path: Path, role: str, application: int, schema: Sequence[str], patience: float = 60
) -> sqlite3.Connection:
    """Opens a database, creating it if need be, and refuses one made for something else.

    `patience` is the seconds to wait for another process's lock.
    The caller guards the connection with a lock if threads share it.
    """
    connection = None
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(path, timeout=patience, check_same_thread=False)
        with connection:
            if _is_empty(connection):
                connection.execute("BEGIN IMMEDIATE")  # two processes may both find it so
            if _is_empty(connection):
                for statement in schema:
                    connection.execute(statement)
                connection.execute(f"PRAGMA application_id = {application}")
                connection.execute(f"PRAGMA user_version = {DATABASE_VERSION}")
        if connection.execute("PRAGMA application_id").fetchone()[0] != application:
            raise sqlite3.DatabaseError("it was made for something else")
        version = connection.execute("PRAGMA user_version").fetchone()[0]
    except (sqlite3.Error, OSError) as error:
        if connection is not None:
            connection.close()
        raise StorageError(f"Could not open {path} as {role} ({error}). {advice(error)}") from error
    if version > DATABASE_VERSION:
        connection.close()
        raise newer_format(path, version, DATABASE_VERSION)
    return connection


def advice(error: Exception) -> str:
    # sqlite3 has error codes only from Python 3.11.
    if "locked" in str(error):
        return "Close the program that has it open, or choose another."
    if "full" in str(error) or "free" in str(error):
        return "Free some space, or choose another."
    return "Move that file away, or choose another."


def _is_empty(connection: sqlite3.Connection) -> bool:
    return not connection.execute("SELECT 1 FROM sqlite_master").fetchall()
