"""How far a win rate can be trusted."""

from collections.abc import Sequence

import numpy as np

_DRAWS = 20_000  # enough to fix each end to about a fifth of a point
_LEVELS = 200  # rates are rounded to this many, so that the work doesn't grow with the prompts


def interval(rates: Sequence[float]) -> tuple[float, float]:
    """The 95% interval for the mean of these rates, of which each prompt has one.

    It resamples prompts, with random weights in place of whole draws (the Bayesian bootstrap).
    A plain bootstrap is far too sure of a few prompts: five wins of five give 100% to 100%. So the
    lower end adds one prompt that is lost, and the upper end one that is won. With a single pair
    for each prompt, that is the exact binomial interval.
    """
    levels, counts = np.unique(np.round(np.asarray(rates) * _LEVELS) / _LEVELS, return_counts=True)
    weights = np.random.default_rng(0).dirichlet([*counts, 1], _DRAWS)
    without, added = weights[:, :-1] @ levels, weights[:, -1]
    return float(np.quantile(without, 0.025)), min(1.0, float(np.quantile(without + added, 0.975)))
