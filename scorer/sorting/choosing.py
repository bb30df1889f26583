"""Decides what becomes of each scored file, and why."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path

from ..embedding.store import Store
from ..errors import InputError
from ..selection.policy import Selection, check_count
from ..selection.ranking import Ranking
from .groups import GROUPINGS, grouped
from .pictures import Rescore, pictures_of
from .survey import Shot


class Reason(str, Enum):
    """Why a file was kept or not. Each of the latter is also the name of a folder of rejects."""

    PICKED = "picked"
    OUTRANKED = "outranked"
    BELOW_MINIMUM = "below-minimum"
    COPY = "copy"
    TOO_SMALL = "too-small"
    FAILED = "failed"
    UNREADABLE = "unreadable"


@dataclass(frozen=True)
class Rules:
    keep: int | None = None
    share: float | None = None
    per: str | None = None
    min_score: float | None = None
    min_percentile: float | None = None
    min_size: int | None = None  # pixels along the shorter side
    diversity: float = 0.0

    def __post_init__(self) -> None:
        limits = (self.keep, self.share, self.min_score, self.min_percentile, self.min_size)
        if all(limit is None for limit in limits):
            raise InputError(
                "Say what to copy, with --keep, --share, --min-score, --min-percentile or --min-size."
            )
        if self.keep is not None and self.share is not None:
            raise InputError("Give keep or share, not both.")
        if self.share is not None and not 0 < self.share <= 1:
            raise InputError(f"--share runs from 0 to 1, not {self.share:g}. For a percentage, write 10%.")
        if self.per is not None and self.keep is None and self.share is None:
            raise InputError("--per applies --keep or --share within each group. Give one, or leave it out.")
        if self.min_size is not None:
            check_count("min_size", self.min_size)
        if self.per is not None and self.per not in GROUPINGS:
            raise InputError(f"per is {' or '.join(GROUPINGS)}, not {self.per!r}.")
        self.selection(1)

    def selection(self, total: int) -> Selection:
        """The selection for a group with this many sound pictures."""
        keep = self.keep if self.share is None else max(1, math.ceil(round(self.share * total, 6)))
        return Selection(keep, self.diversity, self.min_score, self.min_percentile, if_too_few="skip")


@dataclass(frozen=True, slots=True)
class Outcome:
    source: Path
    reason: Reason
    shot: Shot | None = None  # unless it is unreadable
    detail: str = ""
    rank: int = 0  # within its group, from 1, if it competed
    chance: float = 0.0
    copies: tuple[Path, ...] = ()  # the other files of this picture
    destination: Path | None = None

    @property
    def score(self) -> float | None:
        return self.shot.verdict.score if self.shot else None


def choose(
    shots: Sequence[Shot], rules: Rules, store: Store | None = None, rescore: Rescore = lambda _: ()
) -> list[Outcome]:
    """Gives each file's outcome: those that competed, group by group and best first; then the rest."""
    aside, sound, failed = [], [], []
    for shot in shots:
        width, height = shot.header.size
        if shot.verdict.problem:
            failed.append(shot)
        elif min(width, height) < (rules.min_size or 0):
            aside.append(Outcome(shot.path, Reason.TOO_SMALL, shot, f"{width}x{height}"))
        else:
            sound.append(shot)
    pictures = pictures_of(sound, rules.per, store, rescore)
    copies = {each.shot.path: tuple(copy.path for copy in each.copies) for each in pictures}
    for each in pictures:
        aside += [Outcome(copy.path, Reason.COPY, copy, f"of {each.shot.path}") for copy in each.copies]
    groups = grouped([each.shot for each in pictures] + failed, rules.per)
    ranked = [outcome for group in groups for outcome in _ranked(group, rules)]
    return [replace(outcome, copies=copies.get(outcome.source, ())) for outcome in ranked] + aside


def _ranked(group: list[Shot], rules: Rules) -> list[Outcome]:
    selection = rules.selection(sum(not shot.verdict.problem for shot in group))
    ranking = Ranking.of(group, [shot.verdict for shot in group], selection)
    kept = len(ranking.split(selection)[0])
    outcomes = []
    for rank, entry in enumerate(ranking.entries, start=1):
        if rank <= kept:
            reason = Reason.PICKED
        elif entry.verdict.problem:
            reason = Reason.FAILED
        else:
            reason = Reason.OUTRANKED if entry.passed else Reason.BELOW_MINIMUM
        detail = entry.verdict.problem or f"rank {rank} of {len(group)}"
        outcomes.append(Outcome(entry.image.path, reason, entry.image, detail, rank, entry.chance))
    return outcomes
