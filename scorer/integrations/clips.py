"""Scores video clips by evenly spaced frames."""

from collections.abc import Iterable, Iterator, Sized
from copy import deepcopy
from dataclasses import replace
from typing import Any

from ..errors import InputError
from ..scorer import Scorer
from ..scoring.verdicts import FRAMES, judge_clip
from ..selection.policy import Selection
from ..selection.ranking import Ranking
from ..selection.verdict import warn_if_failed


def rank_clips(
    clips: Iterable[Any],
    scorer: Scorer | None = None,
    keep: int | None = None,
    *,
    frames: int = FRAMES,
    diversity: float = 0.0,
) -> Ranking:
    """Ranks clips, best first. Each is a sequence of frames, and scores the mean of `frames` of them."""
    scorer = scorer or Scorer.load()
    selection = Selection(keep, diversity, if_too_few="fill")
    if isinstance(clips, Sized) and len(clips):  # before the long work
        scorer.formula.check_count(len(clips))
    listed, verdicts = [], []
    for position, clip in enumerate(clips):
        verdicts.append(judge_clip(scorer.formula, clip, frames, diversity > 0, position))
        warn_if_failed(f"The clip at position {position}", verdicts[-1].problem)
        # An iterator may fill the same buffer with its next clip.
        listed.append(deepcopy(clip) if isinstance(clips, Iterator) else clip)
    if not listed:
        raise InputError("There are no clips to rank. Pass at least one.")
    scorer.formula.check_count(len(listed))
    ranking = Ranking.of(listed, verdicts, selection).split(selection)[0]
    return replace(ranking, stacked=hasattr(clips, "ndim"))
