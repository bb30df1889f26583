import math
import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dino_aesthetic import Ranking
from dino_aesthetic.display.report import figures
from dino_aesthetic.selection.policy import IF_TOO_FEW, Selection
from dino_aesthetic.selection.search import Candidate, SeedSearch
from dino_aesthetic.selection.verdict import Verdict, chances


def verdict(score, failed, angle):
    return Verdict(
        math.nan if failed else score / 2,
        None,
        "failed" * failed,
        np.float32([math.cos(angle), math.sin(angle)]),
    )


verdicts = st.lists(
    st.builds(verdict, st.integers(-6, 6), st.sampled_from([0, 0, 0, 1]), st.floats(0, 3)),
    min_size=1,
    max_size=20,
)
selections = st.builds(
    Selection,
    st.integers(1, 6),
    st.sampled_from([0, 0.3, 1]),
    st.sampled_from([None, 0.0, 2.0]),
    if_too_few=st.just("fill"),
)


def plain_order(found):
    return sorted(
        range(len(found)), key=lambda index: math.inf if found[index].problem else -found[index].score
    )


@given(verdicts)
def test_without_diversity_it_is_a_stable_sort_with_failures_last(found):
    assert Selection().order(found) == plain_order(found)


@given(verdicts, selections)
def test_any_order_has_every_image_once_the_best_first_and_those_that_pass_ahead(found, selection):
    order = selection.order(found)
    assert sorted(order) == list(range(len(found))) and order[0] == plain_order(found)[0]
    tiers = [(not selection.passes(found[index]), bool(found[index].problem)) for index in order]
    assert tiers == sorted(tiers)


@given(verdicts)
def test_chances_add_up_over_the_real_images(found):
    assert math.isclose(sum(chances(found)), any(not each.problem for each in found))


@given(verdicts, selections, st.integers(1, 5))
def test_a_search_stops_as_soon_as_it_can_whatever_its_step(found, selection, step):
    def run(step):
        search = SeedSearch(selection, len(found), 98, 100)
        search.run(lambda seeds: [Candidate(seed, seed, found[(seed - 98) % 100]) for seed in seeds], step)
        return search.ranking()

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        ranking, stepped = run(1), run(step)
    assert (ranking.seeds, ranking.tried) == (stepped.seeds, stepped.tried)
    keep = min(selection.keep, len(found))
    passing = [index for index, each in enumerate(found) if selection.passes(each)]
    enough = selection.has_minimum and len(passing) >= keep
    assert ranking.tried == (passing[keep - 1] + 1 if enough else len(found))
    assert ranking.reached == (enough or not selection.has_minimum)
    best = plain_order(found[: ranking.tried])
    assert ranking.images == ranking.seeds == [(98 + index) % 100 for index in ranking.indices]
    assert ranking.indices[:1] == best[:1] and (selection.diversity or ranking.indices == best[:keep])


@pytest.mark.filterwarnings("ignore::dino_aesthetic.FailedImageWarning")
@given(verdicts, selections, st.sampled_from(IF_TOO_FEW))
def test_a_search_and_a_ranking_follow_one_policy(found, selection, if_too_few):
    selection = replace(selection, diversity=0, if_too_few=if_too_few)
    search = SeedSearch(selection, len(found), 0, 100)
    search.run(lambda seeds: [Candidate(seed, seed, found[seed]) for seed in seeds])
    tried = found[: len(search.tried)]
    searched, (ranked, _) = search.ranking(), Ranking.of(range(len(tried)), tried, selection).split(selection)
    assert (searched.images, searched.reached) == (ranked.images, ranked.reached)
    wanted = min(selection.keep, len(tried))
    passing = min(wanted, sum(map(selection.passes, tried)))
    assert len(ranked) == {"skip": passing, "best": max(passing, 1), "fill": wanted}[if_too_few]


@given(st.floats(-20, 20, width=32), st.floats(0, 100))
def test_an_image_meets_a_minimum_of_what_it_shows(score, percentile):
    verdict = Verdict(score, percentile)
    shown, _, standing = figures(Ranking.of([None], [verdict], Selection()).entries[0])
    least = Selection(min_score=float(shown), min_percentile=float(standing.split()[1]))
    assert least.passes(verdict)
    assert score - least.min_score <= 0.001 and percentile - least.min_percentile < 1
