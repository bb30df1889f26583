"""How alike two images are, as far as taste goes."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..backbones.layout import Layout
from ..backbones.transformer import linear

# Tuned on raters whom benchmarks/taste.py doesn't report.
# Two typical images have a similarity of exp(-DECAY) before centring. More keeps a pick local.
DECAY = 0.6
TYPICAL = math.exp(-DECAY)
# For `affinity`: the weight of the nearest pick; that of standing out near it, and the similarity
# from which that grows faster; the weight of being far from all, and the similarity where far begins.
AFFINITY = (0.25, 1.2, 0.35, 2.0, -0.25)


class Kernel(nn.Module):
    """A Gaussian kernel, scaled to the images at hand, so that it needs no settings."""

    centre: Tensor
    scale: Tensor

    def __init__(self, layout: Layout, parts: Sequence[int] | None = None) -> None:
        super().__init__()
        self.layout, self.parts = layout, list(parts or layout.taste_shares)
        self.register_buffer("centre", torch.zeros(len(self.parts), layout.width))
        self.register_buffer("scale", torch.ones(len(self.parts), layout.width))

    def fit(self, features: Tensor) -> "Kernel":
        parts = self._parts(features)
        self.centre = parts.mean(dim=0)
        if len(parts) > 1:
            each = (parts - self.centre).square_().sum(dim=0) / (len(parts) - 1)
        else:
            # With one image, the variety within it stands in for that among images.
            each = (
                self.layout.by_part(features)[0, [self.layout.variety[part] for part in self.parts]].square()
                / 2
            )
        # Few images say little of one feature's variance, so it leans on its part's mean.
        trust = 0.5 * (len(parts) - 1) / (len(parts) + 9)
        variance = trust * each + (1 - trust) * each.mean(dim=1, keepdim=True) + 1e-12
        shares = torch.tensor([self.layout.taste_shares[part] for part in self.parts])[:, None]
        self.scale = (DECAY * shares / (2 * variance * parts.shape[2])).sqrt()
        return self

    def points(self, features: Tensor) -> Tensor:
        return ((self._parts(features) - self.centre) * self.scale).flatten(1)

    def _parts(self, features: Tensor) -> Tensor:
        return self.layout.by_part(features)[:, self.parts]


def similarity(first: Tensor, second: Tensor, decay: float = DECAY) -> Tensor:
    """Compares two sets of points, as (first, second): 0 for a typical pair, and 1 for the same image."""
    squares = first.square().sum(dim=1)[:, None] + second.square().sum(dim=1) - 2 * linear(first, second)
    typical = math.exp(-decay)
    return (squares.clamp_(min=0).neg_().exp_() - typical) / (1 - typical)


def affinity(alike: Tensor, leaning: Tensor, shape: Sequence[float] = AFFINITY) -> Tensor:
    """What liked images alone, or disliked alone, say of others, in deviations of the generic score.

    `leaning` is 1 or -1 for those among the columns of `alike`. With nothing to contrast them
    with, plain similarity would reward being ordinary. So what counts most is being close to one
    of them in particular, or far from them all.
    """
    if not leaning.any():
        return alike.new_zeros(len(alike))
    alike = alike[:, leaning != 0]
    nearest = alike.amax(dim=1)
    plain, standing_out, close, distant, far = shape
    special = standing_out * (nearest - alike.mean(dim=1) + (nearest - close).relu())
    return (plain * nearest + special - distant * (far - nearest).relu()) * leaning[leaning != 0][0]
