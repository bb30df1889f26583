"""Finds the captions and other small files that belong to an image."""

import os
from pathlib import Path

SIDECAR_EXTENSIONS = (".txt", ".caption", ".json", ".xmp")


class Sidecars:
    """Lists each folder once."""

    def __init__(self) -> None:
        self._folders: dict[Path, dict[str, list[str]]] = {}

    def of(self, image: Path) -> list[Path]:
        """Both a.txt and a.png.txt belong to a.png."""
        folder = image.parent
        if folder not in self._folders:
            self._folders[folder] = {}
            for name in names_in(folder):
                owner, extension = os.path.splitext(name)
                if extension.lower() in SIDECAR_EXTENSIONS and os.path.isfile(folder / name):
                    self._folders[folder].setdefault(owner, []).append(name)
        by_owner = self._folders[folder]
        owners = dict.fromkeys((image.stem, image.name))
        return [folder / name for owner in owners for name in by_owner.get(owner, ())]


def renamed(sidecar: Path, image: Path, target: Path) -> Path:
    """Where a sidecar goes when its image goes to `target`."""
    return target.with_name((target.stem if sidecar.stem == image.stem else target.name) + sidecar.suffix)


def names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []
