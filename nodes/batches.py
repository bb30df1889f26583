"""Reorders ComfyUI's batches of images, and carries their latents and masks along."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..scorer import InputError, Ranking
from ..scorer.display.report import file_name
from . import host
from .wiring import Wiring

Latent = dict[str, Any]


class Outputs(NamedTuple):
    """A node's outputs, in their order. The host pairs the lists up for the next node."""

    images: list[Any]
    latents: list[Any]
    masks: list[Any]
    scores: list[Any]
    indices: list[Any]
    names: list[Any]


class Batches:
    def __init__(
        self,
        images: Sequence[Tensor],
        latents: Sequence[Latent] | None,
        masks: Sequence[Tensor] | None,
        wiring: Wiring,
        one_by_one: bool,
        seed: int | None,
    ) -> None:
        self._wiring, self._one_by_one, self._seed = wiring, one_by_one, seed
        for name, given in (("latents", latents), ("masks", masks)):
            if name in wiring.used and not given:
                raise InputError(self._missing(name))
        self._images = [image for batch in images for image in batch]
        self._latents = [
            (latent, row) for latent in latents or [] for row in range(latent["samples"].shape[0])
        ]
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

    def take(self, ranking: Ranking) -> Outputs:
        """A ranking's outputs, in as few batches as keep its order. An empty one skips what follows."""
        if not ranking:
            return Outputs(*([host.blocker()] for _ in Outputs._fields))
        grouped = groupby(
            ranking.entries, lambda each: each.index if self._one_by_one else self._kind(each.index)
        )
        runs = [list(run) for _, run in grouped]
        rows = [[entry.index for entry in run] for run in runs]
        return Outputs(
            [torch.stack([self._images[index] for index in run]) for run in rows],
            [self._latent(run) for run in rows]
            if self._latents
            else [host.blocker(self._missing("latents"))],
            [torch.stack([self._masks[index] for index in run]) for run in rows]
            if self._masks
            else [host.blocker(self._missing("masks"))],
            ranking.scores.tolist(),
            ranking.indices,
            # Save Image takes one name for a whole batch, which therefore can't hold a score.
            [file_name(run[0], self._seed) if len(run) == 1 else "ranked" for run in runs],
        )

    def _missing(self, name: str) -> str:
        return f"{self._wiring.name} was given no {name} to pass on. Connect its {name} input."

    def _kind(self, index: int) -> tuple[object, ...]:
        """A key that is equal for images that can share a batch."""
        tensors = [self._images[index], *self._masks[index : index + 1]]
        source = None
        if self._latents:
            latent, row = self._latents[index]
            tensors += [stream[row] for stream in _streams(latent["samples"])]
            source = id(latent) if latent.keys() - {"samples", "batch_index"} else None
        return source, [(tensor.shape, tensor.dtype, tensor.device) for tensor in tensors]

    def _latent(self, indices: list[int]) -> Latent:
        """These images' latent, as the core's Latent From Batch would slice it."""
        chosen = [self._latents[index] for index in indices]
        out = dict(chosen[0][0])
        by_image = [[stream[row] for stream in _streams(latent["samples"])] for latent, row in chosen]
        out["samples"] = _like(out["samples"], [torch.stack(rows) for rows in zip(*by_image, strict=True)])
        out["batch_index"] = [
            latent["batch_index"][row] if "batch_index" in latent else row for latent, row in chosen
        ]
        mask = out.get("noise_mask")
        if mask is not None:
            parts = [
                part[[row % len(part) for _, row in chosen]] if part.ndim > 2 and len(part) > 1 else part
                for part in _streams(mask)
            ]
            out["noise_mask"] = _like(mask, parts)
        return out


def _streams(samples: Any) -> list[Tensor]:
    """A latent's tensors. A nested one, such as LTX-2's, has one for the picture and one for the sound."""
    return list(samples.unbind()) if samples.is_nested else [samples]


def _like(samples: Any, streams: list[Tensor]) -> Any:
    return type(samples)(streams) if samples.is_nested else streams[0]
