"""Ratings as histograms, on any scale."""

import torch
from torch import Tensor

_MOST_LEVELS = 11


def levels_of(ratings: Tensor) -> Tensor:
    """The ratings that were given or, if there are many, even steps across their range."""
    distinct = ratings.unique()
    if len(distinct) <= _MOST_LEVELS:
        return distinct
    return torch.linspace(float(distinct[0]), float(distinct[-1]), _MOST_LEVELS, dtype=ratings.dtype)


def histograms_of(ratings: Tensor, levels: Tensor) -> Tensor:
    """Histograms, (ratings, levels). A rating between two levels is shared, which keeps its mean."""
    ratings = ratings.clamp(levels[0], levels[-1])
    upper = torch.searchsorted(levels, ratings).clamp(1, len(levels) - 1)[:, None]
    share = (ratings[:, None] - levels[upper - 1]) / (levels[upper] - levels[upper - 1])
    histograms = ratings.new_zeros(len(ratings), len(levels))
    return histograms.scatter_(1, upper, share).scatter_(1, upper - 1, 1 - share).float()


def distance(first: Tensor, second: Tensor) -> Tensor:
    """The earth mover's loss: the L2 norm of the difference of the cumulative histograms."""
    lengths: Tensor = (first - second).cumsum(dim=-1).norm(dim=-1)
    return lengths


def group_means(groups: Tensor, members: Tensor, values: Tensor, count: int) -> Tensor:
    """For each of `count` groups, the mean of the rows of `values` that its `members` name."""
    sizes = torch.bincount(groups, minlength=count)
    weights = torch.sparse_coo_tensor(
        torch.stack([groups, members]), 1 / sizes[groups], (count, len(values)), check_invariants=False
    )
    means: Tensor = torch.sparse.mm(weights, values)
    return means
