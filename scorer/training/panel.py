"""Where a panel of raters disagrees. It needs their ratings, but no images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..audience.histograms import distance, histograms_of, levels_of
from ..audience.traits import Traits
from ..display.plots import figure
from ..errors import InputError
from ..storage.files import PathLike
from .sources.dataset import RATINGS
from .sources.raters import read_raters
from .sources.tables import check_columns, existing, read_table

DRAWS = 100
MAX_GROUPS = 1000


@dataclass(frozen=True)
class Group:
    trait: str
    value: str
    raters: int
    distance: float  # from everyone else; NaN if they rated no image in common
    by_chance: float  # the mean for random groups of this size
    chance_high: float  # what 95% of those stay under
    gini: float  # of the whole trait


def panel(
    ratings: PathLike,
    raters: PathLike | None = None,
    *,
    traits: Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
    seed: int = 0,
) -> list[Group]:
    """Measures how far the raters with each value of each trait stand from the rest."""
    columns = columns or {}
    check_columns(columns)
    table = read_table(existing(ratings), ((*RATINGS, "rater"),), columns)
    people = read_raters(table.raters(required=True), str(ratings), raters, traits, columns)
    values = torch.tensor(table.numbers("rating"), dtype=torch.float64)
    if len(values.unique()) < 2:
        raise InputError(
            f"Every rating in {ratings} is the same, so there is nothing to compare. Check the column."
        )
    names = [cell.replace("\\", "/").casefold() for cell in table.cells("image")]
    image = torch.from_numpy(np.unique(names, return_inverse=True)[1])
    coding = Traits.of(people)
    if sum(coding.sizes) > MAX_GROUPS:
        raise InputError(f"The traits make more than {MAX_GROUPS:,} groups. Choose fewer with --traits.")
    counts = _Counts(image, people.of_rows, histograms_of(values, levels_of(values)))
    generator = torch.Generator().manual_seed(seed)
    order = torch.rand(len(people.ids), DRAWS, generator=generator).argsort(dim=0)
    chance: dict[int, Tensor] = {}
    groups = []
    for trait in coding.all:
        cells = people.traits[trait.name]
        place = torch.tensor([trait.place(cell) if cell else -1 for cell in cells])
        members = place[:, None] == torch.arange(len(trait.values))
        own = counts.of(members)
        gini = float((1 - _shares(own).square().sum(dim=2)).nanmean(dim=1).nanmean())
        for value, size, apart in zip(
            trait.values, members.sum(dim=0).tolist(), counts.distances(own), strict=True
        ):
            if size not in chance:
                chance[size] = counts.distances(counts.of(order < size))
            usual, high = float(chance[size].nanmean()), float(chance[size].nanquantile(0.95))
            groups.append(Group(trait.name, value, size, float(apart), usual, high, gini))
    return groups


class _Counts:
    """How many of a group gave each rating to each image."""

    def __init__(self, image: Tensor, rater: Tensor, histograms: Tensor) -> None:
        row, level = histograms.nonzero().T
        self._shape = (int(image.max()) + 1, histograms.shape[1])
        places = torch.stack([image[row] * self._shape[1] + level, rater[row]])
        size = (self._shape[0] * self._shape[1], int(rater.max()) + 1)
        self._matrix = torch.sparse_coo_tensor(
            places, histograms[row, level].double(), size, check_invariants=False
        ).coalesce()
        self._everyone = self.of(torch.ones(size[1], 1))

    def of(self, members: Tensor) -> Tensor:
        """Counts (groups, images, levels), for groups whose members are marked in (raters, groups)."""
        return (self._matrix @ members.double()).T.unflatten(1, self._shape)

    def distances(self, own: Tensor) -> Tensor:
        """Each group's distance from the rest, averaged over the images that both rated."""
        return distance(_shares(own), _shares(self._everyone - own)).nanmean(dim=1)


def _shares(counts: Tensor) -> Tensor:
    total = counts.sum(dim=2, keepdim=True)
    return counts / total.where(total > 0.5, torch.nan)


def plot_panel(groups: Sequence[Group], path: PathLike) -> None:
    """Draws the groups, or the forty that stand furthest beyond chance if there are more."""
    by_excess = sorted(groups, key=lambda group: np.nan_to_num(group.by_chance - group.distance, nan=np.inf))
    shown = [group for group in reversed(groups) if group in by_excess[:40]]
    ginis = {group.trait: group.gini for group in shown}
    with figure(path, 2, (11, 1.6 + 0.3 * len(shown))) as (left, right):
        rows = range(len(shown))
        left.barh(rows, [group.distance for group in shown], color="#4c8bd9", label="this group")
        above = [[0] * len(shown), [max(0, group.chance_high - group.by_chance) for group in shown]]
        left.errorbar(
            [group.by_chance for group in shown],
            rows,
            xerr=above,
            fmt="o",
            color="black",
            label="random groups, to 95%",
        )
        left.set_yticks(rows, [f"{group.trait}: {group.value} ({group.raters})" for group in shown])
        left.set_xlabel("distance from the other raters")
        left.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
        right.bar_label(
            right.barh(list(ginis), list(ginis.values()), 0.4, color="#999999"), fmt="%.3f", padding=3
        )
        right.set(xlim=(0, 1), xlabel="Gini index (lower: its groups agree more within)")
