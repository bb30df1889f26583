"""Scores video clips by evenly spaced frames."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from ..embedding.cache import Embedding, State
from ..errors import InputError
from ..scorer import Scorer, warn_failed
from ..selection.policy import Verdict, check_count
from ..selection.ranking import Ranking

FRAMES = 8


def judge_clip(scorer: Scorer, clip: Any, frames: int, likeness: bool) -> Verdict:
    check_count("frames", frames)
    if not len(clip):
        raise InputError("A clip has no frames. Check the step that made it.")
    count = min(frames, len(clip))
    places = np.linspace(0, len(clip) - 1, count).round().astype(int) if count > 1 else [len(clip) // 2]
    found = [job.result() for job in scorer.embed(clip[place] for place in places)]
    states = [each.state for each in found]
    state = State.OK
    if State.NOT_FINITE in states:
        state = State.NOT_FINITE
    elif 2 * states.count(State.BLACK) > len(states):  # fewer are only a fade
        state = State.BLACK
    views = np.concatenate([each.views for each in found])
    return scorer.verdicts([Embedding(b"", views, state)], likeness)[0]


def rank_clips(
    clips: Iterable[Any],
    scorer: Scorer | None = None,
    keep: int | None = None,
    *,
    frames: int = FRAMES,
    diversity: float = 0.0,
) -> Ranking:
    """Clips, best first. Each is a sequence of frames, and scores the mean of `frames` of them."""
    scorer = scorer or Scorer.load()
    selection = scorer.selection(keep, diversity)
    listed = list(clips)
    if not listed:
        raise InputError("There are no clips to rank. Pass at least one.")
    verdicts = [judge_clip(scorer, clip, frames, diversity > 0) for clip in listed]
    for position, verdict in enumerate(verdicts):
        if verdict.problem:
            warn_failed(f"The clip at position {position}", verdict)
    ranking = Ranking.of(listed, verdicts, selection).split(selection)[0]
    return replace(ranking, stacked=hasattr(clips, "ndim"))
