"""Percentiles of scores among a set of reference images."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from ..errors import InputError

FEWEST_IMAGES = 10


@dataclass(frozen=True, eq=False)
class Calibration:
    quantiles: Tensor  # evenly spaced, from the lowest score to the highest

    @classmethod
    def of(cls, values: ArrayLike) -> "Calibration":
        scores = np.asarray(values)
        if len(scores) < FEWEST_IMAGES:
            raise InputError(
                f"Calibration needs at least {FEWEST_IMAGES} real images, and got {len(scores)}. "
                "Give it more; a hundred typical ones work well."
            )
        if scores.min() == scores.max():
            raise InputError("All these images score the same. Calibrate on a varied set.")
        return cls(torch.from_numpy(np.quantile(scores, np.linspace(0, 1, 201))).float())

    def percentiles(self, scores: ArrayLike) -> NDArray[np.float32]:
        """From 0 to 100; NaN stays NaN."""
        levels = np.linspace(0, 100, len(self.quantiles))
        return np.asarray(np.interp(np.asarray(scores), self.quantiles.numpy(), levels), np.float32)
