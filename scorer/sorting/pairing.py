"""Matches the images of two folders that were made for the same request."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path

from .origin import Origin

Side = Mapping[Path, Origin]  # by place under the folder, in order of name


def pair_up(a: Side, b: Side) -> list[tuple[Path, Path]]:
    """By prompt and seed; what is left, by name, unless its metadata says otherwise."""
    left, right = dict(a), dict(b)
    pairs = []

    def match(key: Callable[[Path, Origin], Hashable]) -> None:
        waiting = defaultdict(list)
        for place, origin in reversed(right.items()):
            waiting[key(place, origin)].append(place)
        for place, origin in list(left.items()):
            wanted = key(place, origin)
            # The images of one batch share a seed, and pair in order of name.
            if wanted and waiting[wanted] and not _disagree(origin, right[waiting[wanted][-1]]):
                partner = waiting[wanted].pop()
                pairs.append((place, partner))
                del left[place], right[partner]

    match(lambda _, origin: (origin.subject, origin.seeds) if origin.subject and origin.seeds else None)
    match(lambda place, _: place)
    match(lambda place, _: place.with_suffix(""))
    return pairs


def _disagree(a: Origin, b: Origin) -> bool:
    """Every ComfyUI folder has a ComfyUI_00001_.png, so a name alone proves nothing."""
    return bool(a.subject and b.subject and a.subject != b.subject) or a.differs_in_seed(b)
