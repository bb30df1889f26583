"""A Gaussian process on what the generic head misses of one person's opinion.

In standard deviations of their ratings, a person's opinion of an image is

    slope * generic score + a smooth function of the features + a quirk of that image.

Each kind of pick is a noisy, linear view of it. The constants were tuned on raters whom
benchmarks/taste.py doesn't report.
"""

from functools import cached_property

import torch
from torch import Tensor

from .kernel import TYPICAL, affinity, similarity
from .picks import Kind, Picks

SLOPE, SLOPE_VARIANCE = 0.3, 0.015
QUIRK = 0.8
# By kind: the opinion, or difference of two, that a pick stands for; and the variance left by that guess.
TARGET = {Kind.LIKE: 1.25, Kind.RATING: 1.0, Kind.PAIR: 1.77}
NOISE = {Kind.LIKE: 1.0, Kind.RATING: 0.05, Kind.PAIR: 1.0}
_COMMON = TYPICAL / (1 - TYPICAL)  # shared by all images; with it, similarity is a true covariance
_IGNORED = 1e12
_RATING_OFFSET = 10.0  # the variance of where a rating scale has its middle


def score_scale(scores: Tensor, quantiles: Tensor | None) -> tuple[float, float]:
    """The centre and spread of a head's scores, from the picked images and any calibration."""
    squares, count = float((scores - scores.mean()).square().sum()), len(scores) - 1
    if quantiles is not None:
        squares, count = squares + 3 * float(quantiles.var()), count + 3
    return float(scores.mean()), (squares / count) ** 0.5 if squares > 0 else 1.0


class Posterior:
    def __init__(self, picks: Picks, points: Tensor, generic: Tensor) -> None:
        """Fits the picks, given their images' `points` and standardised `generic` scores."""
        self.kind, self.first, self.second, value = picks.columns()
        self._points, self._generic = points, generic.double()
        self._paired = (self.kind == Kind.PAIR).double()
        rated = self.kind == Kind.RATING
        if rated.any():
            spread = float(value[rated].std(correction=0))
            # Ratings that are all the same say nothing.
            value[rated] = (value[rated] - value[rated].mean()) / spread if spread else 0.0
        self.target = (
            value * torch.tensor([TARGET[kind] for kind in sorted(TARGET)], dtype=torch.float64)[self.kind]
        )
        self.generic = self.observe(self._generic)
        noise = torch.tensor([NOISE[kind] for kind in sorted(NOISE)], dtype=torch.float64)[self.kind]
        if rated.any() and not spread:
            noise[rated] = _IGNORED
        liked = self.kind == Kind.LIKE
        self.leaning = torch.zeros(len(points), dtype=torch.float64)
        if len(value[liked].unique()) == 1:
            self.leaning[self.first[liked]], noise[liked] = value[liked], _IGNORED

        among = similarity(points, points)
        among.diagonal().add_(QUIRK)
        covariance = self.observe(self.observe(among).T).double()
        for shared, variance in (
            (self.generic, SLOPE_VARIANCE),
            (1 - self._paired, _COMMON),
            (rated.double(), _RATING_OFFSET),
        ):
            covariance.addr_(shared, shared, alpha=variance)
        covariance.diagonal().add_(noise)
        self._factor = torch.linalg.cholesky(covariance)
        self._pull = torch.cholesky_solve((self.target - SLOPE * self.generic)[:, None], self._factor)[:, 0]
        self.slope = SLOPE + SLOPE_VARIANCE * float(self.generic @ self._pull)
        self.weights = torch.zeros(len(points), dtype=torch.float64)
        self.weights.index_add_(0, self.first, self._pull).index_add_(
            0, self.second, -self._pull * self._paired
        )

    def observe(self, by_image: Tensor) -> Tensor:
        """Turns rows by image into rows by pick: the image's own, or the difference within a pair."""
        paired = self._paired.to(by_image.dtype).view(-1, *[1] * (by_image.ndim - 1))
        return by_image[self.first] - by_image[self.second] * paired

    def opinion(self, points: Tensor, generic: Tensor) -> Tensor:
        alike = similarity(points, self._points).double()
        return self.slope * generic + alike @ self.weights + SLOPE * affinity(alike, self.leaning)

    def explained(self, between: Tensor, generic: Tensor) -> Tensor:
        """Gives a matrix (picks, images) whose square is what the picks take off the images' covariance.

        `between` is the prior covariance of the picks' images with them.
        """
        seen = self.observe(between.double()) + SLOPE_VARIANCE * self.generic[:, None] * generic
        found: Tensor = torch.linalg.solve_triangular(self._factor, seen, upper=False)
        return found

    def foreseen(self, rows: list[int]) -> Tensor:
        """Predicts the picks in these rows from all the others."""
        missed: Tensor = torch.linalg.solve(
            self._inverse[torch.tensor(rows)[:, None], rows], self._pull[rows]
        )
        return self.target[rows] - missed

    def foreseen_leads(self, high: Tensor, low: Tensor) -> Tensor:
        """The difference within `foreseen`, for many twos of picks at once.

        Both are left out together. One at a time, each would pull the other's mean away.
        """
        own, cross = self._inverse.diagonal(), self._inverse[high, low]
        missed = self._pull[high] * (own[low] + cross) - self._pull[low] * (own[high] + cross)
        return self.target[high] - self.target[low] - missed / (own[high] * own[low] - cross**2)

    @cached_property
    def _inverse(self) -> Tensor:
        return torch.cholesky_inverse(self._factor)
