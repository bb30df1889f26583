"""Heads: small functions from features to scores."""

from importlib import import_module
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..backbones.layout import PARTS, by_part, last_block
from ..errors import ModelError


class Head(nn.Module):
    """Maps (images, features) to (images,). `settings` are the constructor's arguments."""

    kind: ClassVar[str]
    settings: dict[str, Any]

    @property
    def sharpness(self) -> float:
        """The log-odds of being picked that one point of score is worth."""
        return 1.0

    def describe(self) -> dict[str, Any]:
        return {"kind": self.kind, "settings": self.settings}


class PublishedHead(Head):
    """The layout of the published scorer, on the mean of the last block's patch tokens."""

    kind = "published"

    def __init__(self, width: int, hidden: int = 256, dropout: float = 0.1) -> None:
        super().__init__()
        self.settings = {"width": width, "hidden": hidden, "dropout": dropout}
        self.net = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, hidden),
            nn.GELU(),
            nn.Dropout(dropout),
            nn.Linear(hidden, 1),
        )

    def pooled(self, features: Tensor) -> Tensor:
        return F.normalize(last_block(features, "mean"), dim=1)

    def forward(self, features: Tensor) -> Tensor:
        scores: Tensor = self.net(self.pooled(features))
        return scores[:, 0]


class Standardiser(nn.Module):
    """Standardises each feature, and appends how unusual each part is as a whole."""

    mean: Tensor
    deviation: Tensor
    length_mean: Tensor
    length_deviation: Tensor
    # A length stands for a whole part, so it counts for as much as a twentieth of its features.
    _LENGTH_SHARE = 0.05

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.outputs = PARTS * (width + 1)
        for name, shape in (("", (PARTS, width)), ("length_", (PARTS, 1))):
            self.register_buffer(f"{name}mean", torch.zeros(shape))
            self.register_buffer(f"{name}deviation", torch.ones(shape))

    def fit(self, features: Tensor) -> "Standardiser":
        parts = by_part(features)
        self.mean = parts.mean(dim=0)
        variance = (parts - self.mean).square_().mean(dim=0)
        # A floor, or a feature that barely moved in training would swamp the score later.
        self.deviation = (variance + 0.02 * variance.mean(dim=1, keepdim=True) + 1e-12).sqrt()
        lengths = ((parts - self.mean) / self.deviation).norm(dim=2, keepdim=True)
        self.length_mean = lengths.mean(dim=0)
        self.length_deviation = lengths.std(dim=0) + 0.02 * self.length_mean + 1e-6
        return self

    def forward(self, features: Tensor) -> Tensor:
        parts = (by_part(features) - self.mean).div_(self.deviation)
        lengths = (parts.norm(dim=2, keepdim=True) - self.length_mean) / self.length_deviation
        # Bounded, because an image unlike any in training must not win by being strange.
        lengths = lengths.clamp(-3, 3) * (self._LENGTH_SHARE * self.width) ** 0.5
        return torch.cat([parts, lengths], dim=2).flatten(1)


class LinearHead(Head):
    """A weighted sum of the standardised features of every depth."""

    kind = "linear"
    weight: Tensor
    bias: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.settings = {"width": width}
        self.standardiser = Standardiser(width)
        self.register_buffer("weight", torch.zeros(self.standardiser.outputs))
        self.register_buffer("bias", torch.zeros(()))

    def forward(self, features: Tensor) -> Tensor:
        scores: Tensor = self.standardiser(features) @ self.weight + self.bias
        return scores


class GuardedHead(Head):
    """A linear head, less a penalty for looking like a failed generation."""

    kind = "guarded"
    penalty_scale: Tensor

    def __init__(self, width: int, detectors: int) -> None:
        super().__init__()
        self.settings = {"width": width, "detectors": detectors}
        self.beauty = LinearHead(width)
        self.standardiser = Standardiser(width)
        self.detectors = nn.Linear(self.standardiser.outputs, detectors)
        self.register_buffer("penalty_scale", torch.ones(()))

    def forward(self, features: Tensor) -> Tensor:
        damage = self.detectors(self.standardiser(features)).logsumexp(dim=1)  # log-odds
        # Nearly flat among sound images, so that it leaves their order to the ratings.
        penalty = 0.9 * F.softplus((damage - 4) / 2.5) + 0.02 * damage
        scores: Tensor = self.beauty(features) - penalty * self.penalty_scale
        return scores


# Named, not imported, so that plain scoring loads none of what builds on it.
_KINDS = {
    "published": ".modules:PublishedHead",
    "linear": ".modules:LinearHead",
    "guarded": ".modules:GuardedHead",
    "taste": "..taste.head:TasteHead",
    "audience": "..audience.head:AudienceHead",
}


def build_head(description: dict[str, Any]) -> Head:
    """A head with no weights yet, from what `Head.describe` gave."""
    if description["kind"] not in _KINDS:
        raise ModelError(f"This version has no head of kind {description['kind']!r}. Update dino-aesthetic.")
    module, _, name = _KINDS[description["kind"]].partition(":")
    # On the meta device, a file's settings can't take memory, nor use up the host's random numbers.
    with torch.device("meta"):
        head: Head = getattr(import_module(module, __package__), name)(**description["settings"])
    return head
