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
from ..embedding.store import Store
from ..errors import InputError
from ..images.folders import Unreadable, warn_unread
from ..scorer import Scorer
from ..sorting.duplicates import find_copies
from ..sorting.listing import Listing, Note, counted, warn
from ..sorting.survey import Shot, survey
from ..storage.files import PathLike
from .interval import interval
from .partners import Side, pair_up

_NAMED = 12  # unpaired files in one message


@dataclass(frozen=True)
class Pair:
    a: Shot
    b: Shot

    @property
    def topic(self) -> str:
        return self.a.header.origin.topic or self.b.header.origin.topic

    @property
    def lead(self) -> float:
        """The lead of b's score over a's. A failed image loses to any real one."""
        first, second = self.a.verdict, self.b.verdict
        if (first.problem and second.problem) or (self.a.key and self.a.key == self.b.key):
            return 0.0
        if first.problem or second.problem:
            return math.inf if first.problem else -math.inf
        # Or the rounding that differs from batch to batch would decide between equal pictures.
        return round(second.score - first.score, 4)


@dataclass(frozen=True)
class Comparison:
    """The result for two folders. Wins and the win rate are those of `b`, over `a`."""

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
    unpaired: tuple[Path, ...] = field(default=(), repr=False)  # of both folders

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
    """Compares each folder with each one before it, by pairs of images with one prompt and seed.

    Images without that metadata pair by name, and one with no certain partner is left out.
    A `prompt_weight` of None is the model's own.
    """
    return Comparer(folders).run(scorer or Scorer.load(), prompt_weight, progress)


class Comparer:
    """Compares folders. Making one pairs the files, which takes no model; `run` scores them."""

    def __init__(
        self, folders: Sequence[PathLike], unreadable: Unreadable = warn_unread, note: Note = warn
    ) -> None:
        if len(folders) < 2:
            raise InputError("Give at least two folders to compare.")
        for folder in folders:
            if not isinstance(folder, (str, os.PathLike)) or not os.path.isdir(folder):
                raise InputError(f"{folder} is no folder. Give each side's folder as an argument of its own.")
        self._names = [os.fspath(folder) for folder in folders]
        real = [Path(folder).resolve() for folder in folders]
        self.listings = [
            Listing(folder, [other for other in real if own in other.parents], unreadable, note)
            for folder, own in zip(folders, real, strict=True)
        ]
        self._origins = [
            {listing.relative(path): header.origin for path, header in listing.images(quietly=True)}
            for listing in self.listings
        ]
        self._note = note
        sides = [
            Side(listing.paths[0], own) for listing, own in zip(self.listings, self._origins, strict=True)
        ]
        self._pairings = {(a, b): pair_up(sides[a], sides[b]) for a, b in combinations(range(len(real)), 2)}
        for (a, b), pairing in self._pairings.items():
            self._check_some(pairing.pairs, a, b)

    def run(
        self, scorer: Scorer, prompt_weight: float | None = None, progress: Progress | None = None
    ) -> list[Comparison]:
        sides = []
        for listing, lent in zip(self.listings, self._lent_prompts(), strict=True):
            shots = survey(listing, scorer.formula, prompt_weight, progress, lent_prompts=lent)
            sides.append({listing.relative(shot.path): shot for shot in shots})
            listing.note_others()
        comparisons = []
        for (a, b), pairing in self._pairings.items():
            left, right = sides[a], sides[b]
            pairs = [
                Pair(left[one], right[other])
                for one, other in pairing.pairs
                if one in left and other in right
            ]
            self._check_some(pairs, a, b)
            alone = _others(left, [pair.a for pair in pairs]), _others(right, [pair.b for pair in pairs])
            self._name_unpaired(a, b, alone)
            by_topic = _by_topic(pairs, scorer.formula.store)
            comparisons.append(_compared(self._names[a], self._names[b], pairs, by_topic, alone))
        return comparisons

    def _lent_prompts(self) -> list[dict[Path, str]]:
        """Each file's prompt, which may be a partner's, so that partners all have one or none does."""
        circles: dict[tuple[int, Path], set[tuple[int, Path]]] = {}
        for sides, pairing in self._pairings.items():
            for places in pairing.pairs:
                one, other = (circles.get(file, {file}) for file in zip(sides, places, strict=True))
                circles |= dict.fromkeys(circle := one | other, circle)
        lent: list[dict[Path, str]] = [{} for _ in self.listings]
        for (side, place), circle in circles.items():
            origins = [self._origins[each][at] for each, at in [(side, place), *sorted(circle)]]
            prompt = next((origin.description for origin in origins if origin.prompt), "")
            barred = any(origin.edits or (origin.prompt and not origin.description) for origin in origins)
            lent[side][self.listings[side].paths[0] / place] = "" if barred else prompt
        return lent

    def _name_unpaired(self, a: int, b: int, alone: tuple[list[Path], list[Path]]) -> None:
        for own, other, paths, doubtful in zip(
            (a, b), (b, a), alone, self._pairings[a, b].doubtful, strict=True
        ):
            by_reason = defaultdict(list)
            for path in paths:
                is_doubtful = self.listings[own].relative(path) in doubtful
                by_reason["no certain" if is_doubtful else "no"].append(path)
            for reason, some in by_reason.items():
                self._note(
                    f"Left out {counted(len(some), 'image')} with {reason} partner in {self._names[other]}: "
                    f"{_listed(some)}."
                )

    def _check_some(self, pairs: Sized, a: int, b: int) -> None:
        if len(pairs):
            return
        if doubtful := sorted(self._pairings[a, b].doubtful[0]):
            raise InputError(
                f"No image in {self._names[a]} has a certain partner in {self._names[b]}, since several "
                f"could be meant for {_listed(doubtful)}, or the counters in their names end on different "
                "numbers. Give partners one name of your own, or leave one image for each prompt and seed."
            )
        raise InputError(
            f"No readable image in {self._names[a]} has a partner in {self._names[b]}. Generate "
            "both with the same prompts and seeds or, for files without metadata, name them alike."
        )


