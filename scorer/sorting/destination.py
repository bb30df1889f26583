"""A folder that copies go to: what earlier runs left in it, and what this run adds."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import gettempdir

import xxhash
from filelock import FileLock, Timeout

from ..embedding.stages import Progress
from ..errors import StorageError
from .choosing import Reason
from .copying import Parcel, copy_image, copy_sidecar, is_untouched_copy
from .listing import Note, counted
from .manifest import Row, read_manifest
from .naming import Names
from .sidecars import Sidecars, names_in
from .threads import in_threads

EARLIER = "earlier"  # the reason, in a manifest, of a copy that another run made
_ASIDE = ".earlier"
_PARTIAL = re.compile(r"\.[0-9a-f]{32}\.partial")
_WRITERS = 8  # each waits for the disk most of the time


class Destination:
    def __init__(self, folder: Path, of_picks: bool) -> None:
        self.of_picks = of_picks  # or else of rejects
        self.given, self.folder = folder, folder.resolve()
        # The picks' manifest also lists the rejects, whose folder may lie inside this one.
        own = (Reason.PICKED, EARLIER)
        self._earlier = [row for row in read_manifest(self.folder) if not of_picks or row.reason in own]
        self._by_folder: dict[str, list[Row]] = defaultdict(list)
        for row in self._earlier:
            self._by_folder[os.path.dirname(row.destination)].append(row)
        self._names: dict[Path, Names] = {}
        self._parcels: dict[Path, Parcel] = {}
        self.outdated: list[Path] = []
        self.carried: list[Row] = []

    def __len__(self) -> int:
        return len(self._parcels)

    def add(self, parcel: Parcel, subfolder: Path, version: str) -> Path:
        if subfolder not in self._names:
            folder = self.folder / subfolder
            self._names[subfolder] = Names(folder, self._by_folder[str(folder)])
        target = self._names[subfolder].give(parcel, version)
        self._parcels[target] = parcel
        return target

    def review(self, versions: Mapping[str, str]) -> None:
        """Once all is added. An earlier copy is outdated if its source, one of `versions`, lost its place."""
        for row in self._earlier:
            copy = Path(row.destination)
            if copy in self._parcels or not copy.is_file():
                continue
            judged_again = versions.get(row.source) == row.source_version
            if judged_again and is_untouched_copy(Path(row.source), copy):
                self.outdated.append(copy)
            else:
                self.carried.append(row._replace(reason=EARLIER))

    def set_outdated_aside(self, note: Note) -> None:
        if not self.outdated:
            return
        aside = next(path for number in count(1) if not (path := self.folder / _ASIDE / str(number)).exists())
        sidecars = Sidecars()
        staying = [*self._parcels, *(Path(row.destination) for row in self.carried)]
        needed = {sidecar for image in staying for sidecar in sidecars.of(image)}
        for image in self.outdated:
            # The image goes last, so that a run that is cut short finds it again.
            for path in [*(each for each in sidecars.of(image) if each not in needed), image]:
                if path.exists():
                    os.renames(path, aside / path.relative_to(self.folder))
        note(f"Moved {counted(len(self.outdated), 'earlier file')} that lost their place to {aside}.")

    def fill(self, note: Note, progress: Progress | None = None) -> None:
        for subfolder in {Path(), *self._names}:
            for name in filter(_PARTIAL.fullmatch, names_in(self.folder / subfolder)):
                (self.folder / subfolder / name).unlink()  # left by a run that was killed
        sidecars: dict[Path, Path] = {}  # a.png and a.jpg may share one
        for target, parcel in self._parcels.items():
            sidecars |= parcel.sidecar_targets(target)
        # Captions first: an image is never there without its own.
        self._each(lambda target: copy_sidecar(sidecars[target], target), list(sidecars), note)
        self._each(
            lambda target: copy_image(self._parcels[target], target), list(self._parcels), note, progress
        )

    @staticmethod
    def _each(
        copy: Callable[[Path], str], targets: list[Path], note: Note, progress: Progress | None = None
    ) -> None:
        for target, remark in zip(targets, in_threads(copy, targets, _WRITERS), strict=True):
            if remark:
                note(f"{target} {remark}.")
            if progress:
                progress(1)


@contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    """Two runs would give out the same names."""
    name = xxhash.xxh3_64_hexdigest(os.fsencode(folder.resolve()))
    try:
        lock = FileLock(Path(gettempdir()) / f"dino-aesthetic-{name}.lock").acquire(timeout=0)
    except Timeout as error:
        raise StorageError(f"Another run is picking into {folder}. Wait for it to end.") from error
    with lock:
        yield
