"""The published layout of a head file: a torch dict."""

import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..backbones.families import UNNAMED, backbone_named, find_backbone
from ..backbones.spec import BackboneSpec
from ..errors import ModelError
from ..storage.files import FileKind, PathLike, replacing
from .head import Head

PUBLISHED_EXTENSIONS = (".pt", ".pth")
# Training scripts leave NumPy's numbers in their metrics. Reading those runs no code.
_NUMBERS: list[Any] = [np.float64(0).__reduce__()[0], np.dtype, *(type(np.dtype(code)) for code in "fdlq")]


def is_published(path: PathLike) -> bool:
    return Path(path).suffix.lower() in PUBLISHED_EXTENSIONS


def read_content(path: Path) -> dict[str, Any]:
    try:
        with torch.serialization.safe_globals(_NUMBERS):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        # torch's own message suggests turning the safe loader off.
        raise ValueError("it is cut short, or holds more than plain weights") from error
    except Exception as error:  # the unpickler fails on other files with errors of any type
        raise ValueError("it is cut short, or was not saved by torch") from error
    if not isinstance(content, dict) or not {"state_dict", "input_dim"} <= content.keys():
        raise ValueError("it has no state_dict and input_dim")
    return content


def backbone_in(content: dict[str, Any], path: Path, expected: BackboneSpec | None) -> BackboneSpec:
    """The backbone that a file is for. A named model's own may state any, as its recipe doesn't look."""
    width, stated = content["input_dim"], content.get("backbone")
    if stated and (expected is None or find_backbone(str(stated))):
        return backbone_named(str(stated), path)
    if width not in UNNAMED:
        known = " and ".join(f"{spec.name} gives {size}" for size, spec in UNNAMED.items())
        raise ModelError(f"{path} reads {width} features, but {known}. Use a head made for one of those.")
    return UNNAMED[width]


def write_published(head: Head, weights: dict[str, torch.Tensor], path: PathLike) -> None:
    content = {
        "input_dim": head.backbone.layout.width,
        "hidden_dim": head.module.settings["hidden"],
        "dropout": head.module.settings["dropout"],
        "state_dict": weights,
        "metrics": head.notes.get("metrics", {}),
        "history": head.notes.get("history", []),
        "backbone": head.backbone.name,
        "image_side": head.backbone.size,
        "framing": head.framing,
    }
    if head.calibration is not None:
        content["quantiles"] = head.calibration.quantiles
    buffer = io.BytesIO()
    torch.save(content, buffer)
    with replacing(path, PUBLISHED_FILE) as file:
        file.write(buffer.getvalue())


def _holds_a_head(path: Path) -> bool:
    try:
        # A checkpoint of gigabytes is no head, and isn't worth reading to find that out.
        return path.stat().st_size < 100 << 20 and bool(read_content(path))
    except ValueError:
        return False


PUBLISHED_FILE = FileKind("head file", _holds_a_head)
