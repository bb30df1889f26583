"""What a scorer says of one image."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ..errors import FailedImageWarning


@dataclass(frozen=True)
class Verdict:
    """All that selection needs to know of one image."""

    score: float
    percentile: float | None = None
    problem: str = ""  # why it is a failed generation, if it is
    subject: NDArray[np.float32] | None = None  # a unit vector; near-copies lie close
    sharpness: float = 1.0  # turns the score into a Bradley-Terry one
    terms: dict[str, float] = field(default_factory=dict)  # the parts of the score, if it has several


def warn_if_failed(name: str, problem: str, outcome: str = "ranks last") -> None:
    if problem:
        warnings.warn(f"{name} failed ({problem}), so it {outcome}.", FailedImageWarning, stacklevel=3)


def chances(verdicts: Sequence[Verdict]) -> list[float]:
    """Each image's chance of being preferred from among these: the softmax of the scores."""
    top = max((verdict.score for verdict in verdicts if not verdict.problem), default=0.0)
    weights = [
        0.0 if verdict.problem else math.exp((verdict.score - top) * verdict.sharpness)
        for verdict in verdicts
    ]
    total = sum(weights) or 1.0
    return [weight / total for weight in weights]
