"""Finds the captions and other small files that belong to an image."""

import os
from pathlib import Path

from ..images.formats import PICTURE_EXTENSIONS

SIDECAR_EXTENSIONS = (".txt", ".caption", ".json", ".xmp")


class Sidecars:
    """Finds images' sidecars, and lists each folder only once."""

    def __init__(self) -> None:
        self._folders: dict[Path, dict[str, list[str]]] = {}

    def of(self, image: Path, suffix: str | None = None) -> dict[str, Path]:
        """An image's sidecars by their endings: a.png may have ".txt" and ".png.txt".

        With `suffix`, the endings are those that they would have beside an image of that extension.
        """
        found = {}
        for owner, start in ((image.name, image.suffix if suffix is None else suffix), (image.stem, "")):
            for name in self._named(image.parent, owner):
                extension = name[len(owner) :]
                if extension.lower() in SIDECAR_EXTENSIONS and os.path.isfile(image.parent / name):
                    found[start + extension] = image.parent / name
        return found

    def sharers(self, image: Path) -> list[Path]:
        """The other pictures that have this one's stem, and so its captions."""
        others = (image.parent / name for name in self._named(image.parent, image.stem) if name != image.name)
        return [path for path in others if path.suffix.lower() in PICTURE_EXTENSIONS]

    def _named(self, folder: Path, stem: str) -> list[str]:
        if folder not in self._folders:
            by_stem: dict[str, list[str]] = {}
            for name in names_in(folder):
                by_stem.setdefault(os.path.splitext(name)[0], []).append(name)
            self._folders[folder] = by_stem
        return self._folders[folder].get(stem, [])


def names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []
