"""The published recipe: a small MLP on the pooled output, with a weighted Bradley-Terry loss."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ...backbones.layout import Layout
from ...heads.modules import PublishedHead
from ..sources.pairs import Pairs
from .descent import Row, descend
from .fit import Fit

EPOCHS = 20


def fit_published(layout: Layout, features: Tensor, choices: dict[str, Pairs], epochs: int) -> Fit:
    head = PublishedHead(layout)
    pooled = head.pooled(features)

    def losses() -> Iterator[Tensor]:
        for rows in torch.randperm(len(choices["train"])).split(512):
            batch = choices["train"][rows]
            first, second = head.net(pooled[torch.stack([batch.first, batch.second])])[..., 0]
            yield batch.loss(first - second)

    def by_side() -> dict[str, Row]:
        scores = head.net(pooled)[:, 0].detach()
        return {side: pairs.measure(pairs.leads(scores)) for side, pairs in choices.items()}

    def measure() -> Row:
        found = by_side()
        return {
            f"{side}_{name}": found[side][name] for side in ("train", "val") for name in ("loss", "accuracy")
        }

    history, best = descend(head, losses, measure, epochs, 1e-3, 1e-4, "val_accuracy")
    return Fit(head, by_side(), history, best, {"epoch": best + 1})
