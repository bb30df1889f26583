"""Puts the sidebar's taste on the scorer of a node with a gallery."""

from dataclasses import dataclass
from typing import Any

from ...scorer import Scorer, Selection
from .. import names
from ..inputs import field
from . import clicks

_TOOLTIP = (
    "Rank with the taste that your clicks teach: the one chosen in the Taste sidebar. "
    "A taste that comes in through scorer is used in its place."
)
USE_TASTE = {"use_taste": field("BOOLEAN", _TOOLTIP, default=True)}


@dataclass(frozen=True)
class Judge:
    """The scorer that a gallery ranks with, and the taste that its clicks teach."""

    scorer: Scorer
    taste: str | None  # that clicks go to; None is whichever is chosen
    ranked_by: str  # words on which taste it scores with, or why none

    @classmethod
    def using(cls, scorer: Scorer, name: str, wired: bool) -> "Judge":
        count = len(scorer.taste or ())
        words = f"with {count} pick{'s' * (count != 1)} from “{name}”" if count else "by the model alone"
        return cls(scorer, name if wired else None, f"Ranked {words}.")


class Personal:
    """A mixin for nodes with the input `use_taste`, which is off in a call that leaves it out."""

    _fitted: tuple[Scorer, str, Scorer] | None = None  # fitting a large taste takes a second

    @classmethod
    def IS_CHANGED(cls, use_taste: Any = False, **_: Any) -> object:
        return "" if use_taste in (False, [False]) else clicks.fingerprint(names.tastes().family())

    def judge(self, scorer: Scorer, use_taste: bool, selection: Selection) -> Judge:
        library = names.tastes()
        if scorer.taste is not None:
            if name := library.name_of(scorer.taste):
                return Judge.using(scorer, name, wired=True)
            return Judge(scorer, None, "Not used here: this node has another taste wired in.")
        if not use_taste:
            return Judge(scorer, None, "Not used here: use_taste is off.")
        name = library.chosen_for(scorer.head.backbone)
        state = clicks.fingerprint([name])
        if self._fitted is None or self._fitted[:2] != (scorer, state):
            taste = library.load(name)
            self._fitted = scorer, state, scorer.with_taste(taste) if taste else scorer
        personal = self._fitted[2]
        if selection.min_percentile and scorer.formula.calibration and not personal.formula.calibration:
            return Judge(scorer, None, "Not used here: with a taste, min_percentile needs Calibrate Scorer.")
        return Judge.using(personal, name, wired=False)
