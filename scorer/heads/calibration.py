"""Percentiles of scores among a set of reference images."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from ..errors import InputError

FEWEST_IMAGES = 10
# Images whose features are kept, to see how a taste moves the scores. Each adds up to 28 kB to a head.
REFERENCES = 96
_LEVELS = np.linspace(0, 1, 201)


@dataclass(frozen=True, eq=False)
class Calibration:
    quantiles: Tensor  # evenly spaced, from the lowest score to the highest
    reference: Tensor | None = None  # the features of some of the images, in half precision

    @classmethod
    def of(cls, values: ArrayLike, features: Tensor | None = None) -> "Calibration":
        """Calibrates on some images' scores. `features` are theirs, or those of a fair sample."""
        scores = np.asarray(values)
        if len(scores) < FEWEST_IMAGES:
            raise InputError(
                f"Calibration needs at least {FEWEST_IMAGES} real images, and got {len(scores)}. "
                "Give it more; a hundred typical ones work well."
            )
        if scores.min() == scores.max():
            raise InputError("All these images score the same. Calibrate on a varied set.")
        if features is not None:
            rows = np.random.default_rng(0).permutation(len(features))[:REFERENCES]
            features = features[rows.tolist()].half()
        return cls(_tensor(np.quantile(scores, _LEVELS)), features)

    def percentiles(self, scores: ArrayLike) -> NDArray[np.float32]:
        """Each score's percentile, from 0 to 100. NaN stays NaN."""
        levels = np.linspace(0, 100, len(self.quantiles))
        return np.asarray(np.interp(np.asarray(scores), self.quantiles.numpy(), levels), np.float32)

    def moved(
        self, before: Callable[[Tensor], Tensor], after: Callable[[Tensor], Tensor]
    ) -> "Calibration | None":
        """The calibration for another head: each quantile moves as it does among the references."""
        if self.reference is None:
            return None
        levels = np.linspace(0, 1, len(self.quantiles))
        old, new = (np.quantile(score(self.reference.float()).numpy(), levels) for score in (before, after))
        return replace(self, quantiles=_tensor(np.sort(self.quantiles.numpy() + new - old)))

    def plus(self, other: "Calibration", weight: float) -> "Calibration":
        """The calibration for the sum of two scores, which are taken to be unrelated."""
        sums = np.add.outer(self.quantiles.numpy(), weight * other.quantiles.numpy())
        return Calibration(_tensor(np.quantile(sums, _LEVELS)))


def _tensor(values: ArrayLike) -> Tensor:
    return torch.from_numpy(np.asarray(values, np.float32))
