"""Measures a model, or a recipe by cross-validation, against people's ratings and choices."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..audience.head import AudienceHead
from ..audience.traits import Raters
from ..backbones.settings import plain_torch
from ..embedding.stages import Progress
from ..errors import InputError
from ..scorer import Scorer
from ..storage.files import PathLike
from .batches import batches_of, chosen_accuracy, gain, rated_accuracy
from .metrics import Estimate, bootstrap, mean_estimate, plcc, srocc
from .sources.dataset import Dataset, Ratings, Sources, read_dataset
from .sources.pairs import Pairs, sample_pairs
from .sources.raters import read_raters
from .sources.splits import given_folds, split_dataset
from .trainer import Recipe, reader_for

_PROMPT_GAP = 0.05  # of the ratings' range; mean ratings that are closer than this are mostly noise
_FEWEST_EACH = 5  # ratings, for a rater's own correlation to count


@dataclass(frozen=True)
class Evaluation:
    """The measures for one source, with intervals from resampling its images, prompts or raters."""

    source: Path
    images: int
    measures: dict[str, Estimate]


@plain_torch()
def evaluate(
    scorer: Scorer,
    sources: Sources,
    *,
    raters: PathLike | None = None,
    columns: Mapping[str, str] | None = None,
    progress: Progress | None = None,
) -> list[Evaluation]:
    """Measures a scorer on each source. An audience head takes traits from `raters`, or else ids."""
    dataset = read_dataset(sources, columns=columns)
    head = scorer.head.module
    if not isinstance(head, AudienceHead):
        if raters:
            raise InputError("This model knows no audiences, so it has no use for raters. Leave them out.")
        return list(_evaluations(dataset, scorer.score(dataset.paths, progress), {}))
    names = list(head.traits) if raters else [name for name in head.traits if name == "rater"]
    people = [
        read_raters(table.rater, dataset.name, raters, names, columns or {})
        for table in dataset.ratings
        if names
    ]
    features = dataset.features(scorer.formula.readers[0], progress)
    personal = {
        number: head.for_each(features, table.image, head.traits.codes(each), each.of_rows)
        for number, (table, each) in enumerate(zip(dataset.ratings, people, strict=False))
    }
    return list(_evaluations(dataset, scorer.head.scores(features), personal))


@plain_torch()
def cross_validate(
    sources: Sources,
    model: str | None = None,
    recipe: str | None = None,
    *,
    hold_out: tuple[str, str] | None = None,
    device: str | None = None,
    precision: str = "exact",
    framing: str | None = None,
    store: PathLike | bool = True,
    progress: Progress | None = None,
    **settings: Any,
) -> list[Evaluation]:
    """Trains once for each given fold, and measures the pooled predictions for unseen images.

    With `hold_out`, a trait and a value, those raters are left out of training, and are the
    only ones measured. The other arguments are those of `train`.
    """
    dataset = read_dataset(sources, columns=settings.get("columns"))
    plan = Recipe.checked(dataset, recipe, **settings)
    folds = given_folds(dataset)
    taught, tested, people = dataset, dataset, plan.raters
    if hold_out:
        if people is None:
            raise InputError("Holding out a trait's value needs an audience head and its raters.")
        rows = people.having(*hold_out)[people.of_rows]
        taught, taught_people = _only(dataset, people, ~rows)
        tested, people = _only(dataset, people, rows)
        plan = replace(plan, raters=taught_people)
    splits = [split_dataset(taught, plan.seed, among=~fold) for fold in folds]
    reader = reader_for(model, device, precision, framing, store)
    features = dataset.features(reader, progress)
    scores = torch.zeros(len(dataset))
    personal = {0: torch.zeros(len(people.of_rows))} if people else {}
    for fold, split in zip(folds, splits, strict=True):
        fit = plan.fit(reader.backbone.spec.layout, taught, features, split)
        head = fit.head.eval().requires_grad_(False)
        if people and isinstance(head, AudienceHead):
            codes, images = head.traits.codes(people), tested.ratings[0].image
            rows = fold[images]
            personal[0][rows] = head.for_each(features, images[rows], codes, people.of_rows[rows])
            if hold_out:
                head.audience = codes[people.of_rows.unique()].mean(dim=0)
            scores[fold] = head(features[fold])
        else:
            # Pairs say nothing of a head's offset, so each fold's is set by its training images.
            every = head(features)
            scores[fold] = (every - every[~fold].mean())[fold]
    return list(_evaluations(tested, scores, personal))


def _only(dataset: Dataset, people: Raters, rows: Tensor) -> tuple[Dataset, Raters]:
    table = dataset.ratings[0]
    if not rows.any():
        raise InputError("Holding out that value leaves no raters on one side. Choose another.")
    names = [name for name, kept in zip(table.rater, rows.tolist(), strict=True) if kept]
    some = Ratings(table.source, table.image[rows], table.value[rows], names)
    return replace(dataset, ratings=[some]), replace(people, of_rows=people.of_rows[rows])


def _evaluations(dataset: Dataset, scores: Tensor, personal: dict[int, Tensor]) -> Iterator[Evaluation]:
    for number, table in enumerate(dataset.ratings):
        means = table.means(len(dataset))
        rounds = max(1, min(50, 50_000 // len(dataset)))
        pairs = sample_pairs(means, rounds, 0.0, torch.Generator().manual_seed(0))
        each = _per_rater(table, personal.get(number, scores[table.image]))
        gap = _PROMPT_GAP * float(table.value.max() - table.value.min())
        accuracy = partial(rated_accuracy, scores=scores.numpy(), truth=means.numpy(), gap=gap)
        yield _evaluation(
            table.source, scores, means, pairs, _per_prompt(dataset, scores, means, accuracy) | each
        )
    for source, pairs in dataset.choices:
        shares, decided = pairs.win_shares(len(dataset)), pairs[pairs.outcome != 0.5]
        accuracy = partial(chosen_accuracy, decided=decided, hits=decided.hits(decided.leads(scores)).numpy())
        yield _evaluation(source, scores, shares, pairs, _per_prompt(dataset, scores, shares, accuracy))


def _per_prompt(
    dataset: Dataset, scores: Tensor, truth: Tensor, accuracy: Callable[[list[Any]], Estimate]
) -> dict[str, Estimate]:
    batches = batches_of(dataset.prompts, truth.numpy())
    if len(batches) < 2:  # with one prompt, the other measures say it all
        return {}
    ranked = scores.nan_to_num(-math.inf).numpy()
    return {"same-prompt accuracy": accuracy(batches), "best-of-N gain": gain(batches, ranked, truth.numpy())}


def _evaluation(
    source: Path, scores: Tensor, truth: Tensor, pairs: Pairs, more: dict[str, Estimate]
) -> Evaluation:
    """Measures scores against `truth`: each image's mean rating or share of wins, or else NaN."""
    images = truth.isfinite().nonzero()[:, 0].numpy()
    decided = pairs[pairs.outcome != 0.5]
    if not len(decided):
        raise InputError(f"{source} prefers no image to any other, so there is nothing to measure. Add rows.")
    hits = decided.hits(decided.leads(scores)).numpy()
    ours, theirs = scores.numpy()[images], truth.numpy()[images]

    def accuracy(sample: NDArray[Any]) -> float:
        copies = np.bincount(images[sample], minlength=len(truth))
        weight = copies[decided.first.numpy()] * copies[decided.second.numpy()]
        return float((hits * weight).sum() / weight.sum()) if weight.any() else math.nan

    measures = {
        "pair accuracy": bootstrap(accuracy, len(images)),
        "SROCC": bootstrap(lambda sample: srocc(ours[sample], theirs[sample]), len(images)),
        "PLCC": bootstrap(lambda sample: plcc(ours[sample], theirs[sample]), len(images)),
    }
    return Evaluation(source, len(images), measures | more)


def _per_rater(table: Ratings, predictions: Tensor) -> dict[str, Estimate]:
    rows: dict[str, list[int]] = {}
    for row, rater in enumerate(table.rater):
        if rater:
            rows.setdefault(rater, []).append(row)
    ours, theirs = predictions.numpy(), table.value.numpy()
    enough = [own for own in rows.values() if len(own) >= _FEWEST_EACH]
    return {
        f"per-rater {name}": mean_estimate([correlation(ours[own], theirs[own]) for own in enough])
        for name, correlation in (("SROCC", srocc), ("PLCC", plcc))
        if enough
    }
