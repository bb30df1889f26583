"""The named models: each is a head on a backbone."""

import os
from dataclasses import dataclass
from pathlib import Path

from ..backbones.dino import DINOV2_SMALL, DINOV3_BASE
from ..backbones.hub import HubFile
from ..backbones.siglip import SIGLIP2_BASE
from ..backbones.spec import BackboneSpec

MODEL_VARIABLE = "DINO_AESTHETIC_MODEL"
_SHIPPED = Path(__file__).parent / "data"


@dataclass(frozen=True)
class NamedModel:
    backbone: BackboneSpec
    head: HubFile | Path
    framing: str  # that of its head, and of heads that are trained on it

    @property
    def downloads(self) -> list[HubFile]:
        return [file for file in (self.backbone.weights, self.head) if isinstance(file, HubFile)]


_PUBLISHED = HubFile("mikebrave/dinov3-vitb-aesthetic-scorer", "v1_dinov3_vitb.pt", "v1_dinov3_vitb.pt", 1)
MODELS = {
    model.backbone.model: model
    for model in (
        NamedModel(DINOV3_BASE, _PUBLISHED, "center"),
        NamedModel(SIGLIP2_BASE, _SHIPPED / "siglip2-base.safetensors", "full"),
        NamedModel(DINOV2_SMALL, _SHIPPED / "dinov2-small.safetensors", "full"),
    )
}
MATCH_HEAD = _SHIPPED / "match.safetensors"


def default_model() -> str:
    return os.environ.get(MODEL_VARIABLE) or "dinov3-base"
