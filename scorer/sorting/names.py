"""Gives each copy a name that no other file has."""

import os
from collections import Counter
from collections.abc import Container
from pathlib import Path

from ..storage.text import folded
from .parcels import Parcel
from .sidecars import names_in

_LONGEST = 255  # bytes in a name, on every common file system


class Names:
    """The names of one folder. A whole stem is taken at once, or a caption could land beside a stranger."""

    def __init__(self, folder: Path, leaving: Container[Path]) -> None:
        """Reads the names in a folder, but for the files that will be `leaving` it."""
        self._folder = folder
        self._taken: set[str] = set()
        self._stems: dict[object, str] = {}  # that another extension of the same source may share
        self._numbers: Counter[str] = Counter()
        for name in names_in(folder):
            if folder / name not in leaving:
                self._take(name)

    def keep(self, parcel: Parcel, name: str) -> None:
        """Records the name that a parcel has."""
        self._take(name)
        self._stems[_kin(parcel)] = os.path.splitext(name)[0]

    def give(self, parcel: Parcel) -> Path:
        source = parcel.source
        room = _LONGEST - max(len(os.fsencode(ending)) for ending in parcel.hashes)
        stem = self._stems.get(_kin(parcel))
        if stem is None or len(os.fsencode(stem)) > room or folded(stem + source.suffix) in self._taken:
            stem = first = _cut(source.stem, room)
            while folded(stem) in self._taken or folded(stem + source.suffix) in self._taken:
                self._numbers[folded(first)] += 1  # goes on from the last, so many namesakes stay quick
                number = f" ({self._numbers[folded(first)] + 1})"
                stem = _cut(first, room - len(number)) + number
        self.keep(parcel, stem + source.suffix)
        return self._folder / (stem + source.suffix)

    def _take(self, name: str) -> None:
        self._taken |= {folded(name), folded(os.path.splitext(name)[0])}


def _kin(parcel: Parcel) -> object:
    """What is equal for a.png and a.jpg of one folder, if they have the same captions."""
    shared = frozenset(pair for pair in parcel.sidecars.items() if pair[0].count(".") == 1)
    return os.path.splitext(parcel.source)[0], shared


def _cut(stem: str, room: int) -> str:
    while len(os.fsencode(stem)) > room and len(stem) > 1:
        stem = stem[:-1]
    return stem
