"""The named models, and the backbones that they stand on."""

import os
from dataclasses import dataclass
from pathlib import Path

from ..errors import ModelError

MODEL_VARIABLE = "DINO_AESTHETIC_MODEL"


@dataclass(frozen=True)
class ModelSpec:
    name: str
    backbone: str  # timm's name
    size: int  # side of the square that the backbone sees
    width: int
    head_file: str
    head_repository: str | None = None  # None: shipped in the package


MODELS = {
    spec.name: spec
    for spec in (
        ModelSpec(
            name="dinov3-base",
            backbone="vit_base_patch16_dinov3.lvd1689m",
            size=256,
            width=768,
            head_file="v1_dinov3_vitb.pt",
            head_repository="mikebrave/dinov3-vitb-aesthetic-scorer",
        ),
        ModelSpec(
            name="dinov2-small",
            backbone="vit_small_patch14_dinov2.lvd142m",
            size=224,
            width=384,
            head_file="dinov2-small.safetensors",
        ),
    )
}
PACKAGE_DATA = Path(__file__).parent / "data"


def default_model() -> str:
    return os.environ.get(MODEL_VARIABLE) or "dinov3-base"


def spec_of(backbone: str, source: object) -> ModelSpec:
    """The model whose backbone has this timm name, which was read from `source`."""
    for spec in MODELS.values():
        if spec.backbone == backbone:
            return spec
    known = " or ".join(spec.backbone for spec in MODELS.values())
    raise ModelError(
        f"{source} belongs to the backbone {backbone}, but this version runs {known}. "
        "Update dino-aesthetic, or make the file again on one of those."
    )
