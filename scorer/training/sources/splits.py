"""Splits images so that none, and no case or prompt, is on two sides."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import torch
import xxhash
from torch import Tensor

from ...errors import InputError
from .dataset import Dataset

FEWEST_IMAGES = 20


@dataclass(frozen=True)
class Split:
    """Masks over the images. `draw` is each one's number in 0..1, the same for a whole cluster."""

    train: Tensor
    val: Tensor
    test: Tensor
    draw: Tensor

    def sides(self) -> dict[str, Tensor]:
        return {name: mask for name in ("train", "val", "test") if (mask := getattr(self, name)).any()}

    def inner_folds(self, count: int) -> list[Tensor]:
        """The training and validation images, dealt by cluster."""
        used = self.train | self.val
        cluster = self.draw.unique(return_inverse=True)[1]
        return [used & (cluster % count == fold) for fold in range(count)]


def _roots(size: int, links: Iterable[tuple[int, int]]) -> list[int]:
    """For each image, the one that stands for all that it is linked to."""
    parent = list(range(size))

    def find(image: int) -> int:
        while parent[image] != image:
            parent[image] = parent[parent[image]]
            image = parent[image]
        return image

    for first, second in links:
        parent[find(first)] = find(second)
    return list(map(find, range(size)))


def cluster_names(dataset: Dataset) -> list[str]:
    """For each image, a name shared by all that must stay with it, whatever the order of rows."""
    member: dict[str, int] = {}
    same_case = [(image, member.setdefault(group, image)) for image, group in sorted(dataset.groups)]
    compared = [
        link
        for _, pairs in dataset.choices
        for link in zip(pairs.first.tolist(), pairs.second.tolist(), strict=True)
    ]
    # A few images compared only with each other are a case in all but name. Where comparisons
    # link most images, each stands alone, and pairs that cross the split are dropped.
    linked = _roots(len(dataset), same_case + compared)
    sizes = Counter(linked)
    small = [link for link in compared if sizes[linked[link[0]]] <= max(2, len(dataset) // 20)]
    roots = _roots(len(dataset), same_case + small)
    names: dict[int, str] = {}
    candidates = [(image, f"case {group}") for image, group in dataset.groups]
    for image, name in candidates + [(image, f"image {key.hex()}") for image, key in enumerate(dataset.keys)]:
        names[roots[image]] = min(name, names.get(roots[image], name))
    return [names[root] for root in roots]


def split_dataset(dataset: Dataset, seed: int, among: Tensor | None = None) -> Split:
    """Splits 80/10/10 by a hash of the case. With `among`, those images go 90/10, with no test side."""
    pool = torch.ones(len(dataset), dtype=torch.bool) if among is None else among
    if pool.sum() < FEWEST_IMAGES:
        raise InputError(
            f"{dataset.name}: {int(pool.sum())} distinct images are too few to train on. "
            f"Give at least {FEWEST_IMAGES}, or learn a taste, which works from one."
        )
    names = cluster_names(dataset)
    val_from, test_from = (0.8, 0.9) if among is None else (0.9, 1.0)
    # Little data can leave a side with nothing to compare; the next hash in line may not.
    for attempt in range(200):
        hashes = [xxhash.xxh3_64_intdigest(f"{seed} {attempt} {name}".encode()) >> 11 for name in names]
        draw = torch.tensor(hashes, dtype=torch.float64) / 2**53
        train, test = pool & (draw < val_from), pool & (draw >= test_from)
        split = Split(train, pool & ~train & ~test, test, draw)
        needed = [split.train, split.val] + ([test] if among is None else [])
        if train.sum() > pool.sum() / 2 and all(_has_preference(dataset, side) for side in needed):
            return split
    grouped = ""
    if dataset.groups:
        columns = " and ".join(map(repr, sorted(dataset.group_columns)))
        grouped = f" The column {columns} keeps images together; rename it to split image by image."
    raise InputError(
        f"{dataset.name}: too little data to split. Its {len(dataset)} images form {len(set(names))} "
        "independent cases, and each side needs two images that people rate differently. "
        f"Add more cases, or more varied ratings.{grouped}"
    )


def _has_preference(dataset: Dataset, side: Tensor) -> bool:
    means = (table.means(len(dataset))[side] for table in dataset.ratings)
    return any((pairs.within(side).outcome != 0.5).any() for _, pairs in dataset.choices) or any(
        len(values[values.isfinite()].unique()) > 1 for values in means
    )


def given_folds(dataset: Dataset) -> list[Tensor]:
    for image in range(len(dataset)):
        if image not in dataset.folds:
            raise InputError(
                f"{dataset.origins[image]}: {dataset.paths[image].name} has no fold. "
                "Give every image one, in a fold column or in the table passed as --groups."
            )
    seen: dict[str, str] = {}
    for image, group in sorted(dataset.groups):
        if seen.setdefault(group, dataset.folds[image]) != dataset.folds[image]:
            raise InputError(f"{dataset.origins[image]}: the group {group!r} is in two folds. Give it one.")
    names = sorted(set(dataset.folds.values()))
    if len(names) < 2:
        raise InputError(f"{dataset.name} has only one fold. Cross-validation needs two or more.")
    return [torch.tensor([dataset.folds[image] == name for image in range(len(dataset))]) for name in names]
