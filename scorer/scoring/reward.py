"""The term for a caller's function of pictures and prompts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from PIL import Image

from ..embedding.stages import Embedded
from ..errors import InputError
from ..images.pixels import as_picture
from .term import Numbers, Term, numbers_in

Reward = Callable[[list[Image.Image], list[str] | None], Any]


@dataclass(frozen=True, eq=False)
class RewardTerm(Term):
    reward: Reward
    reads_pixels = reads_prompts = True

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
        for row, each in enumerate(images):
            if math.isfinite(numbers[row]):
                continue
            if not each.embedding.state:
                raise InputError(
                    f"{each.name}: the reward {self.name} gave {numbers[row]}. "
                    "Return a finite number: a low one for an image that it can't judge."
                )
            numbers[row] = 0.0  # a failed image ranks last anyway
        return numbers
