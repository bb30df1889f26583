"""Gathers ratings and choices, from any mix of tables and databases, over one list of images."""

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import numpy as np
import torch
from torch import Tensor

from ...embedding.reader import Reader
from ...embedding.stages import Progress, embed
from ...errors import InputError
from ...storage.files import PathLike
from ...storage.text import plain
from ...taste.labels import OUTCOMES
from .comparisons import is_database, kept_features, read_comparisons
from .pairs import Pairs
from .paths import ImageIndex
from .tables import Table, check_columns, existing, read_table

MAX_IMAGES = 100_000
RATINGS = ("image", "rating")
_LAYOUTS = (RATINGS, ("image_a", "image_b", "choice"), ("winner", "loser"))
# What people call a choice, and the stored label that it amounts to.
_LABELS = {
    **{label: label for label in OUTCOMES},
    **dict.fromkeys(("a", "image_a"), "left"),
    **dict.fromkeys(("b", "image_b"), "right"),
    **dict.fromkeys(("tie", "equal", "draw"), "both_good"),
    "skipped": "skip",
}


@dataclass(frozen=True)
class Ratings:
    """One table's rows. Tables have their own scales, so they are never compared."""

    source: Path
    image: Tensor
    value: Tensor
    rater: list[str]  # empty where unknown

    def means(self, images: int) -> Tensor:
        """Each image's mean rating, or NaN if this table doesn't rate it."""
        sums = torch.zeros(images, dtype=torch.float64).index_add_(0, self.image, self.value)
        return sums / torch.bincount(self.image, minlength=images)


@dataclass
class Dataset:
    paths: list[Path] = field(default_factory=list)
    keys: list[bytes] = field(default_factory=list)
    origins: list[str] = field(default_factory=list)
    gone: dict[int, tuple[Path, bytes]] = field(default_factory=dict)  # as in ImageIndex
    ratings: list[Ratings] = field(default_factory=list)
    choices: list[tuple[Path, Pairs]] = field(default_factory=list)
    groups: set[tuple[int, str]] = field(default_factory=set)  # images, and their cases or prompts
    group_columns: set[str] = field(default_factory=set)  # where those came from, for messages
    prompts: dict[int, str] = field(default_factory=dict)
    folds: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def name(self) -> str:
        return ", ".join(
            [str(table.source) for table in self.ratings] + [str(path) for path, _ in self.choices]
        )

    def features(self, reader: Reader, progress: Progress | None = None) -> Tensor:
        """Each image's features, as a row. An image with several views gets their mean."""
        features = np.empty((len(self), reader.backbone.spec.layout.size), np.float32)
        for image, (database, key) in self.gone.items():
            kept = kept_features(database, key, reader.backbone.spec.stored_name)
            if kept is None:
                raise InputError(
                    f"{self.origins[image]}: {self.paths[image].name} is gone, and the database has its "
                    "features only for another model. Put it back, or use the model that you labelled with."
                )
            features[image] = np.frombuffer(kept, "<f4")
        present = [image for image in range(len(self)) if image not in self.gone]
        for each in embed([self.paths[image] for image in present], reader, progress) if present else ():
            image = present[each.position]
            if each.error:
                raise InputError(f"{self.origins[image]}: {each.name}: {each.error}")
            features[image] = each.embedding.views.mean(axis=0)
        return torch.from_numpy(features)


Sources = PathLike | Iterable[PathLike] | Dataset


def read_dataset(
    sources: Sources,
    *,
    columns: Mapping[str, str] | None = None,
    labels: Mapping[str, str] | None = None,
    images: PathLike | None = None,
    groups: PathLike | Iterable[PathLike] = (),
) -> Dataset:
    """Reads and checks every source.

    `columns` maps our column names to the sources', and `labels` maps their choices to a, b,
    tie or skip. `images` is the folder that paths start from, if not each source's own.
    `groups` is a table that gives each image a group, a fold or both.
    """
    if isinstance(sources, Dataset):
        return sources
    columns = columns or {}
    check_columns(columns)
    meanings = {}
    for label, meaning in (labels or {}).items():
        if plain(meaning) not in _LABELS:
            raise InputError(f"The label {label!r} can mean a, b, tie or skip, not {meaning!r}.")
        meanings[plain(label)] = _LABELS[plain(meaning)]
    index = ImageIndex(Path(images) if images else None)
    dataset = Dataset(index.paths, index.keys, index.origins, index.gone)
    unused = dict(columns)
    named: set[str] = set()
    for path in _files(sources):
        table = read_comparisons(path, columns) if is_database(path) else read_table(path, _LAYOUTS, columns)
        _check_count(table, named, images)
        _note_mapped(table, unused)
        if "image_a" in table.roles or "loser" in table.roles:
            _add_choices(dataset, table, index, meanings)
        else:
            numbers, values = _add_rows(dataset, table, index, "image"), table.numbers("rating")
            raters = table.raters()
            dataset.ratings.append(Ratings(path, numbers, torch.tensor(values, dtype=torch.float64), raters))
    if not len(dataset):
        raise InputError("There is no data. Give at least one table or database.")
    for path in _files(groups):
        table = read_table(path, (("image", "group"), ("image", "fold")), columns)
        _note_mapped(table, unused)
        known = [index.known(table, cell) for cell in table.cells("image")]
        if all(number is None for number in known):
            raise InputError(f"{path} names none of the images in {dataset.name}. Check its paths.")
        _add_groups(dataset, table, known, "image")
    if len({group for _, group in dataset.groups}) == 1 and len(dataset.groups) == len(dataset):
        dataset.groups.clear()  # one prompt for all the images sets none apart
    if labels and not dataset.choices:
        raise InputError("Labels were given, but no source has choices. Leave --label out.")
    for role, name in unused.items():
        raise InputError(f"No source has a column {name!r}, which was given for {role}. Check its spelling.")
    return dataset


