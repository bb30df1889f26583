"""The default recipe: a linear head on every depth, regularised as validation prefers."""

import torch
from torch import Tensor

from ...backbones.layout import Layout
from ...heads.modules import LinearHead
from ..sources.dataset import Dataset
from ..sources.pairs import Pairs, partners, rivals
from ..sources.splits import Split
from .descent import history_row
from .fit import Fit
from .ridge import prior, solve

PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
_ROUNDS = 32  # of random partners for each rated image; more only costs time
_FOLDS_BELOW = 2500  # images; with more, the one validation side is steady enough
# A win means a lead of about one deviation, but one choice says less than a mean rating.
_WIN, _CHOICE_WEIGHT = 1.5, 0.15


def wanted_leads(dataset: Dataset, used: Tensor, generator: torch.Generator) -> Pairs:
    """All the evidence among the `used` images, as leads in standard deviations of the ratings."""
    parts = []
    for _, choices in dataset.choices:
        pairs = choices.within(used)
        weight = pairs.weight / pairs.weight.mean() * _CHOICE_WEIGHT
        parts.append(Pairs(pairs.first, pairs.second, (2 * pairs.outcome - 1) * _WIN, weight))
    for table in dataset.ratings:
        means = table.means(len(dataset))
        images = (used & means.isfinite()).nonzero()[:, 0]
        if len(means[images].unique()) > 1:
            # Ratings are compared across prompts too: alone, those within one teach too little.
            both = (
                partners(images, _ROUNDS, generator),
                rivals(images, dataset.prompts, _ROUNDS // 2, generator),
            )
            first, second = (torch.cat(side) for side in zip(*both, strict=True))
            leads = (means[first] - means[second]) / means[images].std()
            parts.append(Pairs(first, second, leads, torch.full_like(leads, 0.5 / _ROUNDS)))
    pairs = Pairs.join(parts)
    # An image weighs one on average, so that a penalty means the same for any amount of labelling.
    mean_degree = 2 * pairs.weight.sum() / len(torch.cat([pairs.first, pairs.second]).unique())
    return Pairs(pairs.first, pairs.second, pairs.outcome, pairs.weight / mean_degree)


def single_choices(dataset: Dataset, side: Tensor, generator: torch.Generator) -> Pairs:
    """Choices as single people make them, with the disagreement that mean ratings hide."""
    parts = [pairs.within(side) for _, pairs in dataset.choices]
    for table in dataset.ratings:
        rows = side[table.image].nonzero()[:, 0]
        if len(rows):
            first, second = partners(rows, max(1, 4000 // len(rows)), generator)
            outcome = ((table.value[first] - table.value[second]).sign() + 1) / 2
            parts.append(Pairs(table.image[first], table.image[second], outcome, torch.ones(len(first))))
    return Pairs.join(parts)


def fit_multidepth(
    layout: Layout,
    dataset: Dataset,
    features: Tensor,
    split: Split,
    choices: dict[str, Pairs],
    generator: torch.Generator,
) -> Fit:
    used = split.train | split.val
    head = LinearHead(layout)
    inputs = head.standardiser.fit(features[used])(features)
    evidence = wanted_leads(dataset, used, generator)
    folds = split.inner_folds(5) if used.sum() < _FOLDS_BELOW else []
    folds = [fold for fold in folds if len(evidence.within(fold)) and len(evidence.within(~fold))] or [
        split.val
    ]

    settings = [(emphasis, penalty) for emphasis in layout.emphases for penalty in PENALTIES]
    priors = torch.stack([prior(layout, *setting) for setting in settings], dim=1)
    weights = solve(inputs, [evidence.within(~fold) for fold in folds] + [evidence], priors)
    scores = torch.tensordot(inputs, weights, dims=1)  # (images, folds and then the full fit, settings)

    # Each emphasis at its best penalty; then their mean, weighted by how well each validates.
    held, leads = _held_out([evidence.within(fold) for fold in folds], scores)
    errors = (held.weight[:, None] * (leads - held.outcome[:, None]).square()).sum(dim=0) / held.weight.sum()
    least, best = errors.view(len(layout.emphases), -1).min(dim=1)
    shares = torch.softmax(-least / least.min() * used.sum().sqrt(), dim=0)
    mixes = torch.zeros(len(PENALTIES) + 1, len(layout.emphases), len(PENALTIES))
    for place in range(len(PENALTIES)):
        mixes[place, :, place] = shares  # for the curves
    mixes[-1, torch.arange(len(layout.emphases)), best] = shares
    mixed = scores @ mixes.flatten(1).T
    single, single_leads = _held_out([single_choices(dataset, fold, generator) for fold in folds], mixed)
    sharpness = single.sharpness(single_leads[:, -1])
    head.weight = weights[:, -1] @ mixes[-1].flatten() * sharpness

    seen = Pairs.join([choices["train"], choices["val"]])
    unseen, unseen_leads = _held_out([seen.within(fold) for fold in folds], mixed * sharpness)
    rows = [
        {
            "train": seen.measure(seen.leads(mixed[:, -1, column] * sharpness)),
            "val": unseen.measure(unseen_leads[:, column]),
        }
        for column in range(len(mixes))
    ]
    metrics = rows.pop()
    if "test" in choices:
        metrics["test"] = choices["test"].measure(choices["test"].leads(inputs @ head.weight))
    history = [{"penalty": penalty} | history_row(row) for penalty, row in zip(PENALTIES, rows, strict=True)]
    chosen = {
        emphasis: {"penalty": PENALTIES[place], "share": round(float(share), 2)}
        for emphasis, place, share in zip(layout.emphases, best.tolist(), shares, strict=True)
    }
    return Fit(head, metrics, history, int(best[shares.argmax()]), chosen)


def _held_out(by_fold: list[Pairs], scores: Tensor) -> tuple[Pairs, Tensor]:
    """The folds' pairs and their leads. `scores` has a column for each fold, from a fit without it."""
    return Pairs.join(by_fold), torch.cat(
        [pairs.leads(scores[:, fold]) for fold, pairs in enumerate(by_fold)]
    )