def _others(side: dict[Path, Shot], paired: list[Shot]) -> list[Path]:
    taken = {shot.path for shot in paired}
    return [shot.path for shot in side.values() if shot.path not in taken]


def _listed(paths: Sequence[Path]) -> str:
    more = f" and {len(paths) - _NAMED:,} more" if len(paths) > _NAMED else ""
    return ", ".join(map(str, paths[:_NAMED])) + more


def _by_topic(pairs: list[Pair], store: Store | None) -> list[list[Pair]]:
    """Groups pairs by topic. One with no topic stands alone, or with those that repeat its pictures."""
    groups: dict[str | int, list[Pair]] = defaultdict(list)
    unknown: list[Pair] = []
    for pair in pairs:
        (groups[pair.topic] if pair.topic else unknown).append(pair)
    pictures: dict[Path, Path] = {}  # for each file, the first with its picture
    for shots in ([pair.a for pair in unknown], [pair.b for pair in unknown]):
        sound = [shot for shot in shots if not shot.verdict.problem]  # failures look alike
        pictures |= {shot.path: files[0].path for files in find_copies(sound, store) for shot in files}
    first: dict[Path, int] = {}
    for place, pair in enumerate(unknown):
        own = [pictures.get(shot.path, shot.path) for shot in (pair.a, pair.b)]
        group = min((first.get(picture, place) for picture in own), default=place)
        first |= dict.fromkeys(own, group)
        groups[group].append(pair)
    return list(groups.values())


def _compared(
    a: str, b: str, pairs: list[Pair], by_topic: list[list[Pair]], alone: tuple[list[Path], list[Path]]
) -> Comparison:
    rates = [fmean(0.5 if pair.lead == 0 else pair.lead > 0 for pair in group) for group in by_topic]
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
        unpaired_a=len(alone[0]),
        unpaired_b=len(alone[1]),
        terms_a=terms_a,
        terms_b=terms_b,
        pairs=tuple(pairs),
        unpaired=(*alone[0], *alone[1]),
    )


def _means(shots: list[Shot]) -> tuple[float | None, dict[str, float]]:
    verdicts = [shot.verdict for shot in shots if not shot.verdict.problem]
    names = dict.fromkeys(name for verdict in verdicts for name in verdict.terms)
    terms = {name: fmean(verdict.terms.get(name, 0.0) for verdict in verdicts) for name in names}
    return fmean(verdict.score for verdict in verdicts) if verdicts else None, terms
