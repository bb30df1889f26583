"""An image and its sidecars, as they are to be copied: whole or not at all, and never over someone's file."""

import io
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

from ..errors import ImageError, StorageError
from ..images.inputs import content_key
from ..metadata.containers import UnsupportedError
from ..storage.files import COPY, FileKind, replacing
from .stars import Stars, starred, stars_in


def hash_of(content: Path | bytes) -> str:
    """A hash of a file or of bytes, which is empty if there is no file to read."""
    if isinstance(content, Path) and not os.path.isfile(content):
        return ""
    try:
        return f"xxh3:{content_key(content).hex()}"  # the word keeps a spreadsheet from seeing a number
    except ImageError:
        return ""


@dataclass
class Parcel:
    source: Path
    subfolder: Path
    sidecars: Mapping[str, Path]  # by the ending that each one's copy gets, such as ".txt"
    stars: Stars | None = None
    copies: tuple[Path, ...] = ()  # the other files of this picture
    remark: str = ""  # why it can't have stars, once that is known

    @cached_property
    def source_hash(self) -> str:
        return hash_of(self.source)

    @cached_property
    def hashes(self) -> dict[str, str]:
        """The hash that each copy will have, by its ending. The image comes last."""
        data = self._starred()
        image = {self.source.suffix: hash_of(data) if data else self.source_hash}
        return {ending: hash_of(path) for ending, path in self.sidecars.items()} | image

    def write(self, target: Path, wanted: Mapping[str, str], ours: Mapping[str, str]) -> None:
        """Writes the `wanted` endings, replacing only files that still have the hashes in `ours`."""
        made = []
        try:
            # Sidecars go first, so that an image is never there without its caption.
            for ending, new in wanted.items():
                path = target.with_name(target.stem + ending)
                if ours.get(ending) == new or (new and hash_of(path) == new):  # a.png and a.jpg share a.txt
                    continue
                self._write(ending, path, _holding(ours[ending]) if ending in ours else COPY)
                made.append(path)
        except BaseException:
            for path in () if os.path.lexists(target) else made:
                if path.name.removeprefix(target.stem) not in ours:
                    path.unlink(missing_ok=True)
            raise

    def _write(self, ending: str, path: Path, kind: FileKind) -> None:
        source = self.sidecars.get(ending, self.source)
        data = self._starred() if source is self.source else None
        try:
            status = source.stat()
            original: IO[bytes] = io.BytesIO(data) if data else source.open("rb")
        except OSError as error:
            raise StorageError(
                f"Could not read {source} ({error.strerror}). Check it, and run again."
            ) from error
        with original, replacing(path, kind) as file:
            shutil.copyfileobj(original, file)
            file.flush()
            os.utime(file.name, ns=(status.st_atime_ns, status.st_mtime_ns))

    def _starred(self) -> bytes | None:
        """The image with its stars, or None if the copy is to be the same as the source."""
        try:
            return starred(self.source.read_bytes(), self.stars) if self.stars else None
        except (UnsupportedError, ImageError, OSError) as error:
            self.remark = f"has no stars: {error}"
            return None


def _holding(known: str) -> FileKind:
    return FileKind("copy that nobody has changed", lambda path: hash_of(path) == known)


def is_copy_of(source: Path, copy: Path) -> bool:
    """Whether a file holds nothing but the source, and perhaps our stars."""
    with suppress(OSError, UnsupportedError, ImageError):
        original, data = source.read_bytes(), copy.read_bytes()
        return data == original or bool((stars := stars_in(data)) and data == starred(original, stars))
    return False
