"""Finds the image files under folders."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ..errors import ImageError
from .decode import EXTENSIONS

Problem = Callable[[Path, str], None]


def _refuse(path: Path, reason: str) -> None:
    raise ImageError(f"{path}: {reason}")


def find_images(
    paths: Iterable[str | os.PathLike[str]], inside: Path | None = None, problem: Problem = _refuse
) -> Iterator[Path]:
    """Files as given, and folders' images in order of name, at any depth.

    Hidden files and folders are passed over, and links are followed without going round
    in circles. With `inside`, links that lead out of that folder are passed over too.
    """
    visited: set[Path] = set()
    boundary = inside.resolve() if inside else None

    def walk(folder: Path) -> Iterator[Path]:
        real = folder.resolve()
        if real in visited:
            return
        visited.add(real)
        try:
            # Names alone, since one folder may hold millions.
            names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
        except OSError as error:
            problem(folder, f"It can't be listed ({error.strerror}). Check its permissions.")
            return
        for name in names:
            path = folder / name
            if boundary and not Path(os.path.realpath(path)).is_relative_to(boundary):
                continue
            if os.path.isdir(path):
                if name != "__MACOSX":
                    yield from walk(path)
            # A broken link is worth reporting; a pipe or device would never finish reading.
            elif path.suffix.lower() in EXTENSIONS and (os.path.isfile(path) or not os.path.exists(path)):
                yield path

    for path in map(Path, paths):
        if path.is_dir():
            yield from walk(path)
        else:
            yield path
