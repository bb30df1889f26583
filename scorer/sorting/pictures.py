"""Makes one contender of the files that hold one picture."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..embedding.store import Store
from .duplicates import find_copies
from .groups import group_of
from .survey import Shot

# Scores files again, each against the prompt that is given for it.
Rescore = Callable[[Mapping[Path, str]], Sequence[Shot]]
# In log-odds. Compression alone seldom moves a score this far, so a lower one would give up originals.
_CLEARLY_BETTER = 1.0
_LOSSY = ("JPEG", "MPO", "WEBP", "AVIF", "HEIF", "GIF")


@dataclass(frozen=True, slots=True)
class Picture:
    shot: Shot  # the file to keep, with the best verdict and the fullest origin of them all
    copies: tuple[Shot, ...] = ()


def pictures_of(
    shots: Sequence[Shot], per: str | None, store: Store | None = None, rescore: Rescore = lambda _: ()
) -> list[Picture]:
    """Joins the files of each picture within each group, in the order given."""

    def may_join(a: Shot, b: Shot) -> bool:
        has_lost_its_prompt = per == "prompt" and bool(a.header.origin.topic) != bool(b.header.origin.topic)
        return has_lost_its_prompt or group_of(a.path, a.header, per) == group_of(b.path, b.header, per)

    found = find_copies(shots, store, may_join)
    # Scored without the prompt, a copy would escape what a poor match costs its original.
    lent = {shot.path: prompt for files in found for shot, prompt in _unprompted(files)}
    again = {shot.path: shot for shot in rescore(lent)} if lent else {}
    return [_picture([again.get(shot.path, shot) for shot in files]) for files in found]


def _unprompted(files: list[Shot]) -> list[tuple[Shot, str]]:
    """The files that were not scored against the prompt that another was, each with that prompt."""
    prompt = next((shot.followed for shot in files if shot.followed), None)
    return [(shot, prompt) for shot in files if not shot.followed] if prompt else []


def _picture(files: list[Shot]) -> Picture:
    if len(files) == 1:
        return Picture(files[0])
    files = sorted(files, key=_preference)
    best = max((shot.verdict for shot in files), key=lambda verdict: verdict.score)
    kept = next(
        shot for shot in files if (best.score - shot.verdict.score) * best.sharpness < _CLEARLY_BETTER
    )
    origin = next((shot.header.origin for shot in (kept, *files) if shot.header.origin.topic), None)
    header = replace(kept.header, origin=origin or kept.header.origin)
    copies = tuple(shot for shot in files if shot is not kept)
    return Picture(replace(kept, verdict=best, header=header), copies)


def _preference(shot: Shot) -> tuple[object, ...]:
    """The sort key among copies: one with its workflow first, then the largest, then the plainest name."""
    header = shot.header
    try:
        size = os.stat(shot.path).st_size
    except OSError:
        size = 0
    name = (len(shot.path.parts), len(shot.path.name))
    return (not header.origin.recorded, -math.prod(header.size), header.format in _LOSSY, -size, *name)
