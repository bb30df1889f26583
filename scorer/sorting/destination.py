"""A folder that copies go to: what this run moves aside in it, and what it writes."""

import os
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import gettempdir

import xxhash
from filelock import FileLock, Timeout

from ..embedding.stages import Progress
from ..errors import StorageError
from ..images.formats import PICTURE_EXTENSIONS
from ..storage.files import write_failure
from .choosing import Reason
from .leftovers import leftovers
from .listing import Note, counted
from .manifest import Row, is_inside, read_manifest, write_manifest
from .parcels import Parcel
from .placement import Place, Placement
from .sidecars import names_in
from .threads import in_threads

_EARLIER = "earlier"  # the reason, in a manifest, of a copy that another run made
_ASIDE = ".earlier"
_PARTIAL = re.compile(r"\.[0-9a-f]{32}\.partial")
_WRITERS = 8  # each waits for the disk most of the time


class Destination:
    def __init__(self, folder: Path, of_keepers: bool, note: Note) -> None:
        """Reads the manifest of a folder of keepers or, if not `of_keepers`, of rejects."""
        self.given, self.folder, self._of_keepers, self._note = folder, folder.resolve(), of_keepers, note
        self._earlier = read_manifest(self.folder)

    def plan(
        self, parcels: Sequence[Parcel], versions: Mapping[str, str], linked: Container[str], add: bool
    ) -> list[Path]:
        """Gives each parcel its file, and changes nothing yet.

        `versions` has every file of this run, and `linked` every file that one of them is a link to.
        """
        list(in_threads(lambda parcel: (parcel.source_hash, parcel.hashes), parcels, _WRITERS))
        # The keepers' manifest also lists the rejects, whose folder may lie inside this one.
        own = [
            row
            for row in self._earlier
            if is_inside(row.destination, self.folder)
            and (not self._of_keepers or row.reason in (Reason.PICKED, _EARLIER))
        ]
        self._plan = Placement(self.folder, parcels, leftovers(own, self._earlier, versions, linked), add)
        self._work = [place for place in self._plan.places if place.has_work]
        written_to = {place.target.parent for place in self._work}
        for folder in written_to | {self.folder / _ASIDE for _ in self._plan.leaving}:
            if folder.resolve() != folder:
                raise StorageError(
                    f"{folder} leads through a link to {folder.resolve()}, and pick writes nothing through "
                    "links. Remove the link, or choose another folder."
                )
        return [place.target for place in self._plan.places]

    def __len__(self) -> int:
        return len(self._work)

    def report(self, dry_run: bool) -> None:
        """Says what is left as it is."""
        for place in self._plan.places:
            for path in place.left.changed if place.left else ():
                if path == place.target:
                    self._note(f"{path} was changed after it was copied, and is left as it is.")
                else:
                    self._note(
                        f"{path} differs from its original, or is gone. It and its picture are left alone."
                    )
            if place.parcel.remark:
                self._note(f"{place.target} {place.parcel.remark}.")
        if theirs := sum(not place.written(done=True) for place in self._plan.places):
            self._note(
                f"{self.given} already had {counted(theirs, 'image')} as files of yours, left as they are."
            )
        if staying := {each.path for each in self._plan.staying}:
            changed = sum(bool(each.changed) for each in self._plan.staying)
            because = f", {changed} of them changed by you" if changed else ""
            self._note(
                f"{self.given} also holds {counted(len(staying), 'image')} from earlier runs{because}."
            )
        for each in self._plan.staying:
            if each.is_untouched and not each.is_current and os.path.isfile(each.row.source):
                self._note(f"{each.path} stays, but its original has changed. Delete it if it is outdated.")
        for path in self._plan.leaving if dry_run else ():
            self._note(f"{path} is outdated or has lost its place, and would be moved aside.")

    def fill(self, rows: Sequence[Row], progress: Progress | None = None) -> None:
        """Carries out the plan. `rows` say what became of every file of this run."""
        for folder in {self.folder, *(place.target.parent for place in self._work)}:
            for name in filter(_PARTIAL.fullmatch, names_in(folder)):
                (folder / name).unlink()  # left by a run that was killed
        self._set_aside()
        # The manifest comes first, so that a run that is cut short has left its plan.
        write_manifest(self.folder, self._rows(rows, done=False))
        by_stem = defaultdict(list)  # a.png and a.jpg share a caption, so one thread writes both
        for place in self._work:
            by_stem[place.target.parent, place.target.stem].append(place)
        for written in in_threads(_write, by_stem.values(), _WRITERS):
            if progress:
                progress(written)
        if any(place.ours for place in self._work):
            write_manifest(self.folder, self._rows(rows, done=True))

    def _set_aside(self) -> None:
        if not self._plan.leaving:
            return
        folders = (self.folder / _ASIDE / str(number) for number in count(1))
        aside = next(path for path in folders if not os.path.lexists(path))
        for path in self._plan.leaving:
            target = aside / path.relative_to(self.folder)
            try:
                os.renames(path, target)
            except OSError as error:
                raise write_failure(target, error) from error
        images = sum(path.suffix.lower() in PICTURE_EXTENSIONS for path in self._plan.leaving)
        moved = f"{counted(images, 'image')} and {counted(len(self._plan.leaving) - images, 'sidecar')}"
        self._note(f"Moved {moved} of earlier runs to {aside}.")

    def _rows(self, rows: Sequence[Row], done: bool) -> Iterator[Row]:
        places = {str(place.parcel.source): place for place in self._plan.places}
        for row in rows:
            if place := places.get(row.source):
                yield row._replace(source_hash=place.parcel.source_hash, written=place.written(done))
            elif self._of_keepers or row.reason != Reason.PICKED:
                yield row
        for each in self._plan.staying:
            yield each.row._replace(reason=_EARLIER)


def _write(places: list[Place]) -> int:
    for place in places:
        place.parcel.write(place.target, place.wanted, place.ours)
    return len(places)


@contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    """Locks a folder against other runs, which would give out the same names."""
    name = xxhash.xxh3_64_hexdigest(os.fsencode(folder.resolve()))
    try:
        lock = FileLock(Path(gettempdir()) / f"dino-aesthetic-{name}.lock").acquire(timeout=0)
    except Timeout as error:
        raise StorageError(f"Another run is picking into {folder}. Wait for it to end.") from error
    with lock:
        yield
