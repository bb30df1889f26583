"""A generic head with one or more people's corrections on top."""

import torch
from torch import Tensor, nn

from ..backbones.layout import Layout
from ..heads.modules import HeadModule
from .kernel import AFFINITY, DECAY, Kernel, affinity, similarity


class Correction(nn.Module):
    points: Tensor
    weights: Tensor
    leaning: Tensor
    decay: Tensor
    affinity_shape: Tensor

    def __init__(self, layout: Layout, parts: list[int], images: int) -> None:
        super().__init__()
        self.kernel = Kernel(layout, parts)
        self.register_buffer("points", torch.zeros(images, len(parts) * layout.width))
        self.register_buffer("weights", torch.zeros(images))
        self.register_buffer("leaning", torch.zeros(images))
        self.register_buffer("decay", torch.tensor(DECAY))
        self.register_buffer("affinity_shape", torch.tensor(AFFINITY))

    def forward(self, features: Tensor) -> Tensor:
        alike = similarity(self.kernel.points(features), self.points, float(self.decay))
        return alike @ self.weights + affinity(alike, self.leaning, self.affinity_shape.tolist())


class TasteHead(HeadModule):
    kind = "taste"
    gain: Tensor
    offset: Tensor

    def __init__(self, layout: Layout, generic: HeadModule, parts: list[int], images: list[int]) -> None:
        super().__init__()
        self.settings = {"generic": generic.describe(), "parts": parts, "images": images}
        self.generic = generic
        self.corrections = nn.ModuleList(Correction(layout, parts, count) for count in images)
        self.register_buffer("gain", torch.ones(()))
        self.register_buffer("offset", torch.zeros(()))

    @property
    def sharpness(self) -> float:
        return self.generic.sharpness

    def forward(self, features: Tensor) -> Tensor:
        scores: Tensor = self.generic(features) * self.gain + self.offset
        return sum((correction(features) for correction in self.corrections), scores)
