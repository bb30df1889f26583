"""Says where files lie as seen from a page, which may be passed on, and so names no more than it must."""

import os
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote


class Place(NamedTuple):
    name: str  # the part of the way there that leads down, from the page or from the home folder
    url: str | None  # none if the way leads into the home folder, which has the user's name


class Places:
    def __init__(self, page: Path) -> None:
        self._start = Path(os.path.abspath(page)).parent
        home = os.path.expanduser("~")
        homes = (home, os.path.realpath(home))
        self._unnamed = [each for each in homes if not self._start.is_relative_to(each)]
        self.of_folder = cache(self._of_folder)  # a page may have 100,000 files, in a few folders

    def of_file(self, path: Path) -> Place:
        parent, name = os.path.split(path)
        folder = self.of_folder(parent)
        return Place(folder.name + name, None if folder.url is None else folder.url + _quoted(name))

    def _of_folder(self, folder: str) -> Place:
        """A folder's place. Its name and URL end in a slash, unless they are empty."""
        path = Path(os.path.abspath(folder))
        for home in self._unnamed:
            if path.is_relative_to(home):
                return Place(f"{('~' / path.relative_to(home)).as_posix()}/", None)
        try:
            # Relative, so that the page can move with the images.
            way = f"{Path(os.path.relpath(path, self._start)).as_posix()}/".removeprefix("./")
        except ValueError:  # it is on another drive
            return Place(f"{path.as_posix().rstrip('/')}/", f"{path.as_uri().rstrip('/')}/")
        return Place(re.sub(r"^(\.\./)+", "", way), _quoted(way))


def _quoted(text: str) -> str:
    return quote(os.fsencode(text))
