import numpy as np
import pytest
from scipy.stats import binomtest

from dino_aesthetic.comparison.interval import interval


@pytest.mark.parametrize(("wins", "count"), [(0, 1), (5, 5), (6, 6), (14, 20), (520, 1000)])
def test_with_one_pair_a_prompt_it_is_the_exact_binomial_interval(wins, count):
    exact = binomtest(wins, count).proportion_ci()
    assert interval([1] * wins + [0] * (count - wins)) == pytest.approx(tuple(exact), abs=0.01)


@pytest.mark.parametrize("prompts", [4, 30])
def test_it_covers_the_truth_when_a_prompts_seeds_go_together(prompts):
    random = np.random.default_rng(0)
    rates = random.binomial(8, random.beta(0.7, 0.3, (200, prompts))) / 8
    assert np.mean([low <= 0.7 <= high for low, high in map(interval, rates)]) >= 0.95
