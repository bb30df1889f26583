"""The term for numbers that were made elsewhere, one for each image by its position."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..embedding.stages import Embedded
from ..errors import InputError
from .term import Numbers, Term, numbers_in


@dataclass(frozen=True, eq=False)
class ExtraTerm(Term):
    numbers: Numbers
    no_percentiles = "With extra scores there are no percentiles. Use min_score in their place."

    @classmethod
    def of(cls, values: Any, images: int, weight: float) -> "ExtraTerm":
        numbers = numbers_in(values, "extra_scores")
        if len(numbers) != images:
            raise InputError(
                f"Got {images} images but {len(numbers)} extra_scores. Connect one for each image, in order."
            )
        for position, number in enumerate(numbers):
            if not math.isfinite(number):
                raise InputError(f"extra_scores has {number} for image {position}. Give it a finite number.")
        return cls("extra", weight, numbers)

    def scores(self, images: Sequence[Embedded], prompts: Sequence[str] | None) -> Numbers:
        return self.numbers[[each.position for each in images]]
