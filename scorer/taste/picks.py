"""A person's picks, with the features of the images that they name."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

import torch
from torch import Tensor
from torch.nn import functional as F

from ..backbones.layout import Layout
from ..errors import InputError

MAX_PICKS = 5000  # the fit is cubic in them, and takes seconds at this many
# Closer than this, two images are the same one, whatever file, tensor or device it came by.
_SAME = 2e-3


class Kind(IntEnum):
    """The numbers are stored."""

    LIKE = 0  # the value is 1 for liked, and -1 for disliked
    RATING = 1
    PAIR = 2  # the value is 1 if the first won, and -1 if the second did


Pick = tuple[Kind, int, int, float]  # kind, first image, second image (or the first again), value
Key = tuple[Kind, int, int]


@dataclass(frozen=True, eq=False)
class Picks:
    """Each image or pair has at most one pick of each kind: the latest."""

    layout: Layout
    features: Tensor
    values: dict[Key, float] = field(default_factory=dict)
    # Those made one at a time, which no folder of images could give again.
    recorded: frozenset[Key] = frozenset()

    @classmethod
    def none(cls, layout: Layout) -> "Picks":
        return cls(layout, torch.zeros(0, layout.size, dtype=torch.float32, device="cpu"))

    def __len__(self) -> int:
        return len(self.values)

    def listed(self) -> list[Pick]:
        return [(*key, value) for key, value in self.values.items()]

    def columns(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        kind, first, second = torch.tensor(list(self.values), dtype=torch.long).view(-1, 3).T
        return kind, first, second, torch.tensor(list(self.values.values()), dtype=torch.float64)

    def extended(
        self, features: Tensor, picks: Iterable[Pick], afresh: bool = False, recorded: bool = False
    ) -> "Picks":
        """With more picks, whose image numbers are rows of `features`.

        With `afresh`, earlier pairs among these images are forgotten first.
        """
        same = self._rows_of(features)
        named = set(same)
        values = {
            (kind, first, second): value
            for (kind, first, second), value in self.values.items()
            if not (afresh and kind == Kind.PAIR and first in named and second in named)
        }
        new = _renumbered(picks, same)
        check_pick_count(len(values | new))
        marked = self.recorded.union(new if recorded else ())
        return Picks(self.layout, torch.cat([self.features, features]), values | new, marked).compact()

    def merged(self, newer: "Picks") -> "Picks":
        """Where the two disagree, the newer counts."""
        marked = newer.only(newer.recorded)
        both = self.extended(newer.features, newer.listed())
        return both.extended(marked.features, marked.listed(), recorded=True) if marked else both

    def seen_in(self, other: "Picks") -> dict[Key, float]:
        """The other's value for each of our picks that it has too."""
        theirs = _renumbered(other.listed(), self._rows_of(other.features))
        return {key: value for key, value in theirs.items() if key in self.values}

    def beyond(self, other: "Picks") -> "Picks":
        """Those that the other lacks, or has otherwise."""
        theirs = self.seen_in(other)
        return self.only({key for key, value in self.values.items() if theirs.get(key) != value})

    def only(self, keys: Container[Key]) -> "Picks":
        return replace(
            self, values={key: value for key, value in self.values.items() if key in keys}
        ).compact()

    def compact(self) -> "Picks":
        """With the features of only those images that a pick names."""
        used = self.images()
        row = {image: place for place, image in enumerate(used)}
        moved = {key: (key[0], row[key[1]], row[key[2]]) for key in self.values}
        values = {moved[key]: value for key, value in self.values.items()}
        recorded = frozenset(moved[key] for key in self.recorded if key in moved)
        return Picks(self.layout, self.features[used], values, recorded)

    def _rows_of(self, features: Tensor) -> list[int]:
        """For each of these, the first row that shows the same image, among ours and then these."""
        subjects = torch.cat([self.layout.subjects(self.features), self.layout.subjects(features)])
        points = F.normalize(subjects.double(), dim=1)
        copies: list[int] = []
        for rows in points[len(self.features) :].split(512) if len(features) else []:
            copies += (rows @ points.T > 1 - _SAME**2 / 2).byte().argmax(dim=1).tolist()
        return copies

    def images(self) -> list[int]:
        return sorted({image for _, first, second in self.values for image in (first, second)})


def check_pick_count(count: int) -> None:
    if count > MAX_PICKS:
        raise InputError(
            f"A taste holds up to {MAX_PICKS:,} picks, and this is {count:,}. "
            "With so many, train a head: dino-aesthetic train."
        )


def _renumbered(picks: Iterable[Pick], rows: Sequence[int]) -> dict[Key, float]:
    values = {}
    for kind, first, second, value in picks:
        first, second = rows[first], rows[second]
        if kind != Kind.PAIR or first != second:
            values[kind, min(first, second), max(first, second)] = value if first <= second else -value
    return values
