"""From a person's images to picks."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..embedding.reader import Reader
from ..embedding.stages import Progress, embed
from ..errors import InputError
from ..images.folders import Problem
from ..images.inputs import Images, Item, items_of, known_count
from ..selection.verdict import warn_if_failed
from .picks import Kind, Pick, check_pick_count


@dataclass(frozen=True)
class Evidence:
    features: Tensor
    picks: list[Pick]  # their image numbers are rows of `features`


def gather(
    reader: Reader,
    liked: Images,
    disliked: Images,
    pairs: Iterable[tuple[Any, Any]] | None,
    ratings: Iterable[tuple[Any, float]] | Mapping[Any, float] | None,
    progress: Progress | None,
    unreadable: Problem | None,
) -> Evidence:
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
        """Lazily, so that each image is taken before its iterator moves on."""
        row = 0
        for kind, value, some in named():
            picks.append((kind, row, row + len(some) - 1, value))
            check_pick_count(len(picks))
            row += len(some)
            yield from some

    return _embedded(reader, items(), picks, progress, unreadable)


def preference(reader: Reader, images: Images, chosen: int, progress: Progress | None = None) -> Evidence:
    """One image won its batch, which is a list."""
    items = list(items_of(images))
    if len(items) < 2 or not 0 <= chosen < len(items):
        raise InputError(f"Can't prefer image {chosen} of {len(items)}. Give two or more; they count from 0.")
    picks = [(Kind.PAIR, chosen, other, 1.0) for other in range(len(items)) if other != chosen]
    return _embedded(reader, items, picks, progress, None)


def _embedded(
    reader: Reader,
    items: Iterable[Item],
    picks: list[Pick],
    progress: Progress | None,
    unreadable: Problem | None,
) -> Evidence:
    """Without the picks that name a failed or unreadable image."""
    features: list[Any] = []
    rows = {}
    for each in embed(items, reader, progress):
        if each.error and unreadable:
            unreadable(each.item.original, each.error)
            continue
        warn_if_failed(each.name, each.embedding.state.problem, "teaches nothing")
        if not each.embedding.state:
            rows[each.position] = len(features)
            features.append(each.embedding.views.mean(axis=0))
    usable = [(kind, rows[a], rows[b], value) for kind, a, b, value in picks if a in rows and b in rows]
    size = reader.backbone.spec.layout.size
    return Evidence(torch.from_numpy(np.array(features, np.float32).reshape(-1, size)), usable)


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
