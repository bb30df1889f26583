"""The images under some paths, without what this program put there itself."""

import glob
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from ..errors import InputError, StorageError
from ..images.folders import Unreadable, find_images, warn_unread
from ..metadata.headers import Header, read_header
from ..storage.files import PathLike
from .leftovers import is_as_copied
from .manifest import MANIFEST_NAME, Row, is_inside, read_manifest

Note = Callable[[str], object]  # told what was passed over, or done another way
Paths = PathLike | Iterable[PathLike]


def warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)


class Listing:
    def __init__(
        self,
        paths: Paths,
        leave_out: Iterable[Path] = (),
        unreadable: Unreadable = warn_unread,
        note: Note = warn,
    ) -> None:
        """Counts the images now, so that a wrong path shows before the model loads."""
        given = [Path(paths)] if isinstance(paths, (str, os.PathLike)) else list(map(Path, paths))
        self.note, self._unreadable = note, unreadable
        self.unusable: dict[Path, str] = {}
        self.others: Counter[str] = Counter()  # by extension
        self._left_out = [path.resolve() for path in leave_out]
        self._real_folders: dict[Path, Path] = {}
        self._passed_over: dict[Path, bool] = {}  # of the files that a manifest names
        self._copies: dict[Path, list[dict[str, Row]]] = {}
        found: dict[Path, None] = {}
        for path in dict.fromkeys(given):
            # The shells of Windows leave patterns to the program.
            matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path))))
            found |= dict.fromkeys(matches)
            if not matches:
                unreadable(path, "There is no such file or folder. Check the path.")
        self.paths = list(found)
        self._folders = [path.resolve() for path in found if path.is_dir()]
        self._named = {self.real(path) for path in found if not path.is_dir()}
        self.total = sum(not self._is_earlier_copy(path) for path in self._walk(lambda *_: None))
        if not self.total:
            list(self._walk(unreadable))
            raise InputError(
                f"There are no images in {', '.join(map(str, given))}. Give image files, or folders of them."
            )

    def unreadable(self, path: Path, reason: str) -> None:
        self.unusable[path] = reason
        self._unreadable(path, reason)

    def images(self, quietly: bool = False) -> Iterator[tuple[Path, Header]]:
        """Yields each image with its header, in order of name and in constant memory."""
        sheets = copies = 0
        self.others.clear()
        for path in self._walk((lambda *_: None) if quietly else self.unreadable, self._count_other):
            if self._is_earlier_copy(path):
                copies += 1
            elif (header := read_header(path)).is_sheet:
                sheets += 1
            else:
                yield path, header
        if sheets and not quietly:
            self.note(f"Passed over {counted(sheets, 'contact sheet')}.")
        if copies and not quietly:
            self.note(f"Passed over {counted(copies, 'earlier keeper')} of images that are here themselves.")

    def note_others(self, used: Iterable[str] = ()) -> None:
        """Says, after the images, what else was there. `used` has the extensions of the sidecars."""
        others = self.others - Counter(used)
        if others:
            kinds = ", ".join(f"{count} {kind}" for kind, count in others.most_common(8))
            self.note(f"Passed over files that are not pictures: {kinds}{', and more' * (len(others) > 8)}.")

    def relative(self, path: Path) -> Path:
        """A path's place under the folder that holds everything that was given."""
        absolute = Path(os.path.abspath(path))
        return absolute.relative_to(self._base or absolute.anchor)

    def real(self, path: Path) -> Path:
        """The absolute path, through any linked folders."""
        parent = path.parent
        if parent not in self._real_folders:
            self._real_folders[parent] = parent.resolve()
        return self._real_folders[parent] / path.name

    @cached_property
    def _base(self) -> str | None:
        folders = [os.path.abspath(path if path.is_dir() else path.parent) for path in self.paths]
        try:
            return os.path.commonpath(folders)
        except ValueError:  # they are on different drives
            return None

    def _count_other(self, path: Path) -> None:
        if path.name != MANIFEST_NAME and not _is_under(self.real(path), self._left_out):
            self.others[path.suffix.lower() or "no extension"] += 1

    def _walk(
        self, unreadable: Unreadable, other: Callable[[Path], object] = lambda _: None
    ) -> Iterator[Path]:
        def within(path: Path, reason: str) -> None:
            if not _is_under(self.real(path), self._left_out):
                unreadable(path, reason)

        done: set[Path] = set()  # a file may be named, and also lie in a folder that is
        for path in find_images(self.paths, unreadable=within, other=other):
            real = self.real(path)
            if real not in done and not _is_under(real, self._left_out):
                if real in self._named:
                    done.add(real)
                yield path

    def _is_earlier_copy(self, path: Path) -> bool:
        """Whether `pick` copied this file from one in this listing, and neither has changed since."""
        real = self.real(path)
        row = next((rows[str(real)] for rows in self._copies_above(real.parent) if str(real) in rows), None)
        if row is None:
            return False
        if real not in self._passed_over:
            source = Path(row.source)
            listed = source in self._named or _is_under(source, self._folders)
            is_here = listed and not _is_under(source, self._left_out)
            self._passed_over[real] = is_here and is_as_copied(row)
        return self._passed_over[real]

    def _copies_above(self, folder: Path) -> list[dict[str, Row]]:
        """The rows of the manifests in this folder and those around it, by destination."""
        if folder not in self._copies:
            self._copies[folder] = [] if folder == folder.parent else self._copies_above(folder.parent)
            with suppress(StorageError):  # without it they are still found to be copies
                rows = (row for row in read_manifest(folder) if is_inside(row.destination, folder))
                if by_copy := {row.destination: row for row in rows}:
                    self._copies[folder] = [by_copy, *self._copies[folder]]
        return self._copies[folder]


def _is_under(path: Path, places: list[Path]) -> bool:
    text = os.path.join(path, "")  # many times quicker than is_relative_to
    return any(is_inside(text, place) for place in places)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
