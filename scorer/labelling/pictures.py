"""The pictures of a folder that can be offered, with their features."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from ..embedding.stages import Progress, embed
from ..errors import ImageError, InputError
from ..images.folders import Unreadable, find_images
from ..images.inputs import content_key
from ..metadata.headers import read_header
from ..scorer import Scorer
from ..sorting.listing import Listing, Note, counted
from ..sorting.sameness import same_picture
from .database import Seen

MAX_IMAGES = 20_000
_ROUNDING = 1e-2  # by how much the features of equal pixels may differ, generously: the pixels then decide


class Pictures:
    """A folder's pictures, by number. Those past `paths` were chosen on earlier, and aren't offered."""

    def __init__(
        self,
        scorer: Scorer,
        folder: Path,
        kept: Mapping[bytes, NDArray[np.float32]],
        unreadable: Unreadable,
        progress: Progress | None,
        note: Note,
    ) -> None:
        """Reads the folder. `kept` are the features of the pictures that were chosen on, by their keys."""
        found = _listed(folder, unreadable, note)
        read: dict[Path, NDArray[np.float32]] = {}
        for each in embed(found, scorer.formula.readers[0], progress):
            if each.error or each.embedding.state:
                reason = each.error or f"It is a failed image ({each.embedding.state.problem})."
                unreadable(found[each.position], reason)
            else:
                read[found[each.position]] = each.embedding.views.mean(axis=0)
        if copies := _exact_copies(read):
            note(f"Passed over {counted(len(copies), 'file')} with the same picture as another.")
        by_key = {_key(path): path for path in read if path not in copies}
        if len(by_key) < 2:
            raise InputError(f"{folder} needs at least two different, readable images. Add some.")
        self.paths = list(by_key.values())
        features = {key: read[path] for key, path in by_key.items()}
        features |= kept  # as the taste file knows those pictures
        self.numbers = {key: number for number, key in enumerate(features)}
        self.features = torch.from_numpy(np.stack(list(features.values())))
        self._keys = list(features)
        self._withdrawn = set(range(len(self.paths), len(features)))

    def offered(self) -> list[int]:
        return [image for image in range(len(self.paths)) if image not in self._withdrawn]

    def are_intact(self, images: Iterable[int]) -> bool:
        """Tells whether the images' files are unchanged. One that has changed is never offered again."""
        images = set(images)
        for image in images - self._withdrawn:
            try:
                if _key(self.paths[image]) != self._keys[image]:
                    self._withdrawn.add(image)
            except ImageError:
                self._withdrawn.add(image)
        return self._withdrawn.isdisjoint(images)

    def can_meet(self, pair: tuple[int, int]) -> bool:
        """Tells whether a pair is two intact pictures. Of two copies, one is never offered again."""
        if not self.are_intact(pair):
            return False
        if same_picture(*(self.paths[image] for image in pair)):
            self._withdrawn.add(max(pair, key=lambda image: _derivedness(self.paths[image])))
            return False
        return True

    def seen(self, image: int) -> Seen:
        return Seen(self.paths[image], self._keys[image], self.features[image].numpy())


def _listed(folder: Path, unreadable: Unreadable, note: Note) -> list[Path]:
    """The folder's images, without our sheets and keepers, and without links that lead out of it."""
    inside = list(find_images([folder], inside=folder, unreadable=unreadable))
    if len(inside) > MAX_IMAGES:
        raise InputError(f"{folder} has over {MAX_IMAGES:,} images. Label a folder with a sample of them.")
    if len(inside) < 2:
        return inside
    return [path for path, _ in Listing(inside, unreadable=unreadable, note=note).images()]


def _exact_copies(features: Mapping[Path, NDArray[np.float32]]) -> set[Path]:
    """The files that repeat another's pixels, as a starred keeper does after it is moved or renamed."""
    originals: list[Path] = []
    for path in sorted(features, key=lambda path: float(features[path].sum())):  # which puts equals together
        last = originals[-1] if originals else None
        if last and np.allclose(features[last], features[path], atol=_ROUNDING) and same_picture(last, path):
            originals[-1] = min(last, path, key=_derivedness)
        else:
            originals.append(path)
    return features.keys() - originals


def _derivedness(path: Path) -> tuple[int, bool, int]:
    """A sort key that puts the likeliest original first: the largest, a PNG, and with no stars added."""
    header = read_header(path)
    return -math.prod(header.size), header.format != "PNG", path.stat().st_size


def _key(path: Path) -> bytes:
    return content_key(path, "center")  # the database's keys are always these, whatever the framing
