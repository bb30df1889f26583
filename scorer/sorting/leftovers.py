"""What earlier runs left in a folder: which files are still as written, and whose copies they are."""

import os
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from .manifest import Row, version_of
from .parcels import hash_of, is_copy_of
from .sameness import same_pixels
from .sidecars import Sidecars
from .threads import in_threads

_EMPTY = hash_of(b"")


@dataclass(eq=False)
class Leftover:
    """A row of the manifest, and the files that are now under its name."""

    row: Row
    path: Path
    ours: dict[str, str]  # by ending: the hash of each file that is still as we wrote it
    changed: list[Path]  # the files that someone has edited, added, removed or linked to
    exists: bool  # the image; its sidecars can outlast it
    original: Path | None = None  # the file of this run that it is a copy of
    is_current: bool = False  # the original has not changed by a byte since

    @property
    def is_untouched(self) -> bool:
        return self.path.suffix in self.ours and not self.changed

    def file(self, ending: str) -> Path:
        return self.path.with_name(self.path.stem + ending)


def leftovers(
    rows: list[Row], earlier: Iterable[Row], versions: Mapping[str, str], linked: Container[str]
) -> list[Leftover]:
    """A leftover for each of the `rows`, which are those of the `earlier` manifest that name a copy.

    `versions` has every file of this run, and `linked` every file that one of them is a link to.
    """
    sidecars = Sidecars()
    found = list(in_threads(lambda row: _leftover(_proven(row, sidecars), sidecars, linked), rows, 4))
    known = {(row.source, row.source_version) for row in earlier}
    by_size: dict[str, list[Path]] = defaultdict(list)  # files that may be an original under a new name
    for name, version in versions.items() if found else ():
        if (name, version) not in known:
            by_size[_size(version)].append(Path(name))
    by_hash: dict[str, Path] = {}
    for each in found:
        if not each.exists:
            continue
        row, source = each.row, Path(each.row.source)
        if row.source_hash:
            each.is_current = hash_of(source) == row.source_hash
        else:
            each.is_current = version_of(source) == row.source_version
        # ComfyUI uses a name again once its file is deleted. A rating leaves the pixels as they were.
        if row.source in versions and (each.is_current or same_pixels(source, each.path)):
            each.original = source
        elif not each.is_current and row.source_hash:
            by_hash |= {hash_of(path): path for path in by_size.pop(_size(row.source_version), ())}
            each.original = by_hash.get(row.source_hash)
            each.is_current = each.original is not None
    return found


def is_as_copied(row: Row) -> bool:
    """Whether a row's image and its original are both as they were when it was copied."""
    source, copy = Path(row.source), Path(row.destination)
    if row.written is None:
        return is_copy_of(source, copy)
    return hash_of(copy) in row.written.get(copy.suffix, ()) and hash_of(source) == row.source_hash


def _proven(row: Row, sidecars: Sidecars) -> Row:
    """The row with its hashes. Format 2 has none, so there a file is ours if it equals its original."""
    if row.written is not None:
        return row
    source, copy = Path(row.source), Path(row.destination)
    if not is_copy_of(source, copy) and os.path.lexists(copy):
        return row._replace(written={})
    written = {ending: [hash_of(path), ""] for ending, path in sidecars.of(source).items()}
    return row._replace(source_hash=hash_of(source), written=written | {copy.suffix: [hash_of(copy)]})


def _leftover(row: Row, sidecars: Sidecars, linked: Container[str]) -> Leftover:
    path, written = Path(row.destination), row.written or {}
    found = Leftover(row, path, {}, [], os.path.isfile(path))
    for ending in dict.fromkeys([path.suffix, *sidecars.of(path), *written]) if written else ():
        file = found.file(ending)
        now = hash_of(file)
        is_plain = os.path.realpath(file) == str(file) and str(file) not in linked
        is_cut_short = file == path and now == _EMPTY  # as a kill leaves it where there are no hard links
        if not is_plain or not (now in written.get(ending, ()) or is_cut_short):
            found.changed.append(file)
        elif now:
            found.ours[ending] = now
    return found


def _size(version: str) -> str:
    return version.partition(" ")[0]
