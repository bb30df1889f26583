"""Percentiles of scores among a set of reference images."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError

FEWEST_IMAGES = 10


@dataclass(frozen=True, eq=False)
class Calibration:
    quantiles: Tensor  # evenly spaced, from the lowest score to the highest

    @classmethod
    def of(cls, scores: Tensor) -> "Calibration":
        if len(scores) < FEWEST_IMAGES:
            raise InputError(
                f"Calibration needs at least {FEWEST_IMAGES} real images, and got {len(scores)}. "
                "Give it more; a hundred typical ones work well."
            )
        if scores.min() == scores.max():
            raise InputError("All these images score the same. Calibrate on a varied set.")
        return cls(torch.from_numpy(np.quantile(scores.numpy(), np.linspace(0, 1, 201))).float())

    def percentiles(self, scores: Tensor) -> Tensor:
        """From 0 to 100; NaN stays NaN."""
        levels = np.linspace(0, 100, len(self.quantiles))
        return torch.as_tensor(np.interp(scores.numpy(), self.quantiles.numpy(), levels)).float()
