"""Reads whatever a diffusers pipeline returns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..errors import InputError
from ..scorer import Scorer
from ..selection.policy import Verdict
from .clips import judge_clip

LATENT_ERROR = "Latents can't be scored. Use output_type='pil', 'np' or 'pt'."


@dataclass(frozen=True)
class Output:
    images: list[Any]  # or clips
    flags: list[bool | None]
    video: bool
    stacked: bool

    def verdicts(self, scorer: Scorer, frames: int, likeness: bool) -> list[Verdict]:
        if self.video:
            verdicts = [judge_clip(scorer, clip, frames, likeness) for clip in self.images]
        else:
            found = [job.result() for job in scorer.embed(self.images)]
            verdicts = scorer.verdicts(found, likeness)
        # Not every safety checker blacks out what it flags.
        return [
            replace(verdict, problem="flagged by the safety checker") if flag else verdict
            for verdict, flag in zip(verdicts, self.flags, strict=True)
        ]


def read_output(output: Any) -> Output:
    """An output object, the tuple from `return_dict=False`, or the images themselves."""
    images, flags = output, None
    if isinstance(output, tuple) and output and _is_many(output[0]):
        images = output[0]
        flags = output[1] if len(output) > 1 and isinstance(output[1], (list, np.ndarray, Tensor)) else None
    elif (found := _field(output, "images", "frames", "videos", "video")) is not None:
        images, flags = found, _field(output, "nsfw_content_detected", "nsfw_detected")
    stacked = isinstance(images, (Tensor, np.ndarray))
    if isinstance(images, Image.Image) or (stacked and images.ndim == 3):
        images = images[None] if stacked else [images]
    listed = list(images)
    if not listed:
        raise InputError("The pipeline's output has no images. Generate at least one.")
    first = listed[0]
    # Pipelines decode to three channels. A four-channel latent would otherwise pass for RGBA.
    if isinstance(first, Tensor) and first.ndim >= 2 and not _is_decoded(first):
        raise InputError(LATENT_ERROR)
    video = isinstance(first, (list, tuple)) or getattr(first, "ndim", 0) == 4
    if flags is None or len(flags) != len(listed):
        return Output(listed, [None] * len(listed), video, stacked)
    return Output(listed, [bool(flag) for flag in flags], video, stacked)


def _is_decoded(image: Tensor) -> bool:
    if image.ndim >= 3 and 3 in (image.shape[-3], image.shape[-1]):
        return True
    return image.ndim >= 3 and bool(torch.nan_to_num(image).min() >= 0)


def _is_many(first: Any) -> bool:
    return isinstance(first, list) or getattr(first, "ndim", 0) >= 4


def _field(output: Any, *names: str) -> Any:
    values = (
        output.get(name) if isinstance(output, Mapping) else getattr(output, name, None) for name in names
    )
    return next((value for value in values if value is not None), None)
