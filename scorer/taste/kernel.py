"""How alike two images are, as far as taste goes."""

import math

import torch
from torch import Tensor, nn

from ..backbones.dino import linear
from ..backbones.layout import DEPTHS, STATISTICS, by_part

# The parts of the features that taste follows, and their shares of the distance.
SHARES = {
    (4, "mean"): 0.03,
    (6, "class"): 0.05,
    (6, "mean"): 0.05,
    (8, "class"): 0.12,
    (8, "mean"): 0.13,
    (10, "class"): 0.13,
    (12, "class"): 0.13,
    (12, "mean"): 0.30,
    (12, "deviation"): 0.06,
}
DECAY = 0.6  # two typical images have a likeness of exp(-DECAY)
TYPICAL = math.exp(-DECAY)


def _part(depth: int, statistic: str) -> int:
    return DEPTHS.index(depth) * len(STATISTICS) + STATISTICS.index(statistic)


class Kernel(nn.Module):
    """A Gaussian kernel, scaled to the images at hand, so that it needs no settings."""

    centre: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(len(SHARES), width))
        self.register_buffer("scale", torch.ones(len(SHARES), width))

    def fit(self, features: Tensor) -> "Kernel":
        parts = self._parts(features)
        self.centre = parts.mean(dim=0)
        if len(parts) > 1:
            each = (parts - self.centre).square_().sum(dim=0) / (len(parts) - 1)
        else:
            # With one image, the variety among its patches stands in for that among images.
            each = by_part(features)[0, [_part(depth, "deviation") for depth, _ in SHARES]].square() / 2
        # Few images say little of one feature's variance, so it leans on its part's mean.
        trust = 0.5 * (len(parts) - 1) / (len(parts) + 9)
        variance = trust * each + (1 - trust) * each.mean(dim=1, keepdim=True) + 1e-12
        shares = torch.tensor(list(SHARES.values()))[:, None]
        self.scale = (DECAY * shares / (2 * variance * parts.shape[2])).sqrt()
        return self

    def points(self, features: Tensor) -> Tensor:
        return ((self._parts(features) - self.centre) * self.scale).flatten(1)

    @staticmethod
    def _parts(features: Tensor) -> Tensor:
        return by_part(features)[:, [_part(*name) for name in SHARES]]


def likeness(first: Tensor, second: Tensor) -> Tensor:
    """(first, second), between points. It is 0 for a typical pair, and 1 for an image and itself."""
    squares = first.square().sum(dim=1)[:, None] + second.square().sum(dim=1) - 2 * linear(first, second)
    return (squares.clamp_(min=0).neg_().exp_() - TYPICAL) / (1 - TYPICAL)


def affinity(alike: Tensor, leaning: Tensor) -> Tensor:
    """What liked images alone, or disliked alone, say of others, in deviations of the generic score.

    `leaning` is 1 or -1 for those among the columns of `alike`. With nothing to contrast them
    with, plain likeness would reward being ordinary. So what counts most is being close to one
    of them in particular, or far from them all.
    """
    if not leaning.any():
        return alike.new_zeros(len(alike))
    alike = alike[:, leaning != 0]
    nearest = alike.amax(dim=1)
    special = 1.2 * (nearest - alike.mean(dim=1)) + 1.2 * (nearest - 0.35).relu()
    return (0.25 * nearest + special - 2 * (-0.25 - nearest).relu()) * leaning[leaning != 0][0]
