"""Tests a taste on its own picks, each time without every pick that touches the images in question."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from random import Random

import torch
from torch import Tensor

from .picks import Kind, Picks
from .posterior import Posterior
from .report import Report

# The sum of the cubes of the numbers of picks left out: about a second. Only thousands of pairs
# among a few images reach it, and then a random part of them is tested.
_WORK = 2e10
_COMPARISONS = 200_000  # between likes or ratings; more would not move a rounded figure


@dataclass(frozen=True)
class Tested:
    """Comparisons of one kind. A lead is above 0 where the person's choice was foreseen."""

    personal: Tensor
    generic: Tensor
    weights: Tensor  # adding up to the number of separate choices


def report_on(picks: Picks, posterior: Posterior) -> Report:
    parts = [
        tested_pairs(picks, posterior),
        *(_ordered(posterior, kind) for kind in (Kind.LIKE, Kind.RATING)),
    ]
    weights = torch.cat([part.weights for part in parts])
    if not len(weights):
        return Report(len(picks))

    def right(leads: list[Tensor]) -> float:
        hits = (torch.cat(leads).round(decimals=9).sign() + 1) / 2
        return float((hits * weights).sum() / weights.sum())

    personal, generic = right([part.personal for part in parts]), right([part.generic for part in parts])
    return Report(len(picks), len(weights), personal, generic, round(float(weights.sum())))


def tested_pairs(picks: Picks, posterior: Posterior) -> Tested:
    touching = defaultdict(set)
    for row, images in enumerate(zip(posterior.first.tolist(), posterior.second.tolist(), strict=True)):
        for image in images:
            touching[image].add(row)
    leads = torch.zeros_like(posterior.target)
    by_choice: dict[Hashable, list[int]] = defaultdict(list)
    losers, work = set(), 0
    questions = list(_questions(picks, posterior))
    Random(0).shuffle(questions)
    for choice, loser, asked, shown in questions:
        hidden = sorted(set().union(*(touching[image] for image in shown)))
        leads[asked] = posterior.foreseen(hidden)[[hidden.index(row) for row in asked]]
        by_choice[choice] += asked
        losers.add(loser)
        work += len(hidden) ** 3
        if work > _WORK:
            break
    rows = [row for group in by_choice.values() for row in group]
    weights = torch.tensor([1 / len(group) for group in by_choice.values() for _ in group])
    # Many winners over one loser are no more separate than one winner over many.
    weights *= min(1, len(losers) / max(len(by_choice), 1))
    side = posterior.target[rows].sign()
    return Tested(leads[rows] * side, posterior.generic[rows] * side, weights)


def _questions(
    picks: Picks, posterior: Posterior
) -> Iterator[tuple[Hashable, Hashable, list[int], set[int]]]:
    """Yields each batch, and each other pair, as names for winner and loser, its rows and its images."""
    pairs = {
        (first, second): row
        for row, (kind, first, second) in enumerate(
            zip(posterior.kind.tolist(), posterior.first.tolist(), posterior.second.tolist(), strict=True)
        )
        if kind == Kind.PAIR
    }
    asked: dict[str, list[int]] = defaultdict(list)
    shown = defaultdict(set)
    for image, click in picks.clicks.items():
        shown[click.batch].update([image, *click.rivals])
        keys = [(min(image, rival), max(image, rival)) for rival in click.rivals]
        asked[click.batch] += [pairs.pop(key) for key in keys if key in pairs]
    for batch, rows in asked.items():
        if rows:
            yield batch, batch, rows, shown[batch]
    for (first, second), row in pairs.items():
        winner, loser = (first, second) if posterior.target[row] > 0 else (second, first)
        yield winner, loser, [row], {first, second}


def _ordered(posterior: Posterior, kind: Kind) -> Tested:
    """Tests every two likes, or ratings, that differ."""
    rows = (posterior.kind == kind).nonzero()[:, 0]
    above = (posterior.target[rows, None] > posterior.target[rows]).nonzero()
    high, low = rows[above[:: len(above) // _COMPARISONS + 1]].T
    choices = min(len(high.unique()), len(low.unique()), len(rows) // 2)
    return Tested(
        posterior.foreseen_leads(high, low),
        posterior.generic[high] - posterior.generic[low],
        torch.full((len(high),), choices / max(len(high), 1)),
    )
