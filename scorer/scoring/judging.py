"""From images to verdicts and rankings, under a formula."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ..embedding.cache import Embedding
from ..embedding.stages import Embedded, Progress, embed_windows
from ..errors import InputError
from ..images.failures import State
from ..images.folders import Problem
from ..images.inputs import Images, is_batch, items_of
from ..images.keeping import Kept
from ..selection.policy import Selection, check_count
from ..selection.ranking import Ranking
from ..selection.verdict import Verdict, warn_if_failed
from .formula import Formula

FRAMES = 8  # of a clip: enough to see a scene change, at the cost of two chunks on a CPU


def checked(selection: Selection, formula: Formula) -> Selection:
    """Refuses a minimum that this formula can't tell, before any work."""
    if selection.min_percentile is not None:
        formula.calibrated()
    return selection


def judged(
    formula: Formula,
    images: Images,
    progress: Progress | None = None,
    subjects: bool = False,
    unreadable: Problem | None = None,
) -> Iterator[tuple[Embedded, Verdict]]:
    """Each image as soon as it is known, in constant memory, with a warning if it is a failed one.

    An image that can't be read goes to `unreadable` or, without that, is an error.
    """
    empty = True
    for window in embed_windows(images, formula.readers, progress):
        verdicts = iter(
            verdicts_of(formula, [each.embeddings for each in window if not each.error], subjects)
        )
        empty = False
        for each in window:
            if each.error and unreadable:
                unreadable(each.item.original, each.error)
                continue
            each.checked()
            verdict = next(verdicts)
            warn_if_failed(each.name, verdict.problem)
            yield each, verdict
    if empty and not unreadable:
        raise InputError("There are no images to score. Pass at least one; check the step before this.")


def ordered(
    formula: Formula, images: Images, selection: Selection, progress: Progress | None = None
) -> Ranking:
    """Every image in a selection's order, those that it leaves out too."""
    checked(selection, formula)
    kept = [Kept.of(item) for item in items_of(images)]
    selection.check_size(len(kept))
    found = judged(formula, [each.item for each in kept], progress, selection.diversity > 0)
    verdicts = [verdict for _, verdict in found]
    return replace(Ranking.of([each.image() for each in kept], verdicts, selection), stacked=is_batch(images))


def judge_batch(formula: Formula, images: Images, subjects: bool) -> list[Verdict]:
    """Without warnings, for a caller that has better names for the images."""
    return verdicts_of(formula, _embeddings(formula, images), subjects)


def judge_clip(formula: Formula, clip: Any, frames: int, subjects: bool) -> Verdict:
    """The mean over evenly spaced frames."""
    check_count("frames", frames)
    if not len(clip):
        raise InputError("A clip has no frames. Check the step that made it.")
    count = min(frames, len(clip))
    places = np.linspace(0, len(clip) - 1, count).round().astype(int) if count > 1 else [len(clip) // 2]
    found = _embeddings(formula, (clip[place] for place in places))
    failures = [embeddings[0].state for embeddings in found if embeddings[0].state]
    state = State.OK
    if State.NOT_FINITE in failures:
        state = State.NOT_FINITE
    elif 2 * len(failures) > len(found):  # fewer are only a fade
        state = max(failures, key=failures.count)
    joined = [
        Embedding(b"", np.concatenate([each.views for each in by_frame]), state)
        for by_frame in zip(*found, strict=True)
    ]
    return verdicts_of(formula, [joined], subjects)[0]


def verdicts_of(formula: Formula, images: Sequence[Sequence[Embedding]], subjects: bool) -> list[Verdict]:
    """From each image's embeddings, by reader. `subjects` adds what diversity needs."""
    if not images:
        return []
    calibration, main = formula.calibration, formula.main
    verdicts = []
    for (embedding, *_), total in zip(images, formula.scores(images), strict=True):
        score = math.nan if embedding.state == State.NOT_FINITE else float(np.float32(total))
        percentile = subject = None
        if calibration is not None:
            percentile = 0.0 if embedding.state else float(calibration.percentiles(score))
        if subjects:
            vector = main.backbone.spec.layout.subjects(torch.from_numpy(embedding.views)).numpy().sum(axis=0)
            subject = vector / max(np.linalg.norm(vector), np.float32(1e-12))
        problem = embedding.state.problem or ("" if math.isfinite(score) else "a non-finite score")
        verdicts.append(Verdict(score, percentile, problem, subject, main.head.module.sharpness))
    return verdicts


def _embeddings(formula: Formula, images: Images) -> list[tuple[Embedding, ...]]:
    return [each.checked() for window in embed_windows(images, formula.readers) for each in window]
