"""A person's picks, with the features of the images that they name, and how two sets are merged."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

import torch
import xxhash
from torch import Tensor
from torch.nn import functional as F

from ..backbones.layout import Layout
from ..errors import InputError

MAX_PICKS = 5000  # the fit is cubic in them, and takes seconds at this many
# Closer than this, two images are the same one, whatever file, tensor or device it came by.
_SAME = 2e-3


class Kind(IntEnum):
    """The kinds of pick, whose numbers are stored in files."""

    LIKE = 0  # the value is 1 for liked, and -1 for disliked
    RATING = 1
    PAIR = 2  # the value is 1 if the first won, and -1 if the second did
    CLICK = 3  # the value is 1 for a favourite of its batch, and -1 for a dislike


Pick = tuple[Kind, int, int, float]  # kind, first image, second image (or the first again), value
Key = tuple[Kind, int, int]


@dataclass(frozen=True)
class Click:
    """The circumstances of a pick that was made in a gallery."""

    rivals: tuple[int, ...]  # the images that were shown beside it
    picture: str  # a hash of the clicked image's pixels, by which a gallery knows it again
    batch: str
    time: float

    @property
    def id(self) -> int:
        """A hash that tells this click from all others, in any taste that it is copied to."""
        return xxhash.xxh3_64_intdigest(ascii((self.picture, self.batch, float(self.time))).encode()) >> 1


@dataclass(frozen=True, eq=False)
class Picks:
    """A set of picks, in which each image or pair has at most one of each kind: the latest."""

    layout: Layout
    features: Tensor
    values: dict[Key, float] = field(default_factory=dict)
    # Those made one at a time, which no folder of images could give again.
    recorded: frozenset[Key] = frozenset()
    clicks: dict[int, Click] = field(default_factory=dict)  # by image, for each pick of that kind
    folders: dict[Key, int] = field(default_factory=dict)  # a hash of the folder that a pick came from
    withdrawn: frozenset[int] = frozenset()  # ids of clicks taken back, which no copy may bring in again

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
        """The count that the limit applies to, in which a click counts once for each of its rivals."""
        return len(self) - len(self.clicks) + size_of(self.clicks.values())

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
        """Adds picks whose image numbers are rows of `features`."""
        more = Picks.of(self.layout, features, picks)
        return self.merged(replace(more, recorded=frozenset(more.values if recorded else ())))

    def merged(self, newer: "Picks") -> "Picks":
        """Joins two sets, without the clicks that either took back. Where they disagree, the newer counts."""
        withdrawn = self.withdrawn | newer.withdrawn
        older, newer = self.without(withdrawn), newer.without(withdrawn)
        newer = newer._moved(older.rows_of(newer.features), torch.cat([older.features, newer.features]))
        folders = {key: folder for key, folder in older.folders.items() if key not in newer.values}
        return Picks(
            self.layout,
            newer.features,
            older.values | newer.values,
            older.recorded | newer.recorded,
            older.clicks | newer.clicks,
            folders | newer.folders,
            withdrawn,
        ).compact()

    def from_folders_of(self, newer: "Picks") -> "Picks":
        """The picks that came from the same folders as the newer ones, and so give way to them."""
        again = set(newer.folders.values())
        return self.only({key for key, folder in self.folders.items() if folder in again} - self.recorded)

    def among(self, other: "Picks") -> "Picks":
        """The picks on images or pairs that the other set has a pick on too."""
        return self.only(other._moved(self.rows_of(other.features), other.features).values)

    def beyond(self, other: "Picks") -> "Picks":
        """The picks that the other set lacks, or has otherwise."""
        other = other._moved(self.rows_of(other.features), other.features)
        return self.only({key for key in self.values if self._entry(key) != other._entry(key)})

    def without(self, ids: Container[int]) -> "Picks":
        """The picks other than the clicks with these ids."""
        gone = {click_key(image) for image, click in self.clicks.items() if click.id in ids}
        return self.only(self.values.keys() - gone) if gone else self

    def only(self, keys: Container[Key]) -> "Picks":
        values = {key: value for key, value in self.values.items() if key in keys}
        clicks = {image: click for image, click in self.clicks.items() if click_key(image) in values}
        return replace(self, values=values, clicks=clicks).compact()

    def compact(self) -> "Picks":
        """Drops the features of the images that no pick names."""
        used = self.images()
        features = self.features if len(used) == len(self.features) else self.features[used]
        return self._moved({image: place for place, image in enumerate(used)}, features)

    def rows_of(self, features: Tensor) -> list[int]:
        """Finds each image's first row, counting through our own features and then the given ones."""
        subjects = torch.cat([self.layout.subjects(self.features), self.layout.subjects(features)])
        points = F.normalize(subjects.double(), dim=1)
        copies: list[int] = []
        for rows in points[len(self.features) :].split(512) if len(features) else []:
            copies += (rows @ points.T > 1 - _SAME**2 / 2).byte().argmax(dim=1).tolist()
        return copies

    def images(self) -> list[int]:
        named = {image for _, first, second in self.values for image in (first, second)}
        return sorted(named.union(*(click.rivals for click in self.clicks.values())))

    def _entry(self, key: Key) -> tuple[float | None, int | None, int | None]:
        click = self.clicks.get(key[1]) if key[0] == Kind.CLICK else None
        return self.values.get(key), self.folders.get(key), click.id if click else None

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
            self.withdrawn,
        )


def merge(base: Picks, ours: Picks, theirs: Picks) -> Picks:
    """Makes in `theirs` the additions, corrections and removals that lead from `base` to `ours`.

    Where both have changed a pick, ours counts, but a removal never erases the other's correction.
    """
    return theirs.beyond(base.beyond(ours)).merged(ours.beyond(base))


def size_of(clicks: Iterable[Click]) -> int:
    return sum(max(len(click.rivals), 1) for click in clicks)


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
