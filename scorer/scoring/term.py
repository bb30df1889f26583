"""The protocol that every part of a score follows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ..embedding.reader import Reader
from ..embedding.stages import Embedded
from ..errors import InputError
from ..heads.calibration import Calibration

Numbers = NDArray[np.float64]
T = TypeVar("T", bound="Term")


@dataclass(frozen=True, eq=False)
class Term(ABC):
    """One part of a score. It says what it is called, what it reads, and how it is calibrated."""

    name: str
    weight: float

    reads_pixels: ClassVar[bool] = False
    reads_prompts: ClassVar[bool] = False
    needs_prompts: ClassVar[bool] = False  # an image without one then has no score
    no_percentiles: ClassVar[str] = ""  # the error, if calibrating the scorer can't give it any

    @property
    def reader(self) -> Reader | None:
        """The backbone and framing whose features it reads, and whether it needs the patches too."""
        return None

    @property
    def calibration(self) -> Calibration | None:
        """The spread of its scores on typical images, if that is known in advance."""
        return None

    @property
    def sharpness(self) -> float:
        """The factor that turns its scores into Bradley-Terry log-odds."""
        return 1.0

    @property
    def names(self) -> tuple[str, ...]:
        """The names that its `parts` are shown under."""
        return (self.name,)

    def for_prompts(self: T, prompts: Sequence[str]) -> T:
        """This term, having read the prompts that it will be given."""
        return self

    @abstractmethod
    def scores(self, images: Sequence[Embedded], prompts: Sequence[str] | None) -> Numbers:
        """A number for each image, whose `embedding` is that of the term's own reader.

        A term that reads prompts gives NaN for an image without one, and then adds nothing to it.
        """

    def parts(self, images: Sequence[Embedded], prompts: Sequence[str] | None) -> list[Numbers]:
        """The scores, split into a part for each of its `names`."""
        return [self.scores(images, prompts)]


def numbers_in(values: Any, source: str) -> Numbers:
    """The numbers in any nesting of lists, arrays and tensors, in one flat array."""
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
