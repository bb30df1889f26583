"""Head files: ours (safetensors), and the published layout (a torch dict)."""

import io
import pickle
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..backbones.layout import PARTS
from ..errors import InputError, ModelError
from ..storage.files import PathLike, check_finite, read_tensors, reading, replacing, write_tensors
from .calibration import Calibration
from .models import MODELS, ModelSpec, spec_of
from .modules import Head, PublishedHead, build_head

PUBLISHED_EXTENSIONS = (".pt", ".pth")
HEAD_EXTENSIONS = (".safetensors", *PUBLISHED_EXTENSIONS)


@dataclass(frozen=True, eq=False)
class Model:
    """A head, with what it needs to be used: all that a head file holds."""

    spec: ModelSpec
    head: Head
    calibration: Calibration | None = None
    notes: dict[str, Any] = field(default_factory=dict)  # how it was made

    def __post_init__(self) -> None:
        # float64 keeps a score from depending on its row, so that equal images tie exactly.
        object.__setattr__(self, "head", deepcopy(self.head).double().eval().requires_grad_(False))

    def scores(self, features: Tensor) -> Tensor:
        with torch.no_grad():
            return torch.cat([self.head(part.double()) for part in features.split(256)])

    def check_savable(self, path: PathLike) -> None:
        check_head_name(path)
        if Path(path).suffix.lower() in PUBLISHED_EXTENSIONS and not isinstance(self.head, PublishedHead):
            raise InputError(
                f"The published .pt layout can't hold a {self.head.kind} head. "
                "Save it as .safetensors, or train with the published recipe."
            )

    def save(self, path: PathLike) -> None:
        self.check_savable(path)
        if Path(path).suffix.lower() in PUBLISHED_EXTENSIONS:
            self._save_published(path)
            return
        tensors = {f"head.{name}": tensor for name, tensor in self._weights().items()}
        if self.calibration is not None:
            tensors["quantiles"] = self.calibration.quantiles
        write_tensors(path, "head", self.spec, tensors, {"head": self.head.describe(), "notes": self.notes})

    def _weights(self) -> dict[str, Tensor]:
        return {name: tensor.float() for name, tensor in self.head.state_dict().items()}

    def _save_published(self, path: PathLike) -> None:
        content = {
            "input_dim": self.spec.width,
            "hidden_dim": self.head.settings["hidden"],
            "dropout": self.head.settings["dropout"],
            "state_dict": self._weights(),
            "metrics": self.notes.get("metrics", {}),
            "history": self.notes.get("history", []),
            "backbone": self.spec.backbone,
        }
        if self.calibration is not None:
            content["quantiles"] = self.calibration.quantiles
        buffer = io.BytesIO()
        torch.save(content, buffer)
        with replacing(path) as file:
            file.write(buffer.getvalue())


def check_head_name(path: PathLike) -> None:
    if Path(path).suffix.lower() not in HEAD_EXTENSIONS:
        raise InputError(f"A head file's name ends in .safetensors, which {path} doesn't. Rename it.")


def read_model(path: Path) -> Model:
    with reading(path, "head"), torch.inference_mode(False):
        published = path.suffix.lower() in PUBLISHED_EXTENSIONS
        spec, description, weights, quantiles, notes = (_read_published if published else _read_ours)(path)
        head = build_head(description)
        head.load_state_dict(weights, assign=True)
        model = Model(spec, head, None if quantiles is None else Calibration(quantiles), notes)
        try:
            model.scores(torch.ones(1, PARTS * spec.width))
        except RuntimeError as error:
            raise ModelError(
                f"{path} doesn't fit the {spec.width} features of its backbone, {spec.backbone}. "
                "Train it again."
            ) from error
        return model


_Content = tuple[ModelSpec, dict[str, Any], dict[str, Tensor], Tensor | None, dict[str, Any]]


def _read_ours(path: Path) -> _Content:
    spec, tensors, details = read_tensors(path, "head")
    quantiles = tensors.pop("quantiles", None)
    weights = {name.removeprefix("head."): tensor for name, tensor in tensors.items()}
    return spec, details["head"], weights, quantiles, details["notes"]


def _read_published(path: Path) -> _Content:
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, EOFError) as error:
        # torch's own message suggests turning the safe loader off.
        raise ValueError("it is cut short, or holds more than plain weights") from error
    if not isinstance(content, dict) or "state_dict" not in content:
        raise ValueError("it has no state_dict")
    width = content["input_dim"]
    by_width = {spec.width: spec.backbone for spec in MODELS.values()}
    if width not in by_width:
        known = " and ".join(f"{name} gives {size}" for size, name in by_width.items())
        raise ModelError(f"{path} reads {width} features, but {known}. Use a head made for one of those.")
    spec = spec_of(content.get("backbone", by_width[width]), path)
    settings = {
        "width": width,
        "hidden": content["hidden_dim"],
        "dropout": content["dropout"],
    }
    check_finite(content["state_dict"])
    return (
        spec,
        {"kind": "published", "settings": settings},
        content["state_dict"],
        content.get("quantiles"),
        {},
    )
