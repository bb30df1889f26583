"""Decides which file in a folder stands for each parcel, and which earlier copies have to make way."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..images.formats import PICTURE_EXTENSIONS
from .leftovers import Leftover
from .manifest import MANIFEST_NAME, Written
from .names import Names
from .parcels import Parcel, hash_of
from .sidecars import Sidecars, names_in


@dataclass
class Place:
    """Where a parcel is to be found, and what has to be written there."""

    parcel: Parcel
    target: Path
    wanted: dict[str, str] = field(default_factory=dict)  # hashes, by ending
    ours: dict[str, str] = field(default_factory=dict)  # likewise: what is there now, and may be replaced
    left: Leftover | None = None  # an earlier copy that stands for it, and stays as it is
    is_theirs: bool = False  # the file is the user's from now on

    @property
    def has_work(self) -> bool:
        return not self.wanted.items() <= self.ours.items()

    def written(self, done: bool) -> Written:
        """What the manifest records. Until it is `done`, either state of a file is ours."""
        if self.is_theirs:
            return {}
        if self.left:
            return self.left.row.written or {}
        after = self.ours | self.wanted
        before = after if done or not self.ours else self.ours
        return {ending: list(dict.fromkeys((new, before.get(ending, "")))) for ending, new in after.items()}


class Placement:
    def __init__(
        self, folder: Path, parcels: Sequence[Parcel], earlier: Sequence[Leftover], add: bool
    ) -> None:
        """Places the parcels. With `add`, earlier copies stay even if their originals now lose."""
        self._folder, self._sidecars = folder, Sidecars()
        self._unclaimed: dict[Path, dict[str, list[Path]]] = {}  # pictures, by folder and hash
        self._claimed: set[Path] = set()
        self.leaving: dict[Path, None] = {}  # each image before its sidecars
        by_original = defaultdict(list)
        for each in earlier:
            by_original[each.original].append(each)
        found = [
            self._earlier(
                parcel, [each for file in (parcel.source, *parcel.copies) for each in by_original[file]], add
            )
            for parcel in parcels
        ]
        others = [each for each in earlier if each.path not in self._claimed]
        outdated = [each for each in others if each.original and each.is_untouched and not add]
        self._make_way(outdated, others)
        # Release 0.1 put every copy at the top.
        for where in (lambda parcel: folder / parcel.subfolder, lambda _: folder):
            found = [
                place or self._theirs(each, where(each)) for each, place in zip(parcels, found, strict=True)
            ]
        # A copy that is gone may have been moved, as when 10_alice becomes 20_alice.
        gone = {Path(each.row.source) for each in earlier if not each.exists}
        lost = [at for at, parcel in enumerate(parcels) if found[at] is None and parcel.source in gone]
        for subfolder in _subfolders(folder) if lost else ():
            for at in lost:
                found[at] = found[at] or self._theirs(parcels[at], subfolder)
        self.places = self._named(parcels, found)
        self.staying = [each for each in others if each.exists and each.path not in self.leaving]

    def _earlier(self, parcel: Parcel, copies: list[Leftover], add: bool) -> Place | None:
        """The place of a parcel that has been copied before, if that copy still serves."""
        copies = [each for each in copies if each.path not in self._claimed]
        for each in copies:
            is_own = each.original == parcel.source and each.path.suffix == parcel.source.suffix
            made_as = each.path.parent / Path(each.row.source).name
            is_in_place = made_as == self._folder / parcel.subfolder / parcel.source.name
            if each.is_untouched and is_own and (is_in_place or add):
                return self._renewed(parcel, each)
        for each in copies:
            if add or not each.is_untouched:
                self._claimed.add(each.path)
                # Of a copy of another file or version, the manifest could no longer tell the original.
                is_lost = each.original != parcel.source or not each.is_current
                return Place(parcel, each.path, left=each, is_theirs=is_lost)
        return None

    def _renewed(self, parcel: Parcel, copy: Leftover) -> Place:
        self._claimed.add(copy.path)
        place, image = Place(parcel, copy.path, dict(parcel.hashes), dict(copy.ours)), copy.path.suffix
        if not self._sidecars.sharers(copy.path):
            for ending in place.ours.keys() - place.wanted.keys():  # the original has lost that sidecar
                self.leaving[copy.file(ending)] = None
                del place.ours[ending]
        if not copy.is_current:  # it may hold what the original has lost, such as a workflow
            self.leaving[copy.path] = None
            del place.ours[image]
        elif parcel.stars is None and os.path.getsize(copy.path):  # earlier stars are no reason to write
            place.wanted[image] = place.ours[image]
        return place

    def _make_way(self, outdated: list[Leftover], others: list[Leftover]) -> None:
        """Marks what must leave: outdated copies with their sidecars, and a deleted copy's sidecars."""
        self.leaving |= dict.fromkeys(each.path for each in outdated)
        for each in [*outdated, *(each for each in others if not each.exists)]:
            sharers = self._sidecars.sharers(each.path)
            is_shared = any(path not in self.leaving or path in self._claimed for path in sharers)
            for file in map(each.file, each.ours):
                if not (is_shared and file.stem == each.path.stem):
                    self.leaving[file] = None

    def _theirs(self, parcel: Parcel, folder: Path) -> Place | None:
        """The place of a parcel that is in this folder already, as a file that we did not write."""
        if folder not in self._unclaimed:
            self._unclaimed[folder] = defaultdict(list)
            for path in (folder / name for name in names_in(folder) if not name.startswith(".")):
                is_free = path not in self._claimed and path not in self.leaving
                if is_free and path.suffix.lower() in PICTURE_EXTENSIONS:
                    self._unclaimed[folder][hash_of(path)].append(path)
        for content in filter(None, (parcel.source_hash, parcel.hashes[parcel.source.suffix])):
            if paths := self._unclaimed[folder].get(content):
                path = paths.pop(0)
                return Place(parcel, path, self._missing_sidecars(parcel, path), is_theirs=True)
        return None

    def _missing_sidecars(self, parcel: Parcel, image: Path) -> dict[str, str]:
        if (
            image.suffix != parcel.source.suffix
            or self._sidecars.sharers(image)
            or image.parent.resolve() != image.parent
        ):
            return {}
        missing = (
            ending for ending in parcel.sidecars if not os.path.lexists(image.with_name(image.stem + ending))
        )
        return {ending: parcel.hashes[ending] for ending in missing}

    def _named(self, parcels: Sequence[Parcel], found: list[Place | None]) -> list[Place]:
        names = {
            each: Names(self._folder / each, self.leaving)
            for each in {parcel.subfolder for parcel in parcels}
        }
        for place in found:
            is_ours = place and not (place.left or place.is_theirs)
            if place and is_ours and place.target.parent == self._folder / place.parcel.subfolder:
                names[place.parcel.subfolder].keep(place.parcel, place.target.name)
        return [
            place or Place(parcel, names[parcel.subfolder].give(parcel), parcel.hashes)
            for parcel, place in zip(parcels, found, strict=True)
        ]


def _subfolders(folder: Path) -> Iterator[Path]:
    """The folders under this one, but for hidden ones and those that another manifest is for."""
    for top, names, _ in os.walk(folder):
        names[:] = sorted(
            name for name in names if name[0] != "." and not Path(top, name, MANIFEST_NAME).exists()
        )
        yield from (Path(top, name) for name in names)
