"""Ridge regression on the differences within pairs, for many settings at once."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ...backbones.layout import Layout
from ..sources.pairs import Pairs


def prior(layout: Layout, emphasis: str, penalty: float) -> Tensor:
    """The variance that the weight of each of a `Standardiser`'s outputs is allowed."""
    per_part = layout.width + 1
    return torch.tensor(layout.emphases[emphasis]).repeat_interleave(per_part) / (per_part * penalty)


def solve(inputs: Tensor, pair_sets: Sequence[Pairs], priors: Tensor) -> Tensor:
    """The weights, (inputs, sets of pairs, priors), that make each pair's lead match its outcome.

    Conjugate gradients keep time and memory linear in images and pairs.
    """
    images, count = len(inputs), priors.shape[1]
    root = priors.sqrt().repeat(1, len(pair_sets))
    laplacians = [_laplacian(pairs, images) for pairs in pair_sets]

    def apply(vectors: Tensor) -> Tensor:
        scores = (inputs @ (root * vectors)).split(count, dim=1)
        pulls = [laplacian @ part.contiguous() for laplacian, part in zip(laplacians, scores, strict=True)]
        return root * (torch.cat(pulls, dim=1).T @ inputs).T + vectors

    wanted = torch.zeros(images, len(pair_sets))
    for column, pairs in zip(wanted.T, pair_sets, strict=True):
        pull = pairs.weight * pairs.outcome
        column.index_add_(0, pairs.first, pull).index_add_(0, pairs.second, -pull)
    residual = root * (inputs.T @ wanted).repeat_interleave(count, dim=1)
    solution, direction = torch.zeros_like(residual), residual.clone()
    size = residual.square().sum(dim=0)
    enough = size * 1e-7
    for _ in range(300):
        if (size <= enough).all():
            break
        image = apply(direction)
        step = (size / (direction * image).sum(dim=0).clamp(min=1e-30)) * (size > enough)
        solution.addcmul_(direction, step)
        residual.addcmul_(image, -step)
        size, before = residual.square().sum(dim=0), size
        direction = residual + direction * (size / before.clamp(min=1e-30)) * (size > enough)
    return (root * solution).unflatten(1, (len(pair_sets), count))


def _laplacian(pairs: Pairs, images: int) -> Tensor:
    first, second, weight = pairs.first, pairs.second, pairs.weight
    places = torch.stack(
        [torch.cat([first, second, first, second]), torch.cat([first, second, second, first])]
    )
    values = torch.cat([weight, weight, -weight, -weight])
    return torch.sparse_coo_tensor(places, values, (images, images), check_invariants=False).coalesce()
