"""Says where files lie as seen from a page, which may be passed on, and so names no more than it must."""

import os
import re
from pathlib import Path
from urllib.parse import quote


class Places:
    def __init__(self, page: Path) -> None:
        self._folder = os.path.dirname(os.path.abspath(page))
        home = os.path.expanduser("~")
        homes = (os.path.join(each, "") for each in (home, os.path.realpath(home)))
        self._unnamed = [each for each in homes if not _lies_in(self._folder, each)]

    def is_private(self, path: Path) -> bool:
        """Whether the way there leads into the home folder, which has the user's name."""
        return any(_lies_in(path, home) for home in self._unnamed)

    def name(self, path: Path) -> str:
        """The part of the way there that leads down, from the page or from the home folder."""
        for home in self._unnamed:
            if _lies_in(path, home):
                return Path("~", os.path.relpath(path, home)).as_posix()
        return re.sub(r"^(\.\./)+", "", self._way(path) or path.absolute().as_posix())

    def url(self, path: Path) -> str | None:
        """Relative, so that the page can move with the images."""
        if self.is_private(path):
            return None
        way = self._way(path)
        return quote(os.fsencode(way)) if way else path.absolute().as_uri()

    def _way(self, path: Path) -> str | None:
        try:
            return os.path.relpath(path, self._folder).replace(os.sep, "/")
        except ValueError:  # it is on another drive
            return None


def _lies_in(path: Path | str, folder: str) -> bool:
    """`folder` ends in a separator. This is many times quicker than is_relative_to."""
    return os.path.normcase(os.path.join(os.path.abspath(path), "")).startswith(os.path.normcase(folder))
