"""What every recipe gives back, and the choices that they are all measured on."""

from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from ...heads.modules import HeadModule
from ..sources.dataset import Dataset
from ..sources.pairs import Pairs, sample_pairs
from .descent import Row

MIN_GAP = 0.15
_ROUNDS = 24


@dataclass(frozen=True)
class Fit:
    head: HeadModule
    metrics: dict[str, Row]  # by side of the split
    history: list[Row]  # by epoch, or by strength of regularisation
    best: int  # the row of `history` that was kept
    chosen: dict[str, Any] = field(default_factory=dict)


def choices_within(dataset: Dataset, side: Tensor, gap: float, generator: torch.Generator) -> Pairs:
    """People's choices, and pairs sampled from ratings at least `gap` of their range apart."""
    parts = [pairs.within(side) for _, pairs in dataset.choices]
    for table in dataset.ratings:
        means = table.means(len(dataset)).masked_fill(~side, torch.nan)
        known = means[means.isfinite()]
        if len(known.unique()) > 1:
            sampled = sample_pairs(
                means / (known.max() - known.min()), _ROUNDS, gap, generator, dataset.prompts
            )
            # On average as strong as a plain choice.
            parts.append(replace(sampled, weight=sampled.weight / sampled.weight.mean()))
    return Pairs.join(parts)
