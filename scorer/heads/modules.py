"""The kinds of head: small functions from features to scores.

Every number that a score depends on is a setting or a buffer, and so goes into the head's file.
"""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..backbones.layout import Layout


class HeadModule(nn.Module):
    """Maps (images, features) to (images,). `settings` are the constructor's arguments after the layout."""

    kind: ClassVar[str]
    settings: dict[str, Any]

    @property
    def sharpness(self) -> float:
        """The log-odds of being preferred that one point of score is worth."""
        return 1.0

    def describe(self) -> dict[str, Any]:
        return {"kind": self.kind, "settings": self.settings}


class PublishedHead(HeadModule):
    """The layout of the published scorer, on the backbone's pooled output."""

    kind = "published"

    def __init__(self, layout: Layout, hidden: int = 256, dropout: float = 0.1) -> None:
        super().__init__()
        self.layout = layout
        self.settings = {"hidden": hidden, "dropout": dropout}
        self.net = nn.Sequential(
            nn.LayerNorm(layout.width),
            nn.Linear(layout.width, hidden),
            nn.GELU(),
            nn.Dropout(dropout),
            nn.Linear(hidden, 1),
        )

    def pooled(self, features: Tensor) -> Tensor:
        return F.normalize(self.layout.by_part(features)[:, self.layout.pooled], dim=1)

    def forward(self, features: Tensor) -> Tensor:
        scores: Tensor = self.net(self.pooled(features))
        return scores[:, 0]


class Standardiser(nn.Module):
    """Standardises each feature, and appends how unusual each part is as a whole."""

    mean: Tensor
    deviation: Tensor
    length_mean: Tensor
    length_deviation: Tensor
    length_share: Tensor
    length_limit: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        self.outputs = layout.size + layout.parts
        # A length stands for a whole part, so it counts for as much as a twentieth of its features.
        self.register_buffer("length_share", torch.tensor(0.05))
        # In deviations. Bounded, because an image unlike any in training must not win by being strange.
        self.register_buffer("length_limit", torch.tensor(3.0))
        for name, shape in (("", (layout.parts, layout.width)), ("length_", (layout.parts, 1))):
            self.register_buffer(f"{name}mean", torch.zeros(shape))
            self.register_buffer(f"{name}deviation", torch.ones(shape))

    def fit(self, features: Tensor) -> "Standardiser":
        parts = self.layout.by_part(features)
        self.mean = parts.mean(dim=0)
        variance = (parts - self.mean).square_().mean(dim=0)
        # A floor, or a feature that barely moved in training would swamp the score later.
        self.deviation = (variance + 0.02 * variance.mean(dim=1, keepdim=True) + 1e-12).sqrt()
        lengths = ((parts - self.mean) / self.deviation).norm(dim=2, keepdim=True)
        self.length_mean = lengths.mean(dim=0)
        self.length_deviation = lengths.std(dim=0) + 0.02 * self.length_mean + 1e-6
        return self

    def forward(self, features: Tensor) -> Tensor:
        parts = (self.layout.by_part(features) - self.mean).div_(self.deviation)
        lengths = (parts.norm(dim=2, keepdim=True) - self.length_mean) / self.length_deviation
        weight = (self.length_share * self.layout.width).sqrt()
        lengths = lengths.clamp(-self.length_limit, self.length_limit) * weight
        return torch.cat([parts, lengths], dim=2).flatten(1)


class LinearHead(HeadModule):
    """A weighted sum of the standardised features of every depth."""

    kind = "linear"
    weight: Tensor
    bias: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.settings = {}
        self.standardiser = Standardiser(layout)
        self.register_buffer("weight", torch.zeros(self.standardiser.outputs))
        self.register_buffer("bias", torch.zeros(()))

    def forward(self, features: Tensor) -> Tensor:
        scores: Tensor = self.standardiser(features) @ self.weight + self.bias
        return scores


class GuardedHead(HeadModule):
    """A linear head, less a penalty for looking like a failed generation."""

    kind = "guarded"
    penalty_scale: Tensor
    penalty_shape: Tensor

    def __init__(self, layout: Layout, detectors: int) -> None:
        super().__init__()
        self.settings = {"detectors": detectors}
        self.beauty = LinearHead(layout)
        self.standardiser = Standardiser(layout)
        self.detectors = nn.Linear(self.standardiser.outputs, detectors)
        self.register_buffer("penalty_scale", torch.ones(()))
        self.register_buffer("penalty_shape", torch.tensor([0.9, 4.0, 2.5, 0.02]))

    def forward(self, features: Tensor) -> Tensor:
        damage = self.detectors(self.standardiser(features)).logsumexp(dim=1)  # log-odds
        # Nearly flat among sound images, so that it leaves their order to the ratings.
        height, onset, softness, slope = self.penalty_shape
        penalty = height * F.softplus((damage - onset) / softness) + slope * damage
        scores: Tensor = self.beauty(features) - penalty * self.penalty_scale
        return scores


class ExpertsHead(HeadModule):
    """A linear judge of generations, and another that joins in as far as an image looks like none.

    People rate generations by their flaws, and photographs and paintings by their subjects. One
    linear head that serves both is worse at each.
    """

    kind = "experts"
    weight: Tensor  # columns: the judge of generations, the other judge, the log-odds of being no generation
    bias: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.settings = {}
        self.standardiser = Standardiser(layout)
        self.register_buffer("weight", torch.zeros(self.standardiser.outputs, 3))
        self.register_buffer("bias", torch.zeros(3))

    def forward(self, features: Tensor) -> Tensor:
        generation, other, gate = (self.standardiser(features) @ self.weight + self.bias).unbind(1)
        scores: Tensor = generation + gate.sigmoid() * other
        return scores
