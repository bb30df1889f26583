"""Reads whatever a diffusers pipeline returns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ...errors import InputError
from ...images.inputs import ImageArray
from ...scoring.formula import Formula
from ...scoring.verdicts import judge_batch, judge_clip
from ...selection.verdict import Verdict
from .kinds import gives_signed_tensors

LATENT_ERROR = "Latents can't be scored. Use output_type='pil', 'np' or 'pt'."
_OVERSHOOT = 0.25  # how far below 0 a sharp resize may take an image in 0..1


@dataclass(frozen=True)
class Output:
    images: list[Any]  # or clips
    flags: list[bool | None]
    audio: list[Any]  # None for each that has no sound
    video: bool
    stacked: bool
    signed: bool  # black is -1

    def verdicts(self, formula: Formula, frames: int, subjects: bool) -> list[Verdict]:
        if self.video:
            verdicts = [
                judge_clip(formula, clip, frames, subjects, row) for row, clip in enumerate(self.images)
            ]
        else:
            images = self.images
            if self.signed:
                images = [ImageArray(image, value_range=(-1, 1)) for image in images]
            verdicts = judge_batch(formula, images, subjects)
        # Not every safety checker blacks out what it flags.
        return [
            replace(verdict, problem="flagged by the safety checker") if flag else verdict
            for verdict, flag in zip(verdicts, self.flags, strict=True)
        ]


def read_output(output: Any, pipe: Any = None) -> Output:
    """Reads an output object, the tuple from `return_dict=False`, or the images themselves."""
    images, flags, audio = _parts(output)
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
        flags = [None] * len(listed)
    if not video or audio is None or len(audio) != len(listed):
        audio = [None] * len(listed)
    flags = [None if flag is None else bool(flag) for flag in flags]
    signed = not video and isinstance(first, Tensor) and _is_signed(listed, output, pipe)
    return Output(listed, flags, list(audio), video, stacked, signed)


def _parts(output: Any) -> tuple[Any, Any, Any]:
    """The images or clips, the safety checker's flags, and the sound."""
    if isinstance(output, tuple) and output and _is_many(output[0]):
        second = output[1] if len(output) > 1 else None
        if not isinstance(second, (list, np.ndarray, Tensor)) or not len(second):
            return output[0], None, None
        # A flag is one value for each image, and a sound is many.
        many = getattr(second[0], "ndim", 0) > 0
        return (output[0], None, second) if many else (output[0], second, None)
    flags, audio = _field(output, "nsfw_content_detected", "nsfw_detected"), _field(output, "audio", "sound")
    images = _field(output, "images")
    clips = _field(output, "frames", "videos", "video")
    if images is None and clips is not None:
        if len(clips) and _is_frame(clips[0]):  # one clip, without a batch axis
            return ([clips] if isinstance(clips, list) else clips[None]), flags, [audio]
        return clips, flags, audio
    if images is None:
        # Last, since a modular pipeline's state keeps its input under that name.
        images = _field(output, "image")
    return (output if images is None else images), flags, audio


def _is_signed(images: list[Any], output: Any, pipe: Any) -> bool:
    if gives_signed_tensors(pipe) or type(output).__name__ == "IFPipelineOutput":
        return True
    # Pipelines clamp what they give in 0..1. Images that come alone may have been resized since.
    floor = -_OVERSHOOT if isinstance(output, (list, Tensor)) else 0.0
    floats = (image for image in images if isinstance(image, Tensor) and image.is_floating_point())
    return any(bool((image.isfinite() & (image < floor)).any()) for image in floats)


def _is_decoded(image: Tensor) -> bool:
    if image.ndim >= 3 and 3 in (image.shape[-3], image.shape[-1]):
        return True
    return image.ndim >= 3 and bool(torch.nan_to_num(image).min() >= 0)


def _is_frame(first: Any) -> bool:
    return isinstance(first, Image.Image) or getattr(first, "ndim", 0) == 3


def _is_many(first: Any) -> bool:
    return isinstance(first, list) or getattr(first, "ndim", 0) >= 4


def _field(output: Any, *names: str) -> Any:
    values = (
        output.get(name) if isinstance(output, Mapping) else getattr(output, name, None) for name in names
    )
    return next((value for value in values if value is not None), None)
