"""Finds the image files under folders."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ..errors import UnreadImageWarning
from .formats import PICTURE_EXTENSIONS, missing_decoder

Unreadable = Callable[[Path, str], None]


def warn_unread(path: Path, reason: str) -> None:
    warnings.warn(f"Passed over {path}. {reason}", UnreadImageWarning, stacklevel=2)


def find_images(
    paths: Iterable[str | os.PathLike[str]],
    inside: Path | None = None,
    unreadable: Unreadable = warn_unread,
    other: Callable[[Path], object] = lambda _: None,
) -> Iterator[Path]:
    """Yields files as given, and folders' images in order of name, at any depth.

    Pictures that can't be read go to `unreadable`, and files that are no pictures to `other`.
    Hidden files and folders are passed over, and links are followed without going round
    in circles. With `inside`, a link that leads out of that folder is unreadable too.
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
            unreadable(folder, f"It can't be listed ({error.strerror}). Check its permissions.")
            return
        for name in names:
            path = folder / name
            is_folder = os.path.isdir(path)
            # A broken link is worth reporting; a pipe or device would never finish reading.
            is_file = not is_folder and (os.path.isfile(path) or not os.path.exists(path))
            if not is_folder and not (is_file and path.suffix.lower() in PICTURE_EXTENSIONS):
                other(path)
            elif boundary and not Path(os.path.realpath(path)).is_relative_to(boundary):
                unreadable(path, f"It links to a place outside {inside}. Copy it in.")
            elif is_folder:
                if name != "__MACOSX":
                    yield from walk(path)
            elif reason := missing_decoder(path.suffix):
                unreadable(path, reason)
            else:
                yield path

    for path in map(Path, paths):
        if path.is_dir():
            yield from walk(path)
        else:
            yield path