def _files(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    return [existing(path) for path in ([paths] if isinstance(paths, (str, os.PathLike)) else paths)]


def _note_mapped(table: Table, unused: dict[str, str]) -> None:
    for role, name in list(unused.items()):
        if plain(name) in map(plain, table.header):
            del unused[role]


def _check_count(table: Table, named: set[str], images: PathLike | None) -> None:
    """Counts the images by their names, so that too many are refused before any is opened."""
    roles: list[str] = [role for role in ("image", "image_a", "image_b") if role in table.roles]
    roles = roles or ["winner", "loser"]
    root = os.path.abspath(images or table.path.parent)
    cells = {cell for role in roles for cell in table.cells(role)}
    named.update(os.path.normpath(os.path.join(root, cell.replace("\\", "/"))) for cell in cells)
    if len(named) > MAX_IMAGES:
        raise InputError(f"{table.path} brings the images past the limit of {MAX_IMAGES:,}. Use a sample.")


def _add_rows(dataset: Dataset, table: Table, index: ImageIndex, role: str) -> Tensor:
    numbers = index.add(table, role)
    _add_groups(dataset, table, numbers, role)
    return torch.tensor(numbers)


def _add_groups(dataset: Dataset, table: Table, numbers: Iterable[int | None], role: str) -> None:
    if "group" in table.roles:
        dataset.group_columns.add(table.header[table.roles["group"]])
    columns = (table.cells(name, required=False) for name in (role, "group", "prompt", "fold"))
    for row, (number, name, group, prompt, fold) in enumerate(zip(numbers, *columns, strict=True)):
        if number is None:
            continue
        if fold and dataset.folds.setdefault(number, fold) != fold:
            first, known = dataset.paths[number], dataset.folds[number]
            if PureWindowsPath(name).stem.casefold() == first.stem.casefold():
                raise InputError(f"{table.where(row)}: this image is also in fold {known}. Give it one fold.")
            # Generators fail to the same black frame, so real data has such copies.
            warnings.warn(
                f"{table.where(row)}: {name} is a copy of {first.name}, so it counts in fold {known}.",
                stacklevel=2,
            )
            continue
        if prompt:
            dataset.prompts.setdefault(number, " ".join(prompt.casefold().split()))
        if group:
            dataset.groups.add((number, group))


def _add_choices(dataset: Dataset, table: Table, index: ImageIndex, meanings: Mapping[str, str]) -> None:
    sides = ("image_a", "image_b") if "image_a" in table.roles else ("winner", "loser")
    outcomes = [1.0] * len(table) if sides[0] == "winner" else _outcomes(table, meanings)
    strengths = table.numbers("strength", default=1.0)
    if min(strengths) < 0:
        raise InputError(
            f"{table.where(strengths.index(min(strengths)))}: a strength can't be negative. "
            "Say who won in the choice, and by how much in the strength."
        )
    first, second = (_add_rows(dataset, table, index, side) for side in sides)
    outcome = torch.tensor([torch.nan if value is None else value for value in outcomes])
    pairs = Pairs(first, second, outcome, torch.tensor(strengths))
    dataset.choices.append((table.path, pairs[outcome.isfinite() & (pairs.weight > 0) & (first != second)]))


def _outcomes(table: Table, meanings: Mapping[str, str]) -> Sequence[float | None]:
    labels = table.cells("choice")
    outcomes = []
    for row, (label, first, second) in enumerate(
        zip(labels, table.cells("image_a"), table.cells("image_b"), strict=True)
    ):
        # A choice may also be the winning image's own name, unless the user has said what it means.
        by_name = "left" if label == first else "right" if label == second else None
        usual, meaning = _LABELS.get(plain(label)), meanings.get(plain(label))
        if meaning is None and by_name and usual not in (None, by_name):
            raise InputError(
                f"{table.where(row)}: the choice {label!r} is both a side and the name of an image. "
                f"Say which it means, as in --label {label}=a, or give the images' whole names."
            )
        meaning = meaning or by_name or usual
        if meaning is None:
            found = ", ".join(f"{text!r} ({count})" for text, count in Counter(labels).most_common(20))
            raise InputError(
                f"{table.where(row)}: unknown label {label!r}. The labels found are {found}. "
                f"Say what each means, as in --label {label}=a (or b, tie, skip)."
            )
        outcomes.append(OUTCOMES[meaning])
    return outcomes
