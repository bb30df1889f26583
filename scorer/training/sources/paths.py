"""Finds the image files that a table names."""

import os
from functools import cache
from pathlib import Path, PureWindowsPath

from ...errors import ImageError, InputError
from ...images.decoder import opened
from ...images.folders import find_images
from ...images.inputs import content_key
from ...storage.text import folded
from .comparisons import labelled_keys
from .tables import Table


class ImageIndex:
    """Numbers the distinct images of some tables. Files with the same content are one image."""

    def __init__(self, root: Path | None) -> None:
        self.root = root
        self.paths: list[Path] = []
        self.keys: list[bytes] = []
        self.origins: list[str] = []  # the row that first named each
        # Labelled images whose files are no more: the database that has their features, and its key.
        self.gone: dict[int, tuple[Path, bytes]] = {}
        self._by_path: dict[Path, int] = {}
        self._by_key: dict[bytes, int] = {}
        self._labelled: dict[bytes, int] = {}
        # Each folder is read once for this index.
        self._listing, self._by_name, self._by_content = cache(_listing), cache(_by_name), cache(_by_content)

    def add(self, table: Table, role: str) -> list[int]:
        """The number of the image in each row. Every file is checked now, before the long work."""
        cells = table.cells(role)
        if keys := labelled_keys(table, role):
            return [
                self._add_labelled(table, row, *each)
                for row, each in enumerate(zip(cells, keys, strict=True))
            ]
        numbers: dict[str, int] = {}
        errors = []
        for row, cell in enumerate(cells):
            if cell not in numbers:
                try:
                    numbers[cell] = self._add(self.locate(table, cell), table.where(row))
                except ImageError as error:
                    numbers[cell] = -1
                    errors.append(f"{table.where(row)}: {cell}: {error}")
        if errors:
            more = [f"... and {len(errors) - 10} more"] if len(errors) > 10 else []
            raise InputError("\n".join(errors[:10] + more))
        return [numbers[cell] for cell in cells]

    def known(self, table: Table, cell: str) -> int | None:
        try:
            path = self.locate(table, cell)
            return self._by_path[path] if path in self._by_path else self._by_key.get(content_key(path))
        except ImageError:
            return None

    def locate(self, table: Table, cell: str) -> Path:
        """Finds a cell's file: with either slash, in any case, or by a bare name that only one has."""
        root = self.root or table.path.parent
        if os.path.isfile(root / cell):
            return root / cell
        path = root
        for part in Path(cell.replace("\\", "/")).parts:
            matches = [] if os.path.exists(path / part) else self._listing(path).get(folded(part), [])
            path /= matches[0] if len(matches) == 1 else part
        if not os.path.isfile(path):
            named = self._by_name(root).get(folded(cell), [])
            if len(named) == 1:
                return named[0]
            if named:
                raise ImageError(f"That could be {named[0]} or {named[1]}. Give its whole path.")
            fix = "Use paths relative to the table." if PureWindowsPath(cell).drive else "Correct the row."
            raise ImageError(f"There is no such image in {root}. {fix} For another folder, use --images.")
        return path

    def _add(self, path: Path, origin: str) -> int:
        if path not in self._by_path:
            with opened(path):  # which checks its header
                key = content_key(path)
            if key not in self._by_key:
                self._by_key[key] = len(self.paths)
                self.paths.append(path)
                self.keys.append(key)
                self.origins.append(origin)
            self._by_path[path] = self._by_key[key]
        return self._by_path[path]

    def _add_labelled(self, table: Table, row: int, cell: str, key: bytes) -> int:
        """The image that the person saw, wherever its file has gone, and whatever has its name now."""
        if key not in self._labelled:
            root = self.root or table.path.parent
            path = root / cell
            if _labelling_key(path) != key:
                path = self._by_content(root).get(key, path)
            if _labelling_key(path) == key:
                self._labelled[key] = self._add(path, table.where(row))
            else:
                self._labelled[key] = len(self.paths)
                self.gone[len(self.paths)] = table.path, key
                self.paths.append(root / f"{cell} (as it was when labelled)")
                self.keys.append(key)
                self.origins.append(table.where(row))
        return self._labelled[key]


def _by_content(root: Path) -> dict[bytes, Path]:
    return {_labelling_key(path): path for path in find_images([root], unreadable=lambda *_: None)}


def _by_name(root: Path) -> dict[str, list[Path]]:
    names: dict[str, list[Path]] = {}
    for path in find_images([root], unreadable=lambda *_: None):
        for name in (path.name, path.stem):
            names.setdefault(folded(name), []).append(path)
    return names


def _listing(folder: Path) -> dict[str, list[str]]:
    listing: dict[str, list[str]] = {}
    for name in os.listdir(folder) if os.path.isdir(folder) else []:
        listing.setdefault(folded(name), []).append(name)
    return listing


def _labelling_key(path: Path) -> bytes:
    try:
        return content_key(path, "center")
    except ImageError:
        return b""
