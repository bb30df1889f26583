"""Turns images into verdicts and rankings, under a formula."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import filterfalse
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..embedding.cache import Embedding
from ..embedding.stages import Embedded, Progress, embed_windows
from ..errors import InputError
from ..heads.calibration import REFERENCES, Calibration
from ..images.failures import State
from ..images.folders import Unreadable
from ..images.inputs import Images, decoded, items_of, known_count
from ..selection.policy import Selection, check_count
from ..selection.verdict import Verdict, warn_if_failed
from .formula import Formula
from .term import Numbers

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
    unreadable: Unreadable | None = None,
) -> Iterator[tuple[Embedded, Verdict]]:
    """Each image with its verdict as soon as that is known, in constant memory.

    A failed image gives a warning. One that can't be read is an error, unless `unreadable` takes it.
    """
    formula.check_count(known_count(images) if isinstance(formula.prompts, tuple) else 0, at_least=True)
    count = 0
    for window in _windows(formula, images, progress):
        readable = [each for each in window if not each.error]
        verdicts = iter(_verdicts(formula, readable, subjects))
        count += len(window)
        for each in window:
            if each.error and unreadable:
                unreadable(each.item.original, each.error)
                continue
            each.checked()
            verdict = next(verdicts)
            warn_if_failed(each.name, verdict.problem)
            yield each, verdict
    if not count and not unreadable:
        raise InputError("There are no images to score. Pass at least one; check the step before this.")
    formula.check_count(count)


def judge_batch(formula: Formula, images: Images, subjects: bool) -> list[Verdict]:
    """Judges images without warning of failed ones, for a caller that has better names for them."""
    verdicts = []
    for window in _windows(formula, images):
        verdicts += _verdicts(formula, [each for each in window if each.checked()], subjects)
    return verdicts


def judge_clip(formula: Formula, clip: Any, frames: int, subjects: bool, position: int = 0) -> Verdict:
    """The verdict on the mean of evenly spaced frames. The clip's `position` chooses its prompt."""
    check_count("frames", frames)
    if not len(clip):
        raise InputError("A clip has no frames. Check the step that made it.")
    count = min(frames, len(clip))
    places = np.linspace(0, len(clip) - 1, count).round().astype(int) if count > 1 else [len(clip) // 2]
    windows = _windows(formula, (clip[place] for place in places))
    found = [replace(each, position=position) for window in windows for each in window if each.checked()]
    failures = [each.embedding.state for each in found if each.embedding.state]
    state = State.OK
    if State.NOT_FINITE in failures:
        state = State.NOT_FINITE
    elif 2 * len(failures) > len(found):  # fewer are only a fade
        state = max(failures, key=failures.count)
    joined = Embedding(b"", np.concatenate([each.embedding.views for each in found]), state)
    return _concluded(formula, [joined], formula.parts(found).mean(axis=0)[None], subjects)[0]


def calibration_on(
    formula: Formula, images: Images, progress: Progress | None, unreadable: Unreadable | None
) -> Calibration:
    scores: list[float] = []
    sample: dict[int, Any] = {}  # a fair one, in constant memory
    random = np.random.default_rng(0)
    for each, verdict in judged(formula, images, progress, unreadable=unreadable):
        if not verdict.problem:
            place = len(scores) if len(scores) < REFERENCES else int(random.integers(len(scores) + 1))
            scores.append(verdict.score)
            if place < REFERENCES:
                sample[place] = each.embedding.views.mean(axis=0)
    return Calibration.of(scores, torch.from_numpy(np.array(list(sample.values()))))


def _windows(formula: Formula, images: Images, progress: Progress | None = None) -> Iterator[list[Embedded]]:
    # A reward needs the pixels even of an image that is in the cache, and after its iterator has moved on.
    needs_pixels = any(term.reads_pixels for term in formula.terms)
    items = map(decoded, items_of(images)) if needs_pixels else items_of(images)
    return embed_windows(items, formula.readers, progress)


def _verdicts(formula: Formula, images: Sequence[Embedded], subjects: bool) -> list[Verdict]:
    if not images:
        return []
    return _concluded(formula, [each.embedding for each in images], formula.parts(images), subjects)


def _concluded(
    formula: Formula, embeddings: Sequence[Embedding], parts: Numbers, subjects: bool
) -> list[Verdict]:
    """The verdict for each row of parts. With `subjects`, it has what diversity needs."""
    verdicts, calibration_of = [], cache(formula.calibration_of)
    for embedding, row in zip(embeddings, parts.tolist(), strict=True):
        said = {name: part for name, part in zip(formula.names, row, strict=True) if not math.isnan(part)}
        silent = [term for term in formula.terms if not said.keys() >= set(term.names)]
        problem, score = embedding.state.problem, float(np.float32(sum(filterfalse(math.isnan, row))))
        if any(term.needs_prompts for term in silent):
            problem, score = problem or "no prompt to judge it by", math.nan
        elif embedding.state == State.NOT_FINITE or any(not term.reads_prompts for term in silent):
            score = math.nan
        problem = problem or ("" if math.isfinite(score) else "a non-finite score")
        percentile, calibration = None, formula.calibration
        if calibration and silent:  # its percentile must not depend on whether those beside it have prompts
            calibration = calibration_of(frozenset(said)) or calibration
        if calibration:
            percentile = 0.0 if problem else float(calibration.percentiles(score))
        subject = _subject(formula, embedding) if subjects else None
        verdicts.append(
            Verdict(score, percentile, problem, subject, formula.main.sharpness, said if len(row) > 1 else {})
        )
    return verdicts


def _subject(formula: Formula, embedding: Embedding) -> NDArray[np.float32]:
    vector = formula.main.backbone.spec.layout.subjects(torch.from_numpy(embedding.views)).numpy().sum(axis=0)
    return vector / max(np.linalg.norm(vector), np.float32(1e-12))
