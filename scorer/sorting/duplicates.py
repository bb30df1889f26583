"""Finds the files that hold one picture: the same bytes, a re-save, or another size.

Miniatures only suggest a copy; the pixels decide. Neither depends on the model.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import xxhash
from numpy.typing import NDArray

from ..embedding.cache import Embedding
from ..embedding.store import Store
from ..errors import ImageError
from ..images.failures import State
from .miniatures import SIDE, read_miniature, save_miniatures, stored_miniature
from .sameness import same_picture
from .survey import Shot
from .threads import in_threads

# Levels of 255 by which two miniatures of one picture may differ: anywhere, and on average.
_MOST_APART, _MEAN_APART = 16, 2.5
# Faint pictures, such as fine textures and night skies, all lie that close. So two may also differ
# by no more than this share of their contrast; unrelated ones differ by about half of it or more.
_OF_CONTRAST = 0.25
# Only files that share a bucket are compared. A bucket is the brightness at some places, rounded to
# a step. More tables miss fewer copies; more places, or a finer step, make fewer needless comparisons.
_TABLES, _PLACES, _STEP = 12, 14, 20
# These keep the time linear when thousands look nearly alike: the pictures that a bucket holds,
# and how many of the closest a file is compared with.
_CROWD, _TRIES = 24, 3
_STORED_AS = "same picture 1"  # a change in `same_picture` needs a new number
_LOSSLESS = ("PNG", "BMP", "TIFF")


def find_copies(
    shots: Sequence[Shot],
    store: Store | None = None,
    may_join: Callable[[Shot, Shot], bool] = lambda *_: True,
) -> list[list[Shot]]:
    """The files of each picture, in the order given. `may_join` can keep two files apart."""
    if len(shots) < 2:
        return [[shot] for shot in shots]
    miniatures = _miniatures(shots, store)
    buckets, pixels = _buckets(miniatures), _Pixels(store)
    members: dict[int, list[int]] = defaultdict(list)
    by_content: dict[bytes, list[int]] = defaultdict(list)
    pictures: dict[int, list[int]] = {}  # by the position of its fullest file
    witnesses: dict[int, dict[object, Shot]] = {}  # of each picture: a file for each size and origin

    def fits(shot: Shot, first: int) -> bool:
        return all(may_join(shot, other) and _made_alike(shot, other) for other in witnesses[first].values())

    def matches(shot: Shot, first: int) -> bool:
        # Against the fullest file, so that the frames of a slow fade don't chain into one picture.
        # And against its equal, since a poor file can match two that differ from each other.
        equal = next((each for each in witnesses[first].values() if _form(each) == _form(shot)), shots[first])
        return pixels.agree(shot, shots[first]) and (equal is shots[first] or pixels.agree(shot, equal))

    for place in sorted(range(len(shots)), key=lambda place: _fullness(shots[place]), reverse=True):
        shot = shots[place]
        shared = [bucket for bucket in buckets[place].tolist() if bucket >= 0]
        first = next((first for first in by_content[shot.key][:-_CROWD:-1] if fits(shot, first)), None)
        if first is None:
            near = {other for bucket in shared for other in members[bucket]}
            tries = _closest(place, [other for other in sorted(near) if fits(shot, other)], miniatures)
            first = next((other for other in tries if matches(shot, other)), place)
            by_content[shot.key].append(first)
        pictures.setdefault(first, []).append(place)
        witnesses.setdefault(first, {}).setdefault((_form(shot), shot.header.origin), shot)
        for bucket in shared if first == place else ():
            if len(members[bucket]) < _CROWD:
                members[bucket].append(place)
    pixels.save()
    return [[shots[place] for place in places] for places in sorted(map(sorted, pictures.values()))]


def _form(shot: Shot) -> tuple[tuple[int, int], str]:
    return shot.header.size, shot.header.format


def _fullness(shot: Shot) -> tuple[int, bool]:
    return math.prod(shot.header.size), shot.header.format in _LOSSLESS


def _made_alike(a: Shot, b: Shot) -> bool:
    """Whether two files' topics and seeds agree, as far as they are known."""
    one, other = a.header.origin, b.header.origin
    return not one.differs_in_seed(other) and not (one.topic and other.topic and one.topic != other.topic)


class _Pixels:
    """Compares files by their pixels. The store keeps the answers, so that no later run decodes them."""

    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._fresh: dict[bytes, bool] = {}

    def agree(self, a: Shot, b: Shot) -> bool:
        if a.key == b.key:
            return True
        key = xxhash.xxh3_128_digest(b"".join(sorted((a.key, b.key))))
        if self._store is not None and (row := self._store.get(_STORED_AS, key)):
            return bool(row.views.item())
        if key not in self._fresh:
            self._fresh[key] = same_picture(a.path, b.path)
        return self._fresh[key]

    def save(self) -> None:
        if self._store is not None:
            rows = (
                Embedding(key, np.full((1, 1), same, np.float32), State.OK)
                for key, same in self._fresh.items()
            )
            self._store.put(_STORED_AS, rows)


def _closest(place: int, near: list[int], miniatures: NDArray[np.uint8]) -> list[int]:
    if not near:
        return []
    others, own = miniatures[near], miniatures[place]
    apart = np.maximum(others, own) - np.minimum(others, own)
    contrast = int(np.ptp(own.reshape(3, -1), axis=1).max())
    means = apart.mean(axis=1)
    close = (apart.max(axis=1) <= min(_MOST_APART, _OF_CONTRAST * contrast)) & (means <= _MEAN_APART)
    return [near[row] for row in np.argsort(means, kind="stable").tolist() if close[row]][:_TRIES]


def _buckets(miniatures: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Each file's bucket in each table, as (files, tables), or -1 where it is alone there."""
    count, cells = len(miniatures), SIDE // 3
    by_cell = miniatures.reshape(count, 3, cells, 3, cells, 3)
    rows = by_cell.sum(axis=1, dtype=np.uint16).sum(axis=2, dtype=np.uint16)
    brightness = rows.sum(axis=3, dtype=np.float32).reshape(count, -1) / 27
    random = np.random.default_rng(0)
    tables = []
    for table in range(_TABLES):
        places = random.choice(cells**2, _PLACES, replace=False)
        steps = (brightness[:, places] / _STEP + random.random(_PLACES)).astype(np.int64)
        names = steps @ random.integers(1, 1 << 48, _PLACES)
        _, bucket, sizes = np.unique(names, return_inverse=True, return_counts=True)
        tables.append(np.where(sizes[bucket] > 1, bucket + table * count, -1))
    return np.stack(tables, axis=1)


def _miniatures(shots: Sequence[Shot], store: Store | None) -> NDArray[np.uint8]:
    def decoded(shot: Shot) -> bytes:
        try:
            return read_miniature(shot.path)
        except ImageError as error:
            raise ImageError(f"{shot.path} changed after it was scored. Run this again.") from error

    known = {shot.key: shot.miniature for shot in shots if shot.miniature}
    missing = {}
    for shot in shots:
        if shot.key not in known:
            if stored := stored_miniature(store, shot.key):
                known[shot.key] = stored
            else:
                missing[shot.key] = shot
    # Few threads, since each may hold a very large picture.
    fresh = dict(zip(missing, in_threads(decoded, missing.values(), 4), strict=True))
    save_miniatures(store, fresh)
    known |= fresh
    return np.frombuffer(b"".join(known[shot.key] for shot in shots), np.uint8).reshape(len(shots), -1)
