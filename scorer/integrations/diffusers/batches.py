"""Turns one seed's arguments into several seeds', where that is known to change no image."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from .kinds import BATCHED, kind_of
from .prompts import PICTURES, is_text

_UNCONDITIONAL = ("DDIMPipeline", "DDPMPipeline")


def obstacle(pipe: Any, arguments: dict[str, Any]) -> str | None:
    """Why this call can't be batched, if it can't."""
    if kind_of(pipe) not in BATCHED:
        return f"A batch from {type(pipe).__name__} is not known to give each seed's own image."
    for name, value in arguments.items():
        handled = is_text(name) or name in PICTURES or name in ("sigmas", "timesteps")
        # Cropping to the mask works on one picture only.
        if (not handled and _holds_data(value)) or (name == "padding_mask_crop" and value is not None):
            return f"A batch with {name}= is not known to give each seed's own image."
    return None


def batched(pipe: Any, arguments: dict[str, Any], count: int) -> dict[str, Any]:
    """Repeats prompts and pictures, since several pipelines mishandle num_images_per_prompt."""
    kind = kind_of(pipe)
    if kind in _UNCONDITIONAL:
        return {**arguments, "batch_size": count}
    repeated = dict(arguments)
    for name, value in arguments.items():
        if is_text(name):
            repeated[name] = _repeat(value, count)
        elif name in BATCHED[kind]:
            lone_array = isinstance(value, (Tensor, np.ndarray)) and value.ndim < 4
            repeated[name] = [value] * count if lone_array else _repeat(value, count)
    return repeated


def _holds_data(value: Any) -> bool:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, (list, tuple)):
        return any(_holds_data(each) for each in value)
    return isinstance(value, (Tensor, np.ndarray, Image.Image))


def _repeat(value: Any, count: int) -> Any:
    if isinstance(value, Tensor):
        return torch.cat([value] * count)
    if isinstance(value, np.ndarray):
        return np.concatenate([value] * count)
    if isinstance(value, list):
        return value * count
    return None if value is None else [value] * count
