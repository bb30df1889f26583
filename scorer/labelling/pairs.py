"""Chooses the pair of images whose comparison would teach the most."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from ..backbones.layout import Layout
from ..taste.kernel import Kernel, similarity
from ..taste.labels import BOTH, OUTCOMES
from ..taste.picks import Kind, Pick, Picks
from ..taste.posterior import NOISE, QUIRK, SLOPE, SLOPE_VARIANCE, Posterior, score_scale

Choice = tuple[int, int, str]  # left image, right image, label
_CANDIDATES = 500  # images weighed for each pair; the cost is cubic in them
_CLOSENESS = 10.0  # how strongly close calls are preferred; tuned on raters whom the benchmark doesn't report


def picks_of(choices: Iterable[Choice]) -> list[Pick]:
    picks: list[Pick] = []
    for left, right, label in choices:
        outcome = OUTCOMES[label]
        if label in BOTH:
            picks += [(Kind.LIKE, image, image, BOTH[label]) for image in (left, right)]
        elif outcome is not None:
            picks.append((Kind.PAIR, left, right, 2 * outcome - 1))
    return picks


class Chooser:
    """Picks the pair that would most reduce what is unknown of the person's view of all the images."""

    def __init__(self, layout: Layout, features: Tensor, generic: Tensor) -> None:
        self._layout, self._features = layout, features
        self._points = Kernel(layout).fit(features).points(features)
        centre, spread = score_scale(generic, None)
        self._generic = (generic.double() - centre) / spread

    def next_pair(
        self, choices: Sequence[Choice], offered: Sequence[int] | None = None
    ) -> tuple[int, int] | None:
        """Chooses a new pair of the `offered` images, by default all. None once every pair was shown."""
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
        prior = similarity(points, points).double() + SLOPE_VARIANCE * generic[:, None] * generic
        quirks = QUIRK * torch.eye(len(pool), dtype=torch.float64)
        picks = Picks(self._layout, self._features, {pick[:3]: pick[3] for pick in picks_of(choices)})
        if not picks:
            return SLOPE * generic, prior, quirks
        seen = picks.images()
        posterior = Posterior(picks.compact(), self._points[seen], self._generic[seen])
        between = similarity(self._points[seen], points)
        smooth = posterior.explained(between, generic)
        whole = posterior.explained(between + QUIRK * (torch.tensor(seen)[:, None] == pool), generic)
        covariance = prior - smooth.T @ whole
        return posterior.opinion(points, generic), covariance, quirks + (smooth - whole).T @ whole


def _of_differences(matrix: Tensor) -> Tensor:
    """From a covariance, the variance of the difference within every pair."""
    return matrix.diagonal()[:, None] + matrix.diagonal() - matrix - matrix.T
