"""Gives each copy a name that no other file has, and the same name on every run."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..errors import ImageError
from ..images.inputs import content_key
from .copying import Parcel, content_keys
from .manifest import Row
from .sidecars import names_in

_NUMBER = re.compile(r" \(\d+\)$")


class Names:
    """Those of one folder. A whole stem is taken at once, or a caption could land beside a stranger.

    Capitals are ignored, as they are on Windows and macOS.
    """

    def __init__(self, folder: Path, earlier: Iterable[Row]) -> None:
        self._folder = folder
        self._owners: dict[str, str | None] = {}  # of each stem: the source's stem, if it is ours
        self._taken: set[str] = set()
        self._given: set[str] = set()  # in this run
        self._unread: dict[str, list[str]] = {}  # files on disk, by their name without its number
        self._contents: dict[str, dict[bytes, str]] = {}  # the same, once they are read
        self._numbers: Counter[str] = Counter()
        for name in names_in(folder):
            self._take(name, None)
            self._unread.setdefault(_family(name), []).append(name)
        self._earlier = {}
        for row in earlier:
            name = os.path.basename(row.destination)
            self._earlier[row.source, row.source_version] = name
            self._take(name, os.path.splitext(row.source)[0])

    def give(self, parcel: Parcel, version: str) -> Path:
        source = parcel.source
        owner = os.path.splitext(source)[0]
        name = self._earlier.get((str(source), version))
        if name is None or name in self._given:
            name = self._same_content(parcel) or self._free(source, owner)
        self._take(name, owner)
        self._given.add(name)
        return self._folder / name

    def _take(self, name: str, owner: str | None) -> None:
        self._taken.add(name.casefold())
        self._owners[os.path.splitext(name)[0].casefold()] = owner

    def _same_content(self, parcel: Parcel) -> str | None:
        """A file that is there already, although no manifest says so."""
        family = _family(parcel.source.name)
        for name in self._unread.pop(family, ()):
            if os.path.isfile(self._folder / name):
                with suppress(ImageError):
                    self._contents.setdefault(family, {})[content_key(self._folder / name)] = name
        if family not in self._contents:
            return None
        found = (self._contents[family].get(key) for key in content_keys(parcel))
        return next((name for name in found if name and name not in self._given), None)

    def _free(self, source: Path, owner: str) -> str:
        stem, counter = source.stem, source.stem.casefold()
        while (
            self._owners.get(stem.casefold(), owner) != owner
            or (stem + source.suffix).casefold() in self._taken
        ):
            self._numbers[counter] += 1  # goes on from the last, so that many of one name stay quick
            stem = f"{source.stem} ({self._numbers[counter] + 1})"
        return stem + source.suffix


def _family(name: str) -> str:
    stem, extension = os.path.splitext(name)
    return (_NUMBER.sub("", stem) + extension).casefold()
