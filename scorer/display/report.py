"""Puts a ranked image into words, for reports, captions and file names."""

import math
from collections.abc import Iterable

from ..selection.policy import Selection
from ..selection.ranking import Entry, Ranking


def rounded_down(value: float, digits: int) -> float:
    """A score or percentile as it is shown, so that an image always meets a minimum of what it shows."""
    if not math.isfinite(value):
        return value
    nearest = round(value, digits)
    return nearest if nearest <= value else round(nearest - 10**-digits, digits)


def shown_score(score: float) -> str:
    return f"{rounded_down(score, 3):+.3f}"


def figures(entry: Entry) -> list[str]:
    """The score, then what makes it readable."""
    verdict = entry.verdict
    if verdict.problem:
        return ["failed", verdict.problem]
    words = [shown_score(verdict.score), f"{entry.chance:.0%} chance"]
    return words if verdict.percentile is None else [*words, f"percentile {math.floor(verdict.percentile)}"]


def terms(entry: Entry) -> list[str]:
    """The parts of an image's score in words, if it has several."""
    return (
        []
        if entry.verdict.problem
        else [f"{name} {value:+.2f}" for name, value in entry.verdict.terms.items()]
    )


def origin(entry: Entry) -> str:
    return f"image {entry.index}" if entry.seed is None else f"seed {entry.seed}"


def report(entries: Iterable[Entry]) -> str:
    return "\n".join(f"{origin(entry)}: {', '.join(figures(entry) + terms(entry))}" for entry in entries)


def file_name(entry: Entry, seed: int | None = None) -> str:
    """A name of fixed words and numbers, so that it can't name another folder.

    `seed` is that of the batch, for an image that has none of its own.
    """
    score = "failed" if entry.verdict.problem else f"score{entry.verdict.score:.3f}"
    if entry.seed is not None:
        return f"{score}_seed{entry.seed}"
    return f"{score}{'' if seed is None else f'_seed{int(seed)}'}_image{entry.index}"


def summary(kept: Ranking, everything: Ranking, selection: Selection) -> str:
    """How many were kept and, if that is not what was asked for, why."""
    total, passed = len(everything), sum(entry.passed for entry in everything.entries)
    text = f"Kept {len(kept)} of {total}"
    if passed >= selection.wanted(total):
        return f"{text}."
    minimums = [f"{selection.min_score:.2f}"] if selection.min_score is not None else []
    if selection.min_percentile is not None:
        minimums.append(f"percentile {selection.min_percentile:g}")
    if minimums:
        reason = f"{f'only {passed}' if passed else 'none'} reached {' and '.join(minimums)}"
    else:
        reason = f"{total - passed} failed"
    return f"{text}{', although' if len(kept) > passed else ':'} {reason}."
