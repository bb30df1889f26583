"""How well an image follows a prompt."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..backbones.layout import Layout
from .modules import HeadModule, LinearHead


class MatchHead(HeadModule):
    """Reads an image's features with a prompt's `direction` appended, and gives log-odds."""

    kind = "match"
    usual_text: Tensor
    cosine_scale: Tensor  # the mean and deviation of the cosine between generations and their prompts
    cosine_shape: Tensor
    soundness_shape: Tensor
    output_scale: Tensor  # a factor and an offset

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout, self.settings = layout, {}
        # A garbled image follows no prompt, however near its vector lies to the text's.
        self.soundness = LinearHead(layout)
        self.register_buffer("usual_text", torch.zeros(layout.width))
        sizes = {"cosine_scale": 2, "cosine_shape": 4, "soundness_shape": 4, "output_scale": 2}
        for name, size in sizes.items():
            self.register_buffer(name, torch.ones(size))

    def direction(self, text: Tensor) -> Tensor:
        """What sets a text apart from prompts at large, since some images lie close to them all."""
        return F.normalize(text - self.usual_text, dim=-1)

    def blend(self, pieces: Tensor) -> Tensor:
        """The direction of a prompt from the vectors of its pieces.

        Each counts by how unlike the others it is, or a hundred words of praise would drown the subject.
        """
        directions = self.direction(pieces)
        weights = (directions @ directions.T).clamp(min=0).sum(dim=1) ** -2
        return self.direction(F.normalize(weights @ pieces.to(weights.dtype), dim=0))

    def cosines(self, inputs: Tensor) -> Tensor:
        features, direction = inputs.tensor_split([self.layout.size], dim=1)
        pooled = F.normalize(self.layout.by_part(features)[:, self.layout.pooled], dim=1)
        return (pooled * direction).sum(dim=1)

    def forward(self, inputs: Tensor) -> Tensor:
        mean, deviation = self.cosine_scale
        total = _bent((self.cosines(inputs) - mean) / deviation, self.cosine_shape)
        total += _bent(self.soundness(inputs[:, : self.layout.size]), self.soundness_shape)
        return total * self.output_scale[0] + self.output_scale[1]


def _bent(x: Tensor, shape: Tensor) -> Tensor:
    """A gentle slope, which turns into a steep one below the knee."""
    slope, steeper, knee, abruptness = shape
    return slope * x - steeper * F.softplus((knee - x) * abruptness) / abruptness
