"""Copies one image with its sidecars: whole or not at all, and never over someone's file."""

import filecmp
import io
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ..errors import ImageError
from ..images.inputs import content_key
from ..storage.files import COPY, FileKind, replacing
from .containers import UnsupportedError
from .sidecars import renamed
from .stars import Stars, starred, stars_in


@dataclass(frozen=True, slots=True)
class Parcel:
    """An image and what goes with it."""

    source: Path
    sidecars: tuple[tuple[Path, Path], ...] = ()  # each with the image that it lies beside
    stars: Stars | None = None

    def sidecar_targets(self, target: Path) -> dict[Path, Path]:
        """For each target its source. Of two for one name, the first counts."""
        return {renamed(sidecar, image, target): sidecar for sidecar, image in reversed(self.sidecars)}


def is_untouched_copy(source: Path, copy: Path) -> bool:
    """Whether it holds nothing but the source, and perhaps our stars."""
    if copy.is_symlink() or not copy.is_file():
        return False
    ours, theirs = source.stat(), copy.stat()
    if ours.st_size == theirs.st_size:
        return filecmp.cmp(source, copy, shallow=False)
    data = copy.read_bytes()
    stars = stars_in(data)
    return stars is not None and data == _with_stars(Parcel(source, stars=stars))[0]


def content_keys(parcel: Parcel) -> list[bytes]:
    """Of the files that would count as its copy."""
    data, _ = _with_stars(parcel)
    return [content_key(content) for content in (data, parcel.source) if content]


def copy_image(parcel: Parcel, target: Path) -> str:
    """Unless it is there already. Returns what went otherwise than asked, if anything."""
    data, remark = _with_stars(parcel)
    if not os.path.lexists(target):
        _write(parcel.source, data, target, COPY)
    elif not _holds(target, parcel.source, data):
        if target.stat().st_size and not is_untouched_copy(parcel.source, target):
            return "was changed after it was copied, and is left as it is"
        if data or not target.stat().st_size:  # stars from an earlier run are no reason to write
            kind = FileKind("copy of ours", lambda path: is_untouched_copy(parcel.source, path))
            _write(parcel.source, data, target, kind)
    return remark


def copy_sidecar(source: Path, target: Path) -> str:
    if not os.path.lexists(target):
        _write(source, None, target, COPY)
    elif not _holds(target, source, None):
        return "differs from its original, and is left as it is"
    return ""


def _with_stars(parcel: Parcel) -> tuple[bytes | None, str]:
    """None if the copy is to be the same as the source."""
    if parcel.stars is None:
        return None, ""
    try:
        return starred(parcel.source.read_bytes(), parcel.stars), ""
    except (UnsupportedError, ImageError) as error:
        return None, f"has no stars: {error}"


def _holds(target: Path, source: Path, data: bytes | None) -> bool:
    if data is not None:
        return target.read_bytes() == data
    ours, theirs = source.stat(), target.stat()
    # As backup tools do, so that a second run needn't read every file again.
    same_look = ours.st_size == theirs.st_size and ours.st_mtime_ns == theirs.st_mtime_ns
    return same_look or filecmp.cmp(source, target, shallow=False)


def _write(source: Path, data: bytes | None, target: Path, kind: FileKind) -> None:
    status = source.stat()
    original: IO[bytes] = source.open("rb") if data is None else io.BytesIO(data)
    with original, replacing(target, kind) as file:
        shutil.copyfileobj(original, file)
        file.flush()
        os.utime(file.name, ns=(status.st_atime_ns, status.st_mtime_ns))
