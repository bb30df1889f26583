"""Turns a person's liked, disliked, paired and rated images into picks."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash
from torch import Tensor

from ..backbones.settings import plain_torch
from ..embedding.reader import Reader
from ..embedding.stages import Progress, embed
from ..errors import InputError
from ..images.folders import Unreadable, warn_unread
from ..images.inputs import Images, Item, items_of, known_count
from ..selection.verdict import warn_if_failed
from .picks import Key, Kind, Pick, Picks, check_pick_count


def gather(
    reader: Reader,
    liked: Images,
    disliked: Images,
    pairs: Iterable[tuple[Any, Any]] | None,
    ratings: Iterable[tuple[Any, float]] | Mapping[Any, float] | None,
    progress: Progress | None,
    unreadable: Unreadable | None,
    folders: Sequence[Path] = (),
) -> Picks:
    """Embeds the images as picks. Those of files under one of the `folders` remember which."""
    listed = sum(len(each) for each in (pairs, ratings) if isinstance(each, (list, tuple, Mapping)))
    check_pick_count(known_count([liked, disliked]) + listed)
    picks: list[Pick] = []

    def named() -> Iterator[tuple[Kind, float, list[Item]]]:
        for images, value in ((liked, 1.0), (disliked, -1.0)):
            for item in items_of([] if images is None else images):
                yield Kind.LIKE, value, [item]
        for winner, loser in _twos(pairs, "pairs", "(winner, loser)"):
            yield Kind.PAIR, 1.0, [_one(winner), _one(loser)]
        rated = ratings.items() if isinstance(ratings, Mapping) else ratings
        for image, rating in _twos(rated, "ratings", "(image, number)"):
            yield Kind.RATING, _rating(rating), [_one(image)]

    def items() -> Iterator[Item]:
        """Yields the images lazily, so that each is taken before its iterator moves on."""
        row = 0
        for kind, value, some in named():
            picks.append((kind, row, row + len(some) - 1, value))
            check_pick_count(len(picks))
            row += len(some)
            yield from some

    features, rows, names = _embedded(reader, items(), progress, unreadable)
    usable = [(kind, rows[a], rows[b], value) for kind, a, b, value in picks if a in rows and b in rows]
    with plain_torch():
        none = Picks.none(reader.backbone.spec.layout)
        same = none.rows_of(features)
        torn = _liked_and_disliked(usable, same)
        for row in sorted(torn):
            (unreadable or warn_unread)(names[row], "It is both liked and disliked. Keep it on one side.")
        usable = [pick for pick in usable if pick[0] != Kind.LIKE or same[pick[1]] not in torn]
        sources: dict[Key, int] = {
            (kind, row, row): _hash(folder)
            for folder in folders
            for kind, row, _, _ in usable
            if kind == Kind.LIKE and names[row].is_relative_to(folder)
        }
        return none.merged(replace(Picks.of(none.layout, features, usable), folders=sources))


def _embedded(
    reader: Reader, items: Iterable[Item], progress: Progress | None, unreadable: Unreadable | None
) -> tuple[Tensor, dict[int, int], list[Path]]:
    """Gives the features, rows by position and names of the images that are sound and readable."""
    features: list[Any] = []
    rows, names = {}, []
    for each in embed(items, reader, progress):
        if each.error and unreadable:
            unreadable(each.item.original, each.error)
            continue
        warn_if_failed(each.name, each.embedding.state.problem, "teaches nothing")
        if not each.embedding.state:
            rows[each.position] = len(features)
            features.append(each.embedding.views.mean(axis=0))
            names.append(Path(each.name))
    size = reader.backbone.spec.layout.size
    return torch.from_numpy(np.array(features, np.float32).reshape(-1, size)), rows, names


def _liked_and_disliked(picks: list[Pick], same: list[int]) -> set[int]:
    likes = {(same[row], value) for kind, row, _, value in picks if kind == Kind.LIKE}
    return {row for row, value in likes if (row, -value) in likes}


def _hash(folder: Path) -> int:
    """Hashes a folder into a signed 64-bit number, since a taste, which people share, holds no names."""
    return xxhash.xxh3_64_intdigest(os.fsencode(folder.resolve())) >> 1


def _twos(values: Iterable[Any] | None, name: str, form: str) -> Iterable[Any]:
    for value in [] if values is None else values:
        if isinstance(value, (str, bytes)) or not hasattr(value, "__len__") or len(value) != 2:
            raise InputError(
                f"{name} is a list of {form}, but holds a {type(value).__name__}. Write [{form}]."
            )
        yield value


def _one(image: Images) -> Item:
    items = list(items_of(iter([image])))
    if len(items) != 1:
        raise InputError(
            f"A pair or rating names one image in each place, not {len(items)}. List them apart."
        )
    return items[0]


def _rating(value: Any) -> float:
    try:
        rating = float(value)
    except (TypeError, ValueError):
        rating = math.nan
    if not math.isfinite(rating):
        raise InputError(f"A rating must be a number, not {value!r}. Leave out images that have none.")
    return rating
