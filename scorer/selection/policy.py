"""Puts scored images in order. Every interface selects through this file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from numpy.typing import NDArray

from ..embedding.cache import State
from ..errors import InputError

_DIVERSITY_STEPS = 100_000_000  # images times picks


@dataclass(frozen=True)
class Verdict:
    """All that selection needs to know of one image."""

    score: float
    percentile: float | None = None
    problem: str = State.OK.problem  # why it is a failed generation, if it is
    likeness: NDArray[np.float32] | None = None  # a unit vector; near-copies lie close
    sharpness: float = 1.0  # turns the score into a Bradley-Terry one


@dataclass(frozen=True)
class Selection:
    keep: int | None = None
    diversity: float = 0.0
    min_score: float | None = None
    min_percentile: float | None = None

    def __post_init__(self) -> None:
        if self.keep is not None:
            check_count("keep", self.keep)
        if not 0 <= self.diversity <= 1:
            raise InputError(f"diversity runs from 0 to 1, not {self.diversity}.")
        if self.min_percentile is not None and not 0 <= self.min_percentile <= 100:
            raise InputError(f"min_percentile runs from 0 to 100, not {self.min_percentile}.")
        if self.min_score is not None and math.isnan(self.min_score):
            raise InputError("min_score is NaN. Give a number, or leave it out.")

    @property
    def has_minimum(self) -> bool:
        return self.min_score is not None or self.min_percentile is not None

    def passes(self, verdict: Verdict) -> bool:
        return (
            not verdict.problem
            and (self.min_score is None or verdict.score >= self.min_score)
            and (self.min_percentile is None or (verdict.percentile or 0.0) >= self.min_percentile)
        )

    def order(self, verdicts: Sequence[Verdict]) -> list[int]:
        """Every position: those that pass, the other real images, then failed ones."""
        real = [index for index, verdict in enumerate(verdicts) if not verdict.problem]
        real.sort(key=lambda index: -verdicts[index].score)
        passing = [index for index in real if self.passes(verdicts[index])]
        short = [index for index in real if not self.passes(verdicts[index])]
        failed = [index for index, verdict in enumerate(verdicts) if verdict.problem]
        return self._vary(passing, verdicts) + self._vary(short, verdicts) + failed

    def _vary(self, ranked: list[int], verdicts: Sequence[Verdict]) -> list[int]:
        """After the best, each pick weighs its score against its distance from those before."""
        picks = min(self.keep or len(ranked), len(ranked))
        if not self.diversity or picks < 2:
            return ranked
        if picks * len(ranked) > _DIVERSITY_STEPS:
            raise InputError(
                f"Diversity can choose at most {_DIVERSITY_STEPS // len(ranked)} of {len(ranked)} "
                "images. Lower keep, or set diversity to 0."
            )
        vectors = np.array([verdicts[index].likeness for index in ranked])
        scores = np.array([verdicts[index].score for index in ranked])
        # Both terms are scaled to this batch, so that the setting means the same for any head.
        merit = (1 - self.diversity) * (scores - scores[-1]) / (scores[0] - scores[-1] or 1)
        nearest = 1 - vectors @ vectors[0]
        reach = max(nearest.max(), 1e-3)
        chosen = [0]
        while len(chosen) < picks:
            merit[chosen[-1]] = -np.inf
            nearest = np.minimum(nearest, 1 - vectors @ vectors[chosen[-1]])
            chosen.append(int(np.argmax(merit + self.diversity * nearest.round(5) / reach)))
        rest = sorted(set(range(len(ranked))) - set(chosen))
        return [ranked[place] for place in chosen + rest]


def chances(verdicts: Sequence[Verdict]) -> list[float]:
    """Each image's chance of being picked from among these: the softmax of the scores."""
    top = max((verdict.score for verdict in verdicts if not verdict.problem), default=0.0)
    weights = [
        0.0 if verdict.problem else math.exp((verdict.score - top) * verdict.sharpness)
        for verdict in verdicts
    ]
    total = sum(weights) or 1.0
    return [weight / total for weight in weights]


def check_count(name: str, value: object) -> None:
    if not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be a whole number, 1 or more, not {value!r}.")
