"""A person's picks, with the features of the images that they name."""

from collections.abc import Container, Iterable, Mapping, Sequence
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
    CLICK = 3  # the value is 1 for a favourite of its batch, and -1 for a dislike


Pick = tuple[Kind, int, int, float]  # kind, first image, second image (or the first again), value
Key = tuple[Kind, int, int]


@dataclass(frozen=True)
class Click:
    """What a pick in a gallery was made among."""

    rivals: tuple[int, ...]  # the images that were shown beside it
    picture: str  # a hash of the clicked image's pixels, by which a gallery knows it again
    batch: str
    time: float


@dataclass(frozen=True, eq=False)
class Picks:
    """Each image or pair has at most one pick of each kind: the latest."""

    layout: Layout
    features: Tensor
    values: dict[Key, float] = field(default_factory=dict)
    # Those made one at a time, which no folder of images could give again.
    recorded: frozenset[Key] = frozenset()
    clicks: dict[int, Click] = field(default_factory=dict)  # by image, for each pick of that kind
    folders: dict[Key, int] = field(default_factory=dict)  # a hash of the folder that a pick came from

    @classmethod
    def none(cls, layout: Layout) -> "Picks":
        return cls(layout, torch.zeros(0, layout.size, dtype=torch.float32, device="cpu"))

    @classmethod
    def of(cls, layout: Layout, features: Tensor, picks: Iterable[Pick]) -> "Picks":
        return cls(layout, features, _renumbered(picks, range(len(features))))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def size(self) -> int:
        """What counts towards the limit: a click does so once for each of its rivals."""
        return len(self) + sum(max(len(click.rivals) - 1, 0) for click in self.clicks.values())

    def listed(self) -> list[Pick]:
        return [(*key, value) for key, value in self.values.items()]

    def columns(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Kinds, first images, second images and values, with each click as the pairs that it amounts to."""
        picks = [pick for pick in self.listed() if pick[0] != Kind.CLICK]
        for image, click in self.clicks.items():
            value = self.values[click_key(image)]
            # Two favourites say nothing of each other.
            rivals = [rival for rival in click.rivals if self.values.get(click_key(rival)) != value]
            pairs: list[Pick] = [(Kind.PAIR, image, rival, value) for rival in rivals]
            picks += pairs or [(Kind.LIKE, image, image, value)]
        values = _renumbered(picks, range(len(self.features)))
        kind, first, second = torch.tensor(list(values), dtype=torch.long).view(-1, 3).T
        return kind, first, second, torch.tensor(list(values.values()), dtype=torch.float64)

    def extended(self, features: Tensor, picks: Iterable[Pick], recorded: bool = False) -> "Picks":
        """With more picks, whose image numbers are rows of `features`."""
        more = Picks.of(self.layout, features, picks)
        return self.merged(replace(more, recorded=frozenset(more.values if recorded else ())))

    def merged(self, newer: "Picks") -> "Picks":
        """Where the two disagree, the newer counts."""
        newer = newer._moved(self.rows_of(newer.features), torch.cat([self.features, newer.features]))
        folders = {key: folder for key, folder in self.folders.items() if key not in newer.values}
        both = Picks(
            self.layout,
            newer.features,
            self.values | newer.values,
            self.recorded | newer.recorded,
            self.clicks | newer.clicks,
            folders | newer.folders,
        )
        check_pick_count(both.size)
        return both.compact()

    def renewed(self, newer: "Picks") -> "Picks":
        """As `merged`, without the images that have since left the folders that the newer came from."""
        again = set(newer.folders.values())
        lasting = {key for key in self.values if key in self.recorded or self.folders.get(key) not in again}
        return self.only(lasting).merged(newer)

    def seen_in(self, other: "Picks") -> dict[Key, float]:
        """The other's value for each of our picks that it has too."""
        theirs = _renumbered(other.listed(), self.rows_of(other.features))
        return {key: value for key, value in theirs.items() if key in self.values}

    def beyond(self, other: "Picks") -> "Picks":
        """Those that the other lacks, or has otherwise."""
        theirs = self.seen_in(other)
        return self.only({key for key, value in self.values.items() if theirs.get(key) != value})

    def only(self, keys: Container[Key]) -> "Picks":
        values = {key: value for key, value in self.values.items() if key in keys}
        clicks = {image: click for image, click in self.clicks.items() if click_key(image) in values}
        return replace(self, values=values, clicks=clicks).compact()

    def compact(self) -> "Picks":
        """With the features of only those images that a pick names."""
        used = self.images()
        features = self.features if len(used) == len(self.features) else self.features[used]
        return self._moved({image: place for place, image in enumerate(used)}, features)

    def rows_of(self, features: Tensor) -> list[int]:
        """For each of these, the first row that shows the same image, among ours and then these."""
        subjects = torch.cat([self.layout.subjects(self.features), self.layout.subjects(features)])
        points = F.normalize(subjects.double(), dim=1)
        copies: list[int] = []
        for rows in points[len(self.features) :].split(512) if len(features) else []:
            copies += (rows @ points.T > 1 - _SAME**2 / 2).byte().argmax(dim=1).tolist()
        return copies

    def images(self) -> list[int]:
        named = {image for _, first, second in self.values for image in (first, second)}
        return sorted(named.union(*(click.rivals for click in self.clicks.values())))

    def _moved(self, rows: Sequence[int] | Mapping[int, int], features: Tensor) -> "Picks":
        """The same picks, with each image at another row of other features."""
        values = _renumbered(self.listed(), rows)
        keys = {key: _key(key[0], rows[key[1]], rows[key[2]]) for key in self.values}
        keys = {old: new for old, new in keys.items() if new in values}
        clicks = {}
        for image, click in self.clicks.items():
            rivals = {rows[rival] for rival in click.rivals} - {rows[image]}
            clicks[rows[image]] = replace(click, rivals=tuple(sorted(rivals)))
        return Picks(
            self.layout,
            features,
            values,
            frozenset(keys[key] for key in self.recorded if key in keys),
            clicks,
            {keys[key]: folder for key, folder in self.folders.items() if key in keys},
        )


def click_key(image: int) -> Key:
    return Kind.CLICK, image, image


def check_pick_count(count: int) -> None:
    if count > MAX_PICKS:
        raise InputError(
            f"A taste holds up to {MAX_PICKS:,} picks, and this is {count:,}; a click counts once for each "
            "image that it was compared with. Start another taste, or train a head: dino-aesthetic train."
        )


def _key(kind: Kind, first: int, second: int) -> Key:
    return kind, min(first, second), max(first, second)


def _renumbered(picks: Iterable[Pick], rows: Sequence[int] | Mapping[int, int]) -> dict[Key, float]:
    values = {}
    for kind, first, second, value in picks:
        first, second = rows[first], rows[second]
        if kind != Kind.PAIR or first != second:
            values[_key(kind, first, second)] = value if first <= second else -value
    return values
