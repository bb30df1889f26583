"""A person's picks, with the features of the images that they name."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import torch
from torch import Tensor
from torch.nn import functional as F

from ..backbones.layout import last_block
from ..errors import InputError

MAX_PICKS = 5000
# Closer than this, two images are the same one, whatever file, tensor or device it came by.
_SAME = 2e-3


class Kind(IntEnum):
    """The numbers are stored."""

    LIKE = 0  # the value is 1 for liked, and -1 for disliked
    RATING = 1
    PAIR = 2  # the value is 1 if the first won, and -1 if the second did


Pick = tuple[Kind, int, int, float]  # kind, first image, second image (or the first again), value


@dataclass(frozen=True, eq=False)
class Picks:
    """Each image or pair has at most one pick of each kind: the latest."""

    features: Tensor
    values: dict[tuple[Kind, int, int], float] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    def listed(self) -> list[Pick]:
        return [(*key, value) for key, value in self.values.items()]

    def columns(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        kind, first, second = torch.tensor(list(self.values), dtype=torch.long).view(-1, 3).T
        return kind, first, second, torch.tensor(list(self.values.values()), dtype=torch.float64)

    def extended(self, features: Tensor, picks: Iterable[Pick], afresh: bool = False) -> "Picks":
        """With more picks, whose image numbers are rows of `features`.

        With `afresh`, earlier pairs among these images are forgotten first.
        """
        every = torch.cat([self.features, features])
        same = _first_copies(every, len(self.features))
        named = set(same)
        values = {
            (kind, first, second): value
            for (kind, first, second), value in self.values.items()
            if not (afresh and kind == Kind.PAIR and first in named and second in named)
        }
        for kind, first, second, value in picks:
            first, second = same[first], same[second]
            if kind != Kind.PAIR or first != second:
                key = (kind, min(first, second), max(first, second))
                values[key] = value if first <= second else -value
        check_pick_count(len(values))
        return Picks(every, values).compact()

    def without(self, features: Tensor, picks: Sequence[Pick]) -> "Picks":
        """Less any picks on the same images as these, whose numbers are rows of `features`."""
        same = _first_copies(torch.cat([self.features, features]), len(self.features))
        gone = {(kind, *sorted((same[first], same[second]))) for kind, first, second, _ in picks}
        return Picks(
            self.features, {key: value for key, value in self.values.items() if key not in gone}
        ).compact()

    def compact(self) -> "Picks":
        """With the features of only those images that a pick names."""
        used = self.images()
        row = {image: place for place, image in enumerate(used)}
        values = {
            (kind, row[first], row[second]): value for (kind, first, second), value in self.values.items()
        }
        return Picks(self.features[used], values)

    def images(self) -> list[int]:
        return sorted({image for _, first, second in self.values for image in (first, second)})


def check_pick_count(count: int) -> None:
    if count > MAX_PICKS:
        raise InputError(
            f"A taste holds up to {MAX_PICKS:,} picks, and this is {count:,}. "
            "With so many, train a head: dino-aesthetic train."
        )


def _first_copies(features: Tensor, start: int) -> Sequence[int]:
    """For each row from `start` on, the first row that shows the same image."""
    points = F.normalize(last_block(features, "class").double(), dim=1)
    copies: list[int] = []
    for rows in points[start:].split(512) if len(points) > start else []:
        copies += (rows @ points.T > 1 - _SAME**2 / 2).byte().argmax(dim=1).tolist()
    return copies
