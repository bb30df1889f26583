"""The one policy for order, `keep` and the minimums."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from ..errors import InputError
from .verdict import Verdict

# When fewer than `keep` images pass, the result has: those that do, even if none; the same, but
# at least the best; or the best `keep` all the same.
IF_TOO_FEW = ("skip", "best", "fill")
_DIVERSITY_STEPS = 100_000_000  # images times keepers: about a minute


@dataclass(frozen=True)
class Selection:
    keep: int | None = None
    diversity: float = 0.0
    min_score: float | None = None
    min_percentile: float | None = None
    if_too_few: str = "skip"

    def __post_init__(self) -> None:
        if self.if_too_few not in IF_TOO_FEW:
            raise InputError(f"if_too_few is one of {', '.join(IF_TOO_FEW)}, not {self.if_too_few!r}.")
        if self.keep is not None:
            check_count("keep", self.keep)
        if not 0 <= self.diversity <= 1:
            raise InputError(f"diversity runs from 0 to 1, not {self.diversity}.")
        if self.min_percentile is not None and not 0 <= self.min_percentile <= 100:
            raise InputError(f"min_percentile runs from 0 to 100, not {self.min_percentile}.")
        if self.min_score is not None and math.isnan(self.min_score):
            raise InputError("min_score is NaN. Give a number, or leave it out.")

    @classmethod
    def for_ranking(
        cls,
        keep: int | None,
        diversity: float,
        min_score: float | None,
        min_percentile: float | None,
        if_too_few: str | None,
    ) -> "Selection":
        """A ranking's selection: by default a minimum filters, and without one it only sorts."""
        usual = "fill" if min_score is None and min_percentile is None else "skip"
        return cls(keep, diversity, min_score, min_percentile, if_too_few or usual)

    @property
    def has_minimum(self) -> bool:
        return self.min_score is not None or self.min_percentile is not None

    def passes(self, verdict: Verdict) -> bool:
        return (
            not verdict.problem
            and (self.min_score is None or verdict.score >= self.min_score)
            and (self.min_percentile is None or (verdict.percentile or 0.0) >= self.min_percentile)
        )

    def wanted(self, total: int) -> int:
        return min(self.keep or total, total)

    def kept(self, passing: int, total: int) -> int:
        """How many images to keep, from the top of `order`."""
        least = {"skip": 0, "best": 1, "fill": total}[self.if_too_few]
        return min(max(passing, least), self.wanted(total))

    def reached(self, passing: int, total: int) -> bool:
        """Whether enough met the minimum: `keep`, or all if there are fewer, or one if it isn't set."""
        return not self.has_minimum or passing >= min(self.keep or 1, total)

    def check_size(self, total: int) -> None:
        """Refuses more images than diversity can choose among. Call it before they are scored."""
        if self.diversity and self.wanted(total) * total > _DIVERSITY_STEPS:
            raise InputError(
                f"Diversity can choose at most {_DIVERSITY_STEPS // total} of {total} "
                "images. Lower keep, or set diversity to 0."
            )

    def order(self, verdicts: Sequence[Verdict]) -> list[int]:
        """Every image's position, best first: those that pass, the other real ones, then failed ones."""
        real = [index for index, verdict in enumerate(verdicts) if not verdict.problem]
        real.sort(key=lambda index: -verdicts[index].score)
        passing = [index for index in real if self.passes(verdicts[index])]
        short = [index for index in real if not self.passes(verdicts[index])]
        failed = [index for index, verdict in enumerate(verdicts) if verdict.problem]
        return self._vary(passing, verdicts) + self._vary(short, verdicts) + failed

    def _vary(self, ranked: list[int], verdicts: Sequence[Verdict]) -> list[int]:
        """Reorders for variety: each keeper's score is weighed against its distance from those before."""
        wanted = self.wanted(len(ranked))
        if not self.diversity or wanted < 2:
            return ranked
        self.check_size(len(ranked))
        vectors = np.array([verdicts[index].subject for index in ranked])
        scores = np.array([verdicts[index].score for index in ranked])
        # Both terms are scaled to this batch, so that the setting means the same for any head.
        merit = (1 - self.diversity) * (scores - scores[-1]) / (scores[0] - scores[-1] or 1)
        nearest = 1 - vectors @ vectors[0]
        reach = max(nearest.max(), 1e-3)
        chosen = [0]
        while len(chosen) < wanted:
            merit[chosen[-1]] = -np.inf
            nearest = np.minimum(nearest, 1 - vectors @ vectors[chosen[-1]])
            chosen.append(int(np.argmax(merit + self.diversity * nearest.round(5) / reach)))
        rest = sorted(set(range(len(ranked))) - set(chosen))
        return [ranked[place] for place in chosen + rest]


def check_count(name: str, value: object) -> None:
    if not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be a whole number, 1 or more, not {value!r}.")
