"""An audience network as an ordinary head, set to one audience at a time."""

from typing import Any

import torch
from torch import Tensor

from ..backbones.layout import Layout
from ..heads.modules import HeadModule, Standardiser
from .networks import HEADS
from .traits import Traits


class AudienceHead(HeadModule):
    """A head that scores for one audience, on the scale of the ratings."""

    kind = "audience"
    projection: Tensor
    levels: Tensor
    spread: Tensor  # of the ratings
    audience: Tensor  # the code of those being scored for
    population: Tensor
    log_odds: Tensor
    reference: Tensor  # components of some training images, to calibrate for any audience

    def __init__(
        self,
        layout: Layout,
        network: str,
        traits: list[dict[str, Any]],
        components: int,
        levels: int,
        references: int,
    ) -> None:
        super().__init__()
        self.settings = {
            "network": network,
            "traits": traits,
            "components": components,
            "levels": levels,
            "references": references,
        }
        self.traits = Traits(traits)
        self.standardiser = Standardiser(layout)
        self.network = HEADS[network](components, levels, self.traits.sizes)
        shapes = {
            "projection": (self.standardiser.outputs, components),
            "levels": (levels,),
            "spread": (),
            "audience": (sum(self.traits.sizes),),
            "population": (sum(self.traits.sizes),),
            "reference": (references, components),
        }
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))
        # Two ratings with one spread of noise differ about as a logistic of this slope.
        self.register_buffer("log_odds", torch.tensor(1.2))

    @property
    def sharpness(self) -> float:
        return float(self.log_odds / self.spread)

    def components(self, features: Tensor) -> Tensor:
        standardised: Tensor = self.standardiser(features.to(self.projection.dtype))
        return standardised @ self.projection

    def predict(self, components: Tensor, codes: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Predicts histograms and scores, for a code each or for the head's own audience."""
        if codes is None:
            codes = self.audience.expand(len(components), -1)
        histograms, shifts = self.network(components, codes - self.population)
        return histograms, histograms @ self.levels + shifts * self.spread

    def forward(self, features: Tensor) -> Tensor:
        return self.predict(self.components(features))[1]

    def for_each(self, features: Tensor, images: Tensor, codes: Tensor, raters: Tensor) -> Tensor:
        """The score of each of `images` for the one of `raters` beside it."""
        components = torch.cat([self.components(part) for part in features.split(1024)])
        codes = codes.to(components.dtype)
        parts = zip(images.split(4096), raters.split(4096), strict=True)
        return torch.cat([self.predict(components[image], codes[rater])[1] for image, rater in parts])
