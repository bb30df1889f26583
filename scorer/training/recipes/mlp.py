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

    def measure(side: str) -> Row:
        return choices[side].measure(choices[side].leads(head.net(pooled)[:, 0].detach()))

    history, best = descend(head, losses, measure, epochs, 1e-3, 1e-4, "val_accuracy")
    return Fit(head, {side: measure(side) for side in choices}, history, best, {"epoch": best + 1})
