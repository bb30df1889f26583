"""Says whether one folder of generations is better than another."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence, Sized
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from statistics import fmean

from ..embedding.stages import Progress
from ..errors import InputError
from ..images.folders import Problem, warn_unread
from ..scorer import Scorer
from ..storage.files import PathLike
from .interval import interval
from .listing import Listing, Note, warn
from .pairing import pair_up
from .survey import Shot, survey


@dataclass(frozen=True)
class Pair:
    a: Shot
    b: Shot

    @property
    def subject(self) -> str:
        return self.a.header.origin.subject or self.b.header.origin.subject

    @property
    def lead(self) -> float:
        """Of b over a. A failed image loses to any real one."""
        first, second = self.a.verdict, self.b.verdict
        if first.problem and second.problem:
            return 0.0
        if first.problem or second.problem:
            return math.inf if first.problem else -math.inf
        # Or the rounding that differs from batch to batch would decide between equal pictures.
        return round(second.score - first.score, 4)


@dataclass(frozen=True)
class Comparison:
    """Of two folders. Wins and the win rate are those of `b`, over `a`."""

    a: str
    b: str
    mean_a: float | None  # of the paired images that didn't fail
    mean_b: float | None
    wins: int
    losses: int
    ties: int
    prompts: int  # a pair whose prompt is unknown counts as one
    win_rate: float  # every prompt has the same weight, and a tie is half a win
    low: float  # the ends of its 95% interval
    high: float
    unpaired_a: int
    unpaired_b: int
    terms_a: dict[str, float]  # the mean of each term, if there are several
    terms_b: dict[str, float]
    pairs: tuple[Pair, ...] = field(repr=False)

    @property
    def winner(self) -> str | None:
        if self.low > 0.5:
            return self.b
        return self.a if self.high < 0.5 else None

    @property
    def verdict(self) -> str:
        return "can't tell" if self.winner is None else f"{self.winner} is better"


def compare(
    *folders: PathLike,
    scorer: Scorer | None = None,
    prompt_weight: float | None = None,
    progress: Progress | None = None,
) -> list[Comparison]:
    """Each folder against each one before it, pair by pair of images with the same prompt and seed.

    Images without that metadata pair by name. A `prompt_weight` of None is the model's own.
    """
    return Comparer(folders).run(scorer or Scorer.load(), prompt_weight, progress)


class Comparer:
    """Making one pairs the files, which takes no model. `run` scores them."""

    def __init__(
        self, folders: Sequence[PathLike], problem: Problem = warn_unread, note: Note = warn
    ) -> None:
        if len(folders) < 2:
            raise InputError("Give at least two folders to compare.")
        for folder in folders:
            if not isinstance(folder, (str, os.PathLike)) or not os.path.isdir(folder):
                raise InputError(f"{folder} is no folder. Give each side's folder as an argument of its own.")
        self._names = [os.fspath(folder) for folder in folders]
        real = [Path(folder).resolve() for folder in folders]
        self.listings = [
            Listing(folder, [other for other in real if own in other.parents], problem, note)
            for folder, own in zip(folders, real, strict=True)
        ]
        self._origins = [
            {listing.relative(path): header.origin for path, header in listing.images(quietly=True)}
            for listing in self.listings
        ]
        self._matches = {
            (a, b): pair_up(self._origins[a], self._origins[b]) for a, b in combinations(range(len(real)), 2)
        }
        for (a, b), matches in self._matches.items():
            self._check_some(matches, a, b)

    def run(
        self, scorer: Scorer, prompt_weight: float | None = None, progress: Progress | None = None
    ) -> list[Comparison]:
        sides = []
        for listing, lent in zip(self.listings, self._lent_prompts(), strict=True):
            shots = survey(listing, scorer.formula, prompt_weight, progress, lent_prompts=lent)
            sides.append({listing.relative(shot.path): shot for shot in shots})
            listing.note_others()
        comparisons = []
        for (a, b), matches in self._matches.items():
            left, right = sides[a], sides[b]
            pairs = [
                Pair(left[one], right[other]) for one, other in matches if one in left and other in right
            ]
            self._check_some(pairs, a, b)
            comparisons.append(_compared(self._names[a], self._names[b], pairs, len(left), len(right)))
        return comparisons

    def _lent_prompts(self) -> list[dict[Path, str]]:
        """To be fair, an image that has lost its metadata is judged against its partner's prompt."""
        lent: list[dict[Path, str]] = [{} for _ in self.listings]
        for sides, matches in self._matches.items():
            for places in matches:
                both = list(zip(sides, places, strict=True))
                prompts = (self._origins[side][place].prompt for side, place in both)
                if prompt := next(filter(None, prompts), None):
                    for side, place in both:
                        lent[side][self.listings[side].paths[0] / place] = prompt
        return lent

    def _check_some(self, pairs: Sized, a: int, b: int) -> None:
        if not len(pairs):
            raise InputError(
                f"No readable image in {self._names[a]} has a partner in {self._names[b]}. Generate "
                "both with the same prompts and seeds or, for files without metadata, name them alike."
            )


def _compared(a: str, b: str, pairs: list[Pair], total_a: int, total_b: int) -> Comparison:
    by_prompt: dict[str | int, list[float]] = defaultdict(list)
    for place, pair in enumerate(pairs):
        by_prompt[pair.subject or place].append(0.5 if pair.lead == 0 else float(pair.lead > 0))
    rates = [fmean(results) for results in by_prompt.values()]
    wins, losses = sum(pair.lead > 0 for pair in pairs), sum(pair.lead < 0 for pair in pairs)
    mean_a, terms_a = _means([pair.a for pair in pairs])
    mean_b, terms_b = _means([pair.b for pair in pairs])
    low, high = interval(rates)
    return Comparison(
        a=a,
        b=b,
        mean_a=mean_a,
        mean_b=mean_b,
        wins=wins,
        losses=losses,
        ties=len(pairs) - wins - losses,
        prompts=len(rates),
        win_rate=fmean(rates),
        low=low,
        high=high,
        unpaired_a=total_a - len(pairs),
        unpaired_b=total_b - len(pairs),
        terms_a=terms_a,
        terms_b=terms_b,
        pairs=tuple(pairs),
    )


def _means(shots: list[Shot]) -> tuple[float | None, dict[str, float]]:
    verdicts = [shot.verdict for shot in shots if not shot.verdict.problem]
    names = dict.fromkeys(name for verdict in verdicts for name in verdict.terms)
    terms = {name: fmean(verdict.terms.get(name, 0.0) for verdict in verdicts) for name in names}
    return fmean(verdict.score for verdict in verdicts) if verdicts else None, terms
