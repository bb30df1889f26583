"""The backbones that this version runs, and how files name them."""

from collections.abc import Mapping
from typing import Any

from ..errors import ModelError
from .dino import DINOV2_SMALL, DINOV3_BASE
from .siglip import SIGLIP2_BASE
from .spec import UNSTATED_SIZES, BackboneSpec

BACKBONES = {spec.name: spec for spec in (DINOV3_BASE, SIGLIP2_BASE, DINOV2_SMALL)}
# Part of the published layout: what a file that names no backbone reads. Never add to it.
UNNAMED = {768: DINOV3_BASE, 384: DINOV2_SMALL}


def find_backbone(spelling: str) -> BackboneSpec | None:
    """Finds a backbone by its name as people write it: with a prefix such as `timm:`, or without the tag."""
    name = spelling.strip().lower().rpartition(":")[2].rpartition("/")[2]
    for spec in BACKBONES.values():
        known = spec.name.rpartition("/")[2]
        if name in (known, known.partition(".")[0]):
            return spec
    return None


def backbone_named(spelling: str, source: object) -> BackboneSpec:
    spec = find_backbone(spelling)
    if spec is None:
        raise ModelError(
            f"{source} belongs to the backbone {spelling}, but this version runs {' or '.join(BACKBONES)}. "
            "Update dino-aesthetic, or make the file again on one of those."
        )
    return spec


def backbone_of(header: Mapping[str, Any], source: object) -> BackboneSpec:
    """The backbone that wrote this with `BackboneSpec.header`."""
    spec = backbone_named(header["backbone"], source)
    if header["features"] != spec.layout.name:
        raise ModelError(
            f"{source} reads the features {header['features']}, but this version makes {spec.layout.name}. "
            "Update dino-aesthetic."
        )
    check_side(spec, header, source)
    return spec


def check_side(spec: BackboneSpec, header: Mapping[str, Any], source: object) -> None:
    """Refuses a file for another input size, whose features have the same shape and other values."""
    side = header.get("image_side", UNSTATED_SIZES.get(spec.name, spec.size))
    if side != spec.size:
        raise ModelError(
            f"{source} was made on images of {side} px, but this version runs {spec.model} at "
            f"{spec.size} px. Update dino-aesthetic, or make the file again."
        )
