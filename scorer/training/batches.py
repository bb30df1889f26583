"""Measures what matters for picking: the order among the images of one prompt."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .metrics import Estimate, bootstrap
from .sources.pairs import Pairs

_MOST_IMAGES = 2000  # of one prompt that are compared in pairs; time and memory grow with its square


def batches_of(prompts: Mapping[int, str], truth: NDArray[Any]) -> list[NDArray[np.int64]]:
    """The images of each prompt that has two or more with a known `truth`."""
    images = defaultdict(list)
    for image, prompt in sorted(prompts.items()):
        if np.isfinite(truth[image]):
            images[prompt].append(image)
    return [np.array(batch) for batch in images.values() if len(batch) > 1]


def rated_accuracy(
    batches: list[NDArray[np.int64]], scores: NDArray[Any], truth: NDArray[Any], gap: float
) -> Estimate:
    """The share of pairs of one prompt, rated more than `gap` apart, that are put in people's order."""
    totals = []
    for batch in batches:
        some = batch[:: len(batch) // _MOST_IMAGES + 1]
        leads = (scores[some, None] - scores[some])[truth[some, None] - truth[some] > gap]
        totals.append((((np.sign(leads) + 1) / 2).sum(), len(leads)))
    return _share(totals)


def chosen_accuracy(batches: list[NDArray[np.int64]], decided: Pairs, hits: NDArray[Any]) -> Estimate:
    """The share of people's choices within one prompt that the scores agree with, as `hits` says."""
    number = {image: place for place, batch in enumerate(batches) for image in batch.tolist()}
    totals = np.zeros((len(batches), 2))
    for first, second, hit in zip(decided.first.tolist(), decided.second.tolist(), hits, strict=True):
        if first in number and number[first] == number.get(second):
            totals[number[first]] += hit, 1
    return _share(totals)


def gain(batches: list[NDArray[np.int64]], scores: NDArray[Any], truth: NDArray[Any]) -> Estimate:
    """The winners' lead over their prompts' means, as a share of the best possible: 0 is chance."""
    totals = []
    for batch in batches:
        rated = truth[batch] - truth[batch].mean()
        totals.append((rated[scores[batch] == scores[batch].max()].mean(), rated.max()))
    return _share(totals)


def _share(totals: Any) -> Estimate:
    """The ratio of two sums over the prompts, with an interval from resampling them."""
    parts, wholes = np.asarray(totals, np.float64).reshape(-1, 2).T

    def share(sample: NDArray[Any]) -> float:
        return float(parts[sample].sum() / wholes[sample].sum()) if wholes[sample].any() else np.nan

    return bootstrap(share, len(parts))
