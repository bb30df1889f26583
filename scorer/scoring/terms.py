"""The kinds of term that a score is the sum of."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from ..backbones.backbone import Backbone
from ..embedding.cache import Embedding
from ..embedding.stages import Embedded
from ..errors import InputError
from ..heads.head import Head
from ..images.pixels import as_picture

Numbers = NDArray[np.float64]
Reward = Callable[[list[Image.Image], list[str] | None], Any]


@dataclass(frozen=True, eq=False)
class Term:
    """A head on a backbone."""

    name: str
    backbone: Backbone
    head: Head
    weight: float = 1.0

    def scores(self, embeddings: Sequence[Embedding], prompts: Sequence[str] | None) -> Numbers:
        return self._means([each.views for each in embeddings])

    def _means(self, stacks: Sequence[NDArray[Any]]) -> Numbers:
        """An image with several views gets the mean of their scores."""
        counts = [len(stack) for stack in stacks]
        scores = self.head.scores(torch.from_numpy(np.concatenate(stacks))).numpy()
        return np.add.reduceat(scores, np.cumsum([0, *counts[:-1]])) / counts


@dataclass(frozen=True, eq=False)
class PromptTerm(Term):
    directions: Mapping[str, Tensor] = field(default_factory=dict)  # of each prompt that says anything

    def scores(self, embeddings: Sequence[Embedding], prompts: Sequence[str] | None) -> Numbers:
        assert prompts is not None
        scores = np.zeros(len(embeddings))
        rows = [row for row, prompt in enumerate(prompts) if prompt in self.directions]
        if rows:  # its framing has one view
            scores[rows] = self._means(
                [
                    np.append(embeddings[row].views, self.directions[prompts[row]].numpy())[None]
                    for row in rows
                ]
            )
        return scores


@dataclass(frozen=True, eq=False)
class RewardTerm:
    """A caller's function of pictures and prompts."""

    name: str
    reward: Reward
    weight: float = 1.0

    def scores(self, images: Sequence[Embedded], prompts: Sequence[str] | None) -> Numbers:
        pictures = [as_picture(each.item.pixels(), each.item.value_range) for each in images]
        numbers = numbers_in(
            self.reward(pictures, None if prompts is None else list(prompts)), f"The reward {self.name}"
        )
        if len(numbers) != len(images):
            raise InputError(
                f"The reward {self.name} gave {len(numbers)} numbers for {len(images)} images. "
                "Return one for each image."
            )
        for each, number in zip(images, numbers, strict=True):
            if not math.isfinite(number) and not each.embedding.state:
                raise InputError(
                    f"{each.name}: the reward {self.name} gave {number}. "
                    "Return a finite number: a low one for an image that it can't judge."
                )
        return np.nan_to_num(numbers, nan=0.0, posinf=0.0, neginf=0.0)  # a failed image ranks last anyway


@dataclass(frozen=True, eq=False)
class ListedTerm:
    """Numbers that were made elsewhere, one for each image by its position."""

    name: str
    numbers: Numbers
    weight: float = 1.0

    def scores(self, images: Sequence[Embedded], prompts: Sequence[str] | None) -> Numbers:
        return self.numbers[[each.position for each in images]]


def numbers_in(values: Any, source: str) -> Numbers:
    """Flat, from any nesting of numbers, arrays and tensors."""
    if isinstance(values, (Tensor, np.ndarray)):
        values = values.tolist()
    if isinstance(values, (list, tuple)):
        return np.concatenate([np.zeros(0), *(numbers_in(value, source) for value in values)])
    try:
        return np.array([float(values)])
    except (TypeError, ValueError) as error:
        raise InputError(f"{source} gave {values!r:.60}, where a number for each image belongs.") from error


def check_weight(weight: float) -> float:
    if not isinstance(weight, Real) or not math.isfinite(weight):
        raise InputError(f"A weight is a finite number, such as 1, not {weight!r}.")
    return float(weight)
