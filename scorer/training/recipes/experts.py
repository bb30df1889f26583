"""The recipe of the shipped heads: three ridge regressions on mean ratings.

Its constants were chosen on folds 0 to 2 of the ratings, and its penalties are chosen on inner folds.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ...backbones.layout import Layout
from ...backbones.transformer import linear
from ...heads.modules import ExpertsHead, LinearHead
from ..sources.pairs import Pairs, rivals
from .ridge import prior

_PENALTIES = (0.15, 0.3, 0.6, 1.2)
_OFFSET = 10.0  # the variance of where a set's scale has its middle: in effect, free
# A deviation of the other sets' ratings, in those of the generations, which run from noise to sound.
# More agrees better with people on photographs, and lets more damage to them pass.
_OTHER_SCALE = 0.7
# The gate's log-odds at a regression value of 1. Softer carries further to unseen kinds of art,
# and adds noise among generations.
_GATE = 2.5
# How far the other judge starts from the words. More carries further, and fits the rated sets worse.
_WORDS = 0.6


@dataclass(frozen=True)
class Material:
    """A row for each rated image."""

    features: Tensor
    rating: Tensor  # in deviations from its own set's mean
    source: Tensor  # the number of its set; 0 is the generations
    fold: Tensor
    prompts: dict[int, str]


@dataclass(frozen=True)
class Experts:
    head: ExpertsHead  # in log-odds
    soundness: LinearHead  # the judge of generations alone, in deviations of their ratings
    sharpness: float  # the log-odds of one such deviation
    held_out: Tensor  # that judge's score for each generation, from a fit without its fold; else NaN


def fit_experts(layout: Layout, material: Material, used: Tensor, words: Tensor | None = None) -> Experts:
    """Fits on the `used` rows. `words` points from ugly to beautiful, for a backbone that can read."""
    head = ExpertsHead(layout)
    inputs = head.standardiser.fit(material.features[used])(material.features)
    generated, other = used & (material.source == 0), used & (material.source != 0)

    def ridge(rows: Tensor, targets: Tensor, emphasis: str, sets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return _ridge(
            inputs[rows], targets[rows], prior(layout, emphasis, 1.0), sets[rows], material.fold[rows]
        )

    # Half-way to their ranks, so that the gaps among sound generations count beside the gulf below them.
    targets, ranks = material.rating.clone(), material.rating[generated].argsort().argsort().float()
    targets[generated] = (targets[generated] + (ranks - ranks.mean()) / ranks.std()) / 2
    weight, bias, unseen = ridge(generated, targets, "all depths", material.source)
    gate, gate_bias, _ = ridge(used, material.source.sign() * 2.0 - 1, "all depths", material.source * 0)
    start = torch.zeros(layout.parts, layout.width + 1)
    if words is not None:
        start[layout.pooled, :-1] = words * head.standardiser.deviation[layout.pooled]
        start *= _WORDS * _OTHER_SCALE / (inputs[used] @ start.flatten()).std()
    missed = _OTHER_SCALE * material.rating - inputs @ (weight + start.flatten())
    more = ridge(other, missed, "late depths", material.source)[0] + start.flatten()
    # No rating says how the sets compare, so on average the other judge moves nothing.
    more_bias = -(inputs[other] @ more).mean()

    held_out = torch.full((len(inputs),), torch.nan).masked_scatter(generated, unseen)
    first, second = rivals(generated.nonzero()[:, 0], material.prompts, 8, torch.Generator().manual_seed(0))
    pairs = Pairs(
        first, second, (material.rating[first] > material.rating[second]).float(), torch.ones(len(first))
    )
    sharpness = pairs.sharpness(pairs.leads(held_out))
    scale = torch.tensor([sharpness, sharpness, _GATE])
    head.weight = torch.stack([weight, more, gate], dim=1) * scale
    head.bias = torch.stack([bias, more_bias, gate_bias]) * scale
    soundness = LinearHead(layout)
    soundness.standardiser, soundness.weight, soundness.bias = head.standardiser, weight, bias
    return Experts(head, soundness, sharpness, held_out)


def _ridge(
    inputs: Tensor, targets: Tensor, variances: Tensor, sets: Tensor, folds: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The weights, the mean offset and the held-out predictions, at the penalty that the folds prefer."""
    offsets = _OFFSET * (sets[:, None] == sets)
    kernel = (linear(inputs * variances, inputs) + offsets).double()

    def pulls(rows: Tensor, penalty: float) -> Tensor:
        among = kernel[rows][:, rows]
        among.diagonal().add_(penalty)
        return torch.cholesky_solve(targets[rows, None].double(), torch.linalg.cholesky(among))[:, 0]

    unseen = torch.zeros(len(_PENALTIES), len(inputs))
    for predictions, penalty in zip(unseen, _PENALTIES, strict=True):
        for fold in folds.unique():
            held = folds == fold
            predictions[held] = (kernel[held][:, ~held] @ pulls(~held, penalty)).float()
    best = int((unseen - targets).square().sum(dim=1).argmin())
    final = pulls(torch.ones(len(inputs), dtype=torch.bool), _PENALTIES[best])
    return variances * (inputs.T @ final.float()), (offsets.double() @ final).mean().float(), unseen[best]
