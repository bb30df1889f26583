"""A generic head with one or more people's corrections on top."""

from typing import Any

import torch
from torch import Tensor, nn

from ..heads.modules import Head, build_head
from .kernel import SHARES, Kernel, affinity, likeness


class Correction(nn.Module):
    points: Tensor
    weights: Tensor
    leaning: Tensor

    def __init__(self, width: int, images: int) -> None:
        super().__init__()
        self.kernel = Kernel(width)
        self.register_buffer("points", torch.zeros(images, len(SHARES) * width))
        self.register_buffer("weights", torch.zeros(images))
        self.register_buffer("leaning", torch.zeros(images))

    def forward(self, features: Tensor) -> Tensor:
        alike = likeness(self.kernel.points(features), self.points)
        return alike @ self.weights + affinity(alike, self.leaning)


class TasteHead(Head):
    kind = "taste"
    gain: Tensor
    offset: Tensor

    def __init__(self, width: int, generic: dict[str, Any], images: list[int]) -> None:
        super().__init__()
        self.settings = {"width": width, "generic": generic, "images": images}
        self.generic = build_head(generic)
        self.corrections = nn.ModuleList(Correction(width, count) for count in images)
        self.register_buffer("gain", torch.ones(()))
        self.register_buffer("offset", torch.zeros(()))

    @property
    def sharpness(self) -> float:
        return self.generic.sharpness

    def forward(self, features: Tensor) -> Tensor:
        scores: Tensor = self.generic(features) * self.gain + self.offset
        return sum((correction(features) for correction in self.corrections), scores)
