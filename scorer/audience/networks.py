"""The four networks. Each maps an image's components and a trait code to (histogram, shift).

The score is the histogram's mean, plus the shift, in standard deviations of the ratings.
"""

import torch
from torch import Tensor, nn

_HIDDEN = 64
_ATTRIBUTES = 16
_TRAIT_WIDTH = 32


def _mlp(inputs: int, outputs: int, hidden: int = _HIDDEN) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


class Nima(nn.Module):
    gives_audience_histogram = True

    def __init__(self, components: int, levels: int, sizes: list[int]) -> None:
        super().__init__()
        self.logits = nn.Linear(components, levels)
        nn.init.zeros_(self.logits.weight)

    def forward(self, image: Tensor, code: Tensor) -> tuple[Tensor, Tensor]:
        return self.logits(image).softmax(dim=1), image.new_zeros(len(image))


class NimaTrait(Nima):
    def __init__(self, components: int, levels: int, sizes: list[int]) -> None:
        super().__init__(components, levels, sizes)
        self.traits = _mlp(sum(sizes), 2 * _HIDDEN)
        self.attributes = nn.Linear(components, _HIDDEN, bias=False)
        self.merged = nn.Linear(2 * _HIDDEN, levels, bias=False)
        nn.init.zeros_(self.merged.weight)

    def forward(self, image: Tensor, code: Tensor) -> tuple[Tensor, Tensor]:
        # Merged by a product as well as side by side: a taste is a weighting of attributes.
        taste, manner = self.traits(code).chunk(2, dim=1)
        merged = self.merged(torch.cat([self.attributes(image) * taste, manner], dim=1))
        return (self.logits(image) + merged).softmax(dim=1), image.new_zeros(len(image))


class _Personal(Nima):
    """A network whose histogram is everyone's, and whose traits act through the shift."""

    gives_audience_histogram = False

    def __init__(self, components: int, levels: int, sizes: list[int]) -> None:
        super().__init__(components, levels, sizes)
        self.attributes = nn.Linear(components, _ATTRIBUTES)
        self.from_histogram = _mlp(levels, 1, 16)

    def forward(self, image: Tensor, code: Tensor) -> tuple[Tensor, Tensor]:
        histogram = self.logits(image).softmax(dim=1)
        shift = self.interact(self.attributes(image), code) + self.from_histogram(histogram)
        return histogram, shift[:, 0]

    def interact(self, attributes: Tensor, code: Tensor) -> Tensor:
        raise NotImplementedError


class Mir(_Personal):
    def __init__(self, components: int, levels: int, sizes: list[int]) -> None:
        super().__init__(components, levels, sizes)
        # The MLP's first layer, factored, so that the outer product with thousands of ids stays small.
        self.traits = nn.Linear(sum(sizes), _TRAIT_WIDTH)
        self.product = _mlp((_ATTRIBUTES + 1) * _TRAIT_WIDTH, 1)

    def interact(self, attributes: Tensor, code: Tensor) -> Tensor:
        with_constant = torch.cat([attributes, torch.ones_like(attributes[:, :1])], dim=1)
        shift: Tensor = self.product((with_constant[:, :, None] * self.traits(code)[:, None]).flatten(1))
        return shift


class Ici(_Personal):
    def __init__(self, components: int, levels: int, sizes: list[int]) -> None:
        super().__init__(components, levels, sizes)
        self.attribute_nodes = nn.Linear(_ATTRIBUTES, 4 * _TRAIT_WIDTH)
        self.trait_nodes = nn.Linear(sum(sizes), 2 * _TRAIT_WIDTH)
        self.internal = nn.ModuleList(_mlp(_TRAIT_WIDTH, _TRAIT_WIDTH, _TRAIT_WIDTH) for _ in range(2))
        self.cell = nn.GRUCell(2 * _TRAIT_WIDTH, _TRAIT_WIDTH)
        self.output = nn.Linear(_TRAIT_WIDTH, 1)

    def interact(self, attributes: Tensor, code: Tensor) -> Tensor:
        sets = [
            nodes.unflatten(1, (-1, _TRAIT_WIDTH))
            for nodes in (self.attribute_nodes(attributes), self.trait_nodes(code))
        ]
        messages = []
        for own, other, mlp in zip(sets, reversed(sets), self.internal, strict=True):
            internal = mlp(own[:, :, None] * own[:, None]).sum(dim=2)
            messages.append(torch.cat([internal, own * other.sum(dim=1, keepdim=True)], dim=2))
        nodes = torch.cat(sets, dim=1)
        folded = self.cell(torch.cat(messages, dim=1).flatten(0, 1), nodes.flatten(0, 1))
        shift: Tensor = self.output(folded.view_as(nodes).sum(dim=1))
        return shift


HEADS: dict[str, type[Nima]] = {"nima": Nima, "nima-trait": NimaTrait, "piaa-mir": Mir, "piaa-ici": Ici}
