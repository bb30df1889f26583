"""Chooses the pair of images whose comparison would teach the most."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from ..backbones.layout import PARTS
from ..taste.kernel import Kernel, likeness
from ..taste.picks import Kind, Pick, Picks
from ..taste.posterior import NOISE, QUIRK, SLOPE, SLOPE_VARIANCE, Posterior, score_scale

Choice = tuple[int, int, str]  # left image, right image, label
LABELS = ("left", "right", "both_good", "both_bad", "skip")
_CANDIDATES = 500
_CLOSENESS = 10.0  # how strongly close calls are preferred


def picks_of(choices: Iterable[Choice]) -> list[Pick]:
    picks: list[Pick] = []
    for left, right, label in choices:
        if label in ("left", "right"):
            picks.append((Kind.PAIR, left, right, 1.0 if label == "left" else -1.0))
        elif label in ("both_good", "both_bad"):
            picks += [
                (Kind.LIKE, image, image, 1.0 if label == "both_good" else -1.0) for image in (left, right)
            ]
    return picks


class Chooser:
    """Picks the pair that would most reduce what is unknown of the person's view of all the images."""

    def __init__(self, features: Tensor, generic: Tensor) -> None:
        self._features = features
        self._points = Kernel(features.shape[1] // PARTS).fit(features).points(features)
        centre, spread = score_scale(generic, None)
        self._generic = (generic.double() - centre) / spread

    def next_pair(
        self, choices: Sequence[Choice], offered: Sequence[int] | None = None
    ) -> tuple[int, int] | None:
        """None once every pair of the `offered` images, by default all, has been shown."""
        generator = torch.Generator().manual_seed(len(choices))
        pool = torch.arange(len(self._points)) if offered is None else torch.tensor(offered)
        pool = pool[torch.randperm(len(pool), generator=generator)[:_CANDIDATES]]
        mean, covariance, quirks = self._belief(choices, pool)

        # How far a comparison moves our view of the rest, for the noise that comes with it.
        centred = covariance - covariance.mean(dim=0)
        unknown = _of_differences(covariance + quirks)
        gain = _of_differences(centred.T @ centred) / (unknown + NOISE[Kind.PAIR])
        # A choice that we can already call says little.
        gain *= torch.exp(-(mean[:, None] - mean).square() * _CLOSENESS / unknown.clamp(min=1e-6))

        place = {image: row for row, image in enumerate(pool.tolist())}
        for age, (left, right, label) in enumerate(reversed(choices)):
            for image in (left, right):
                # People tire of an image that keeps coming back, above all one that they skipped.
                if image in place and (label == "skip" or age < 3):
                    gain[place[image]] *= 0.1
                    gain[:, place[image]] *= 0.1
        gain = gain.nan_to_num(0).clamp(min=0).fill_diagonal_(-1)
        for left, right, _ in choices:
            if left in place and right in place:
                gain[place[left], place[right]] = gain[place[right], place[left]] = -1
        if gain.max() < 0:
            return None
        left, right = divmod(int(gain.argmax()), len(pool))
        return int(pool[left]), int(pool[right])

    def _belief(self, choices: Sequence[Choice], pool: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The mean and covariance of the opinion of the pool, and what its quirks add to that."""
        points, generic = self._points[pool], self._generic[pool]
        prior = likeness(points, points).double() + SLOPE_VARIANCE * generic[:, None] * generic
        quirks = QUIRK * torch.eye(len(pool), dtype=torch.float64)
        picks = Picks(self._features, {pick[:3]: pick[3] for pick in picks_of(choices)})
        if not picks:
            return SLOPE * generic, prior, quirks
        seen = picks.images()
        posterior = Posterior(picks.compact(), self._points[seen], self._generic[seen])
        between = likeness(self._points[seen], points)
        smooth = posterior.explained(between, generic)
        whole = posterior.explained(between + QUIRK * (torch.tensor(seen)[:, None] == pool), generic)
        covariance = prior - smooth.T @ whole
        return posterior.opinion(points, generic), covariance, quirks + (smooth - whole).T @ whole


def _of_differences(matrix: Tensor) -> Tensor:
    """From a covariance, the variance of the difference within every pair."""
    return matrix.diagonal()[:, None] + matrix.diagonal() - matrix - matrix.T
