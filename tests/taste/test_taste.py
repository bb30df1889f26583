import dataclasses

import numpy as np
import pytest
import torch
from fake_host import ROOT
from material import as_float, published_head

from dino_aesthetic import FailedImageWarning, InputError, ModelError, Scorer, Taste
from dino_aesthetic.backbones.dino import DINOV3_BASE
from dino_aesthetic.taste.learner import Fitted
from dino_aesthetic.taste.picks import Picks
from dino_aesthetic.taste.posterior import Posterior
from dino_aesthetic.training.metrics import srocc


@pytest.fixture(scope="module")
def by_warmth(gallery):
    """Images to learn from, and others to test on, each from cold to warm."""
    ordered = sorted(gallery[1], key=gallery[1].get)
    return ordered[::2], ordered[1::2]


def picks_of(kind, seen):
    return {
        "liked": {"liked": seen[-8:]},
        "disliked": {"disliked": seen[:8]},
        "both": {"liked": seen[-10:], "disliked": seen[:10]},
        "pairs": {"pairs": list(zip(seen[20:], seen[:20], strict=True))},
        "ratings": {"ratings": {path: 100 + 7 * place for place, path in enumerate(seen)}},
    }[kind]


@pytest.mark.parametrize("kind", ["liked", "disliked", "both", "pairs", "ratings"])
def test_every_kind_of_pick_teaches_opposite_people_opposite_things(scorer, by_warmth, kind):
    seen, unseen = by_warmth
    warm, cold = (
        scorer.with_taste(scorer.learn_taste(**picks_of(kind, order))).score(unseen)
        for order in (seen, seen[::-1])
    )
    assert srocc(warm - cold, range(40)) > 0.7
    assert srocc(warm, range(40)) > srocc(scorer.score(unseen), range(40)) > srocc(cold, range(40))


def test_no_evidence_or_no_strength_is_the_generic_score(scorer, photos):
    generic = scorer.score(photos)
    assert torch.equal(scorer.with_taste(scorer.learn_taste()).score(photos), generic)
    assert torch.allclose(
        scorer.with_taste(scorer.learn_taste(ratings=[(photo, 3) for photo in photos])).score(photos),
        generic,
        atol=1e-4,
    )
    taste = scorer.learn_taste(liked=photos[0], disliked=photos[1])
    moved = [scorer.with_taste(taste, strength).score(photos) - generic for strength in (0, 0.5, 1)]
    assert (
        not moved[0].any()
        and moved[2].abs().max() > 0.1
        and torch.allclose(2 * moved[1], moved[2], atol=1e-4)
    )


def test_a_single_pick_works(scorer, photos):
    worse, better = scorer.rank(photos[:4]).images[2:0:-1]
    assert scorer.with_taste(scorer.learn_taste(pairs=[(worse, better)])).rank([better, worse]).best is worse
    mirrored = [photo.transpose(0) for photo in photos]
    gain = scorer.with_taste(scorer.learn_taste(liked=photos[2])).score(mirrored) - scorer.score(mirrored)
    assert gain.argmax() == 2 and gain[2] > 0


def test_it_follows_the_scale_of_the_head(scorer, by_warmth, tmp_path):
    taste, scores = scorer.learn_taste(**picks_of("pairs", by_warmth[0])), []
    for scale in (1, 1000):
        torch.save(published_head(384, scale), tmp_path / f"{scale}.pt")
        found = Scorer.load(tmp_path / f"{scale}.pt").with_taste(taste).score(by_warmth[1])
        scores.append((found - found.mean()) / scale)
    assert torch.allclose(*scores, atol=1e-3 * float(scores[0].std()))


def test_it_extends_from_a_file_and_counts_no_pick_twice(scorer, photos, tmp_path):
    pairs = [(photos[0], photos[1]), (photos[2], photos[3])]
    scorer.learn_taste(pairs=pairs[:1]).save(tmp_path / "taste")
    again = [(as_float(winner), np.array(loser)) for winner, loser in pairs]
    extended = scorer.learn_taste(pairs=again, extend=Taste.load(tmp_path / "taste"))
    assert len(extended) == 2
    assert torch.allclose(
        *(scorer.with_taste(each).score(photos) for each in (extended, scorer.learn_taste(pairs=pairs))),
        atol=1e-2,
    )


def test_a_blend_is_the_weighted_mean_and_can_be_saved_or_baked_in(scorer, photos, tmp_path):
    tastes = [scorer.learn_taste(liked=photos[:2]), scorer.learn_taste(pairs=[photos[2:4]])]
    first, second = (scorer.with_taste(taste).score(photos) for taste in tastes)
    Taste.blend(tastes, [3, 1]).save(tmp_path / "group")
    group = scorer.with_taste(tmp_path / "group")
    group.save(tmp_path / "head.safetensors")
    for each in (group, Scorer.load(tmp_path / "head.safetensors")):
        assert torch.allclose(each.score(photos), 0.75 * first + 0.25 * second, atol=1e-3)


def test_the_report_tells_learning_from_noise(scorer, by_warmth):
    seen = by_warmth[0] + by_warmth[1]
    real = scorer.learn_taste(ratings=list(zip(seen, [*range(40)] * 2, strict=True))).report
    noise = scorer.learn_taste(
        ratings=list(zip(seen, np.random.default_rng(0).normal(size=80), strict=True))
    ).report
    assert real.personal > max(0.8, real.generic) and 0.35 < noise.personal < 0.65


def test_held_out_leads_equal_a_refit_without_the_pick(scorer, by_warmth):
    picks = scorer.learn_taste(**picks_of("pairs", by_warmth[0])).picks
    fitted = Fitted.over(picks, scorer.head)
    generic = (scorer.head.scores(picks.features) - fitted.centre) / fitted.spread
    (_, winner, loser), *rest = picks.values
    without = Posterior(
        Picks(picks.layout, picks.features, {key: picks.values[key] for key in rest}), fitted.points, generic
    )
    opinion = without.opinion(fitted.points, generic)
    assert float(fitted.posterior.foreseen([0])) == pytest.approx(
        float(opinion[winner] - opinion[loser]), abs=1e-3
    )


def test_refusals(scorer, photos):
    taste = scorer.learn_taste(liked=photos[0])
    with pytest.raises(ModelError, match=r"dinov3-base.*dinov2-small"):
        scorer.with_taste(dataclasses.replace(taste, backbone=DINOV3_BASE))
    for picks, message in (
        ({"pairs": photos[:2]}, "list of"),
        ({"ratings": [(photos[0], "good")]}, "must be a number"),
        ({"liked": [photos[0]] * 5001}, "up to 5,000"),
        ({"extend": Taste.blend([taste, taste])}, "blend again"),
    ):
        with pytest.raises(InputError, match=message):
            scorer.learn_taste(**picks)
    with pytest.raises(InputError, match="no percentiles"):  # its calibration kept no images
        Scorer.load(ROOT / "tests" / "formats" / "1" / "head-linear.safetensors").with_taste(taste).rank(
            photos, min_percentile=50
        )
    with pytest.warns(FailedImageWarning):
        assert len(scorer.learn_taste(liked=[photos[0], torch.full((3, 9, 9), torch.nan)])) == 1


def test_the_command_scores_with_a_taste(command, scorer, by_warmth, tmp_path):
    seen, unseen = by_warmth
    scorer.learn_taste(**picks_of("ratings", seen)).save(tmp_path / "taste")
    best = command("score", *unseen, "--taste", tmp_path / "taste")[1].splitlines()[1]
    assert best.endswith(str(scorer.with_taste(tmp_path / "taste").rank(unseen).best))
