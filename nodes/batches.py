"""Reorders ComfyUI's batches of images, and carries their latents and masks along."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from ..scorer import InputError
from ..scorer.display.report import file_name
from ..scorer.selection.ranking import Entry
from . import host

Latent = dict[str, Any]


@dataclass(frozen=True)
class Outputs:
    """Lists of equal length, so that the host pairs them up for the next node."""

    images: list[Any]
    latents: list[Any]
    masks: list[Any]
    names: list[Any]


class Batches:
    def __init__(
        self, images: Sequence[Tensor], latents: Sequence[Latent] | None, masks: Sequence[Tensor] | None
    ) -> None:
        self._images = [image for batch in images for image in batch]
        self._latents = [(latent, row) for latent in latents or [] for row in range(len(latent["samples"]))]
        if latents and self._images and len(self._latents) != len(self._images):
            raise InputError(
                f"Got {len(self._images)} images but {len(self._latents)} latents. Connect the latents that "
                "these images were decoded from, or none. A video's latent can't follow its frames."
            )
        stacks = [mask.reshape(-1, *mask.shape[-2:]) for mask in masks or []]
        self._masks = [mask for stack in stacks for mask in stack]
        if len(self._masks) == 1:
            self._masks *= len(self._images)
        elif len(self._masks) == len(stacks) == len(images):
            self._masks = [mask for mask, batch in zip(self._masks, images, strict=True) for _ in batch]
        if masks and len(self._masks) != len(self._images):
            raise InputError(
                f"Got {len(self._images)} images but {len(self._masks)} masks. "
                "Connect one mask for each image, or one for all."
            )

    def take(self, entries: Sequence[Entry], one_by_one: bool = False, seed: int | None = None) -> Outputs:
        """In as few batches as keep the order. With no entries, what follows is skipped."""
        if not entries:
            return Outputs(*([host.blocker()] for _ in range(4)))
        runs = [
            list(run)
            for _, run in groupby(
                entries, lambda entry: entry.index if one_by_one else self._kind(entry.index)
            )
        ]
        rows = [[entry.index for entry in run] for run in runs]
        return Outputs(
            [torch.stack([self._images[index] for index in run]) for run in rows],
            [self._latent(run) for run in rows] if self._latents else _missing("latents"),
            [torch.stack([self._masks[index] for index in run]) for run in rows]
            if self._masks
            else _missing("masks"),
            # Save Image takes one name for a whole batch, and fills in each image's place.
            [
                file_name(run[0], seed)
                if len(run) == 1
                else f"best_{file_name(run[0], seed)}_place%batch_num%"
                for run in runs
            ],
        )

    def _kind(self, index: int) -> tuple[object, ...]:
        """Equal for images that can share a batch."""
        tensors = [self._images[index], *self._masks[index : index + 1]]
        source = None
        if self._latents:
            latent, row = self._latents[index]
            tensors.append(latent["samples"][row])
            source = id(latent) if latent.keys() - {"samples", "batch_index"} else None
        return source, [(tensor.shape, tensor.dtype, tensor.device) for tensor in tensors]

    def _latent(self, indices: list[int]) -> Latent:
        """As the core's Latent From Batch would slice it."""
        chosen = [self._latents[index] for index in indices]
        out = dict(chosen[0][0])
        out["samples"] = torch.stack([latent["samples"][row] for latent, row in chosen])
        out["batch_index"] = [
            latent["batch_index"][row] if "batch_index" in latent else row for latent, row in chosen
        ]
        mask = out.get("noise_mask")
        if mask is not None and mask.ndim > 2 and len(mask) > 1:
            out["noise_mask"] = mask[[row % len(mask) for _, row in chosen]]
        return out


def _missing(name: str) -> list[Any]:
    return [host.blocker(f"This node was given no {name} to pass on. Connect its {name} input.")]
