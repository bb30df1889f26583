"""Correlations, with bootstrap intervals."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 1000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float  # of the 95% interval
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


def plcc(first: ArrayLike, second: ArrayLike) -> float:
    """Pearson's correlation, which is NaN if either side is constant."""
    x, y = (np.asarray(values, np.float64) for values in (first, second))
    if len(x) < 2 or np.ptp(x) == 0 or np.ptp(y) == 0:
        return math.nan
    x, y = x - x.mean(), y - y.mean()
    return float((x * y).sum() / math.sqrt((x * x).sum() * (y * y).sum()))


def srocc(first: ArrayLike, second: ArrayLike) -> float:
    return plcc(_ranks(first), _ranks(second))


def _ranks(values: ArrayLike) -> NDArray[Any]:
    _, place, counts = np.unique(np.asarray(values), return_inverse=True, return_counts=True)
    ranks: NDArray[Any] = (np.cumsum(counts) - (counts - 1) / 2)[place]
    return ranks


def bootstrap(statistic: Callable[[NDArray[Any]], float], count: int) -> Estimate:
    """Estimates a `statistic`, which takes the numbers of `count` units drawn with repeats."""
    random = np.random.default_rng(0)
    samples = (random.integers(count, size=count) for _ in range(RESAMPLES if count else 0))
    draws = np.array([statistic(sample) for sample in samples])
    draws = draws[np.isfinite(draws)]
    if not len(draws):
        return Estimate(math.nan, math.nan, math.nan)
    low, high = np.percentile(draws, [2.5, 97.5])
    return Estimate(statistic(np.arange(count)), float(low), float(high))


def mean_estimate(values: ArrayLike) -> Estimate:
    known = np.asarray(values, np.float64)
    known = known[np.isfinite(known)]
    return bootstrap(lambda sample: float(known[sample].mean()), len(known))
