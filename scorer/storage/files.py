"""The one way to write a file: whole or not at all, and never over a file of another kind."""

import errno
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ..errors import StorageError

PathLike = str | os.PathLike[str]
# Seconds between tries, for Windows, where an open file or a virus scanner blocks a swap for a moment.
_WAITS = (0.05, 0.2, 0.75)


@dataclass(frozen=True)
class FileKind:
    """What a file is for. A file may only be replaced by another of its kind."""

    name: str
    recognises: Callable[[Path], bool]


COPY = FileKind("copy to be replaced", lambda _: False)


def version_stamp(path: PathLike) -> tuple[int, int, int] | None:
    """A stamp that changes whenever the file is rewritten or replaced. None if there is no file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino


def check_target(path: PathLike, kind: FileKind) -> None:
    """Refuses a path that `replacing` would refuse, so that long work isn't done in vain."""
    path = Path(path)
    try:
        # An empty file, as `tempfile` makes, holds nothing to lose.
        if path.exists() and not (path.is_file() and (not path.stat().st_size or kind.recognises(path))):
            raise StorageError(
                f"{path} exists, and is not a {kind.name}. Choose another name, or move it away."
            )
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise StorageError(
                f"Could not write {path}: {folder} is no writable folder. Choose another place."
            )
    except StorageError:
        raise
    except OSError as error:
        raise write_failure(path, error) from error


@contextmanager
def replacing(path: PathLike, kind: FileKind) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path`, with its permissions, once it is whole and on disk."""
    check_target(path, kind)
    target = Path(os.path.realpath(path))  # a link stays a link
    temporary = target.parent / f".{uuid.uuid4().hex}.partial"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        (_claim if kind is COPY else _swap)(temporary, target)
    except OSError as error:
        raise write_failure(path, error) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def _claim(temporary: Path, target: Path) -> None:
    """Takes a free name, or fails if another process has."""
    try:
        os.link(temporary, target)  # in one step, so that a kill leaves no empty file
    except OSError:  # FAT and some network drives have no links
        target.touch(exist_ok=False)
        _swap(temporary, target)


def _swap(temporary: Path, target: Path) -> None:
    for wait in _WAITS:
        with suppress(PermissionError):
            os.replace(temporary, target)
            return
        time.sleep(wait)
    os.replace(temporary, target)


def write_failure(path: PathLike, error: OSError) -> StorageError:
    if isinstance(error, PermissionError):
        fix = "Close any program that has it open, check its permissions, or choose another place."
    elif error.errno in (errno.ENOSPC, errno.EDQUOT):
        fix = "Free some space, or choose another place."
    else:
        fix = "Choose another place."
    return StorageError(
        f"Could not write {path} ({error.strerror or error}). Any earlier file is unchanged. {fix}"
    )
