"""Reads and writes head files: ours (safetensors), and the published layout."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..backbones.families import backbone_of, check_side
from ..backbones.layout import Layout
from ..backbones.settings import plain_torch
from ..backbones.spec import BackboneSpec
from ..errors import InputError, ModelError
from ..images.pixels import check_framing
from ..storage.files import PathLike, check_target
from ..storage.tensors import check_finite, read_tensors, reading, tensor_file, write_tensors
from .calibration import Calibration
from .checkpoint import (
    PUBLISHED_EXTENSIONS,
    PUBLISHED_FILE,
    backbone_in,
    is_published,
    read_content,
    write_published,
)
from .head import Head
from .modules import HeadModule, PublishedHead

HEAD_EXTENSIONS = (".safetensors", *PUBLISHED_EXTENSIONS)
# Format 1 left these numbers out of the file. They are what its heads mean, so they never change.
_FORMAT_1_BUFFERS = {
    "length_share": 0.05,
    "length_limit": 3.0,
    "penalty_shape": [0.9, 4.0, 2.5, 0.02],
    "decay": 0.6,
    "affinity_shape": [0.25, 1.2, 0.35, 2.0, -0.25],
    "log_odds": 1.2,
}
_FORMAT_1_SETTINGS = {"taste": {"parts": [4, 6, 7, 9, 10, 12, 15, 16, 17]}}


def check_head_target(path: PathLike, head: Head | None = None) -> None:
    """Refuses a path that `write_head` would refuse, so that long work isn't done in vain."""
    if Path(path).suffix.lower() not in HEAD_EXTENSIONS:
        raise InputError(f"A head file's name ends in .safetensors, which {path} doesn't. Rename it.")
    if head is not None and is_published(path) and not isinstance(head.module, PublishedHead):
        raise InputError(
            f"The published .pt layout can't hold a {head.module.kind} head. "
            "Save it as .safetensors, or train with the published recipe."
        )
    check_target(path, PUBLISHED_FILE if is_published(path) else tensor_file("head"))


def write_head(head: Head, path: PathLike) -> None:
    check_head_target(path, head)
    weights = {name: tensor.float() for name, tensor in head.module.state_dict().items()}
    if is_published(path):
        write_published(head, weights, path)
        return
    tensors = {f"head.{name}": tensor for name, tensor in weights.items()}
    if head.calibration is not None:
        tensors["quantiles"] = head.calibration.quantiles
        if head.calibration.reference is not None:
            tensors["reference"] = head.calibration.reference
    details = {"head": head.module.describe(), "notes": head.notes, "framing": head.framing}
    write_tensors(path, "head", tensors, {**head.backbone.header(), **details})


def read_head_file(
    path: Path, kinds: Iterable[type[HeadModule]], expected: BackboneSpec | None = None
) -> Head:
    """Reads a head in either layout. `expected` is the backbone, if it is a named model's head."""
    with reading(path, "head"), plain_torch(), torch.inference_mode(False):
        if is_published(path):
            details = read_content(path)
            backbone, weights = backbone_in(details, path, expected), dict(details["state_dict"])
            check_side(backbone, details, path)
            check_finite(weights)
            settings = {"hidden": details["hidden_dim"], "dropout": details["dropout"]}
            description, quantiles = {"kind": "published", "settings": settings}, details.get("quantiles")
            reference = None
        else:
            tensors, details = read_tensors(path, "head")
            backbone, description = backbone_of(details, path), details["head"]
            quantiles, reference = tensors.pop("quantiles", None), tensors.pop("reference", None)
            weights = {name.removeprefix("head."): tensor for name, tensor in tensors.items()}
        released = details.get("format") == 1
        # On the meta device, a file's settings can't take memory, nor use up the host's random numbers.
        with torch.device("meta"):
            module = _build(description, backbone.layout, {kind.kind: kind for kind in kinds}, released)
        _fill(module, weights, released, path, backbone)
        calibration = None if quantiles is None else Calibration(quantiles, reference)
        framing = check_framing(details.get("framing", "center"))
        return Head(backbone, module, calibration, details.get("notes", {}), framing)


def _build(
    description: dict[str, Any], layout: Layout, kinds: dict[str, type[HeadModule]], released: bool
) -> HeadModule:
    """A module with no weights yet, from what `HeadModule.describe` gave."""
    kind, settings = description["kind"], dict(description["settings"])
    if kind not in kinds:
        raise ModelError(f"This version has no head of kind {kind!r}. Update dino-aesthetic.")
    if released:
        del settings["width"]
        settings.update(_FORMAT_1_SETTINGS.get(kind, {}))
    if "generic" in settings:
        settings["generic"] = _build(settings["generic"], layout, kinds, released)
    return kinds[kind](layout, **settings)


def _fill(
    module: HeadModule, weights: dict[str, Tensor], released: bool, path: Path, backbone: BackboneSpec
) -> None:
    for name, wanted in module.state_dict().items():
        if released and (last := name.rpartition(".")[2]) in _FORMAT_1_BUFFERS:
            weights[name] = torch.tensor(_FORMAT_1_BUFFERS[last])
        if name in weights and weights[name].shape != wanted.shape:
            raise ModelError(
                f"{path} doesn't fit the {backbone.layout.width} features of its backbone, {backbone.name}. "
                "Train it again."
            )
    module.load_state_dict(weights, assign=True)
