"""Finds the files that hold one picture: the same bytes, a re-save, or another size.

It goes by pixels, not by a backbone's features, so its limits hold under every model.
"""

import math
import os
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..embedding.store import Store
from ..errors import ImageError
from .miniatures import SIDE, read_miniature, save_miniatures, stored_miniature
from .survey import Shot
from .threads import in_threads

# Levels of 255 by which two miniatures of one picture may differ: anywhere, and on average.
# Higher ones would catch harsher re-saves, and begin to take a retouched face for a copy.
# benchmarks/duplicates.py chose them on folds 0 to 2 of the rated generations.
_MOST_APART, _MEAN_APART, _MEAN_APART_AT_ONE_SIZE = 16, 2.5, 1.5
# A miniature shows neither grain nor blur, but saving again doesn't improve a picture. So a file that
# is better by this much, in log-odds, is no copy. A lower one would part JPEGs from their originals.
_BETTER = 1.0
# Faint pictures, such as fine textures and night skies, all lie that close. So two may also differ
# by no more than this share of their contrast; unrelated ones differ by about half of it or more.
_OF_CONTRAST = 0.25
_SHAPE = 0.03  # by how much the aspect ratio may differ, as when a side is rounded to a multiple of 8
# Only files that share a bucket are compared. A bucket is the brightness at some places, rounded to
# a step. More tables miss fewer copies; more places, or a finer step, make fewer needless comparisons.
_TABLES, _PLACES, _STEP = 12, 14, 20
_CROWD = 24  # pictures that a bucket holds. It keeps the time linear when thousands look nearly alike.
_LOSSY = ("JPEG", "MPO", "WEBP", "AVIF", "HEIF", "GIF")


def find_copies(shots: Sequence[Shot], store: Store | None = None) -> dict[int, int]:
    """For the position of each copy, that of the file which stands for it."""
    if len(shots) < 2:
        return {}
    miniatures = _miniatures(shots, store)
    buckets = _buckets(miniatures)
    members: dict[int, list[int]] = defaultdict(list)
    by_content: dict[bytes, int] = {}
    copies = {}
    # Each is compared with the files that stand for a picture, never with other copies,
    # so that a slow drift, as in the frames of a clip, doesn't chain into one picture.
    for place in sorted(range(len(shots)), key=lambda place: _preference(shots[place])):
        shared = [bucket for bucket in buckets[place].tolist() if bucket >= 0]
        original = by_content.get(shots[place].key)
        if original is None and (near := {other for bucket in shared for other in members[bucket]}):
            original = _closest(place, sorted(near), shots, miniatures)
        by_content[shots[place].key] = place if original is None else original
        if original is not None:
            copies[place] = original
            continue
        for bucket in shared:
            if len(members[bucket]) < _CROWD:
                members[bucket].append(place)
    return copies


def _preference(shot: Shot) -> tuple[object, ...]:
    """The one with its workflow, then the largest; of equals, the plainest name."""
    header = shot.header
    try:
        size = os.stat(shot.path).st_size
    except OSError:
        size = 0
    pixels = header.size[0] * header.size[1]
    name = (len(shot.path.parts), len(shot.path.name))
    return (not header.origin.recorded, -pixels, header.format in _LOSSY, -size, *name)


def _closest(place: int, near: list[int], shots: Sequence[Shot], miniatures: NDArray[np.uint8]) -> int | None:
    others, own = miniatures[near], miniatures[place]
    apart = np.maximum(others, own) - np.minimum(others, own)
    contrast = int(np.ptp(own.reshape(3, -1), axis=1).max())
    close = np.flatnonzero(apart.max(axis=1) <= min(_MOST_APART, _OF_CONTRAST * contrast))
    for mean, row in sorted(zip(apart[close].mean(axis=1).tolist(), close.tolist(), strict=True)):
        if _is_copy(shots[place], shots[near[row]], mean):
            return near[row]
    return None


def _is_copy(copy: Shot, original: Shot, mean_apart: float) -> bool:
    if mean_apart and copy.header.origin.differs_in_seed(original.header.origin):
        return False
    # Sorted, since one of them may be turned by its EXIF tag.
    (short, long), (other_short, other_long) = sorted(copy.header.size), sorted(original.header.size)
    if (short, long) == (other_short, other_long):
        return mean_apart <= _MEAN_APART_AT_ONE_SIZE and _quality(copy) - _quality(original) <= _BETTER
    same_shape = math.isclose(long * other_short, other_long * short, rel_tol=_SHAPE)
    return same_shape and mean_apart <= _MEAN_APART


def _quality(shot: Shot) -> float:
    """In log-odds, and without the prompt's term, since a copy has often lost its prompt."""
    verdict = shot.verdict
    return (verdict.score - verdict.terms.get("prompt", 0.0)) * verdict.sharpness


def _buckets(miniatures: NDArray[np.uint8]) -> NDArray[np.int64]:
    """(files, tables): a number for each bucket, or -1 where a file is alone in it."""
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
