import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from fake_host import ROOT
from material import drawing, drawings, published_head
from PIL import Image

from dino_aesthetic import FailedImageWarning, InputError, ModelError, Scorer, best_of_n, rank_clips, rerank
from dino_aesthetic.embedding.cache import Embedding, FeatureCache, cache_of
from dino_aesthetic.images.failures import State


def test_rank_returns_the_kind_that_went_in(scorer, batch, photos):
    scores = scorer.score(batch)
    assert scores.dtype == torch.float32 and scores.shape == (4,)
    ranking = scorer.rank(batch)
    assert ranking.indices == scores.argsort(descending=True).tolist()
    assert torch.equal(ranking.images, batch[ranking.indices])
    assert ranking.chances == pytest.approx(ranking.scores.softmax(0).tolist(), abs=1e-6)
    assert ranking.seeds is None and ranking.percentiles == sorted(ranking.percentiles, reverse=True)
    assert isinstance(scorer.rank(batch.numpy()).images, np.ndarray)
    assert scorer.rank(iter(photos), keep=2).best is photos[int(scorer.score(photos).argmax())]


def test_minimums(scorer, batch):
    every = scorer.rank(batch)
    assert scorer.rank(batch, min_score=float(every.scores[1])).indices == every.indices[:2]
    assert scorer.rank(batch, min_percentile=every.percentiles[0]).indices == every.indices[:1]
    none = scorer.rank(batch, min_score=99)
    assert len(none) == 0 and not none.reached
    with pytest.raises(InputError, match="Lower the minimum"):
        _ = none.best


def test_failed_generations_rank_last_and_are_named(scorer, batch):
    images = batch.clone()
    images[0, 0, 0, 0], images[1] = torch.inf, 0
    with pytest.warns(FailedImageWarning) as caught:
        ranking = scorer.rank(images)
    assert [str(each.message)[:23] for each in caught] == [
        "The image at position 0",
        "The image at position 1",
    ]
    assert ranking.indices[2:] == [0, 1] and ranking.scores[2].isnan() and ranking.chances[2:] == [0, 0]
    assert torch.allclose(ranking.scores[:2], scorer.rank(batch[2:]).scores)


@pytest.mark.every_pass
def test_equal_images_tie_and_keep_their_order(scorer, batch):
    assert scorer.rank(batch[[1] * 7]).indices == list(range(7))


def test_one_batch_runs_the_backbone_once_under_any_head(scorer, batch, encoded, tmp_path):
    torch.save(published_head(384), tmp_path / "other.pt")
    other = Scorer.load(tmp_path / "other.pt", "cpu")
    assert other.backbone is scorer.backbone
    with encoded(scorer) as sizes:
        scorer.score(batch), scorer.rank(batch.clone()), other.rank(batch.flip(0), keep=1)
        assert sum(sizes) == 4
        changed = batch.clone()
        changed[2, 100, 100, 1] += 0.1
        scorer.score(changed)
        assert sum(sizes) == 5


def test_the_cache_drops_the_least_recently_used():
    cache = FeatureCache(limit=100)
    for key in (b"a", b"b", b"c"):
        cache.put(Embedding(key, np.zeros((1, 10), np.float32), State.OK))
        cache.get(b"a")
    assert cache.size == 80 and cache.get(b"a") and cache.get(b"c") and not cache.get(b"b")


def test_memory_follows_the_chunk(scorer):
    alive, most = weakref.WeakSet(), []

    def images():
        for number in range(40):
            image = torch.from_numpy(np.array(drawing(1000 + number)))
            alive.add(image)
            most.append(len(alive))
            yield image

    assert len(scorer.score(images())) == 40
    assert max(most) <= 3 * scorer.backbone.chunk


@pytest.mark.every_pass
def test_running_out_of_memory_halves_the_chunk(scorer, batch, encoded):
    expected, room = scorer.score(batch), [1]

    def limit(_, inputs):
        if len(inputs[0]) > room[0]:
            raise torch.cuda.OutOfMemoryError("CUDA out of memory")

    with encoded(scorer) as sizes, scorer.backbone.encoder.register_forward_pre_hook(limit):
        assert torch.allclose(scorer.score(batch), expected, atol=1e-3)
        assert sizes == [4, 2, 1, 1, 1, 1]
        room[0] = 0
        with pytest.raises(ModelError, match="on the cpu"):
            scorer.score(batch.flip(1))
    assert scorer.score(batch.flip(1)).isfinite().all()


@pytest.mark.every_pass
def test_threads_share_one_load_and_get_their_own_scores(batch):
    Scorer.unload()
    with ThreadPoolExecutor(4) as pool:
        scorers = list(pool.map(lambda _: Scorer.load("dinov2-small", "cpu"), range(4)))
        assert len(set(map(id, scorers))) == 1
        cache_of(scorers[0].backbone).clear()
        found = list(pool.map(lambda shift: scorers[0].score(batch.roll(shift, 0)).roll(-shift), range(8)))
    cache_of(scorers[0].backbone).clear()
    expected = scorers[0].score(batch)
    assert all(torch.allclose(each, expected, atol=1e-3) for each in found)


def test_full_framing_is_the_mean_of_crops_that_cover_the_image(scorer, photos):
    wide, full, scorer = photos[2].resize((398, 224)), scorer, scorer.with_framing("center")
    spoiled = wide.copy()
    spoiled.paste((0, 255, 0), (0, 0, 80, 224))
    for image in (wide, spoiled):
        halves = [image.crop((left, 0, left + 224, 224)) for left in (0, 174)]
        assert float(full.score(image)) == pytest.approx(float(scorer.score(halves).mean()), abs=1e-3)
    # The centre crop can't see the edge, and the full framing can.
    assert float(scorer.score(spoiled)) == pytest.approx(float(scorer.score(wide)), abs=1e-3)
    assert float(full.score(spoiled)) != pytest.approx(float(full.score(wide)), abs=1e-2)
    assert torch.allclose(full.score(photos[0]), scorer.score(photos[0]), atol=1e-3)


def test_diversity_passes_over_near_copies(scorer, photos):
    best = scorer.rank(photos).best
    images = [best.crop((shift, 0, best.width, best.height)) for shift in range(4)] + [
        each for each in photos if each is not best
    ]
    plain, varied = (scorer.rank(images, keep=3, diversity=amount).indices for amount in (0, 0.6))
    assert sum(index < 4 for index in plain) > 1
    assert varied[0] == plain[0] and sum(index < 4 for index in varied) == 1


def test_clips_score_the_mean_of_evenly_spaced_frames(scorer, photos):
    black = Image.new("RGB", (64, 64))
    clips = [[black] * 4 + [photos[0]], photos[:5]]
    with pytest.warns(FailedImageWarning, match="clip at position 0"):
        ranking = rank_clips(clips, scorer, frames=3)
    assert ranking.best is clips[1]
    assert float(ranking.scores[0]) == pytest.approx(float(scorer.score(photos[0:5:2]).mean()), abs=1e-4)


@pytest.mark.parametrize("model", ["siglip2-base", "dinov2-small"])
def test_the_shipped_heads_prefer_each_sample_to_its_spoiled_copy(model):
    folder = ROOT / "examples" / "images"
    for spoiled in folder.glob("*-*.jpg"):
        original = folder / f"{spoiled.stem.partition('-')[0]}.jpg"
        assert Scorer.load(model).rank([spoiled, original]).best == original


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda scorer, batch: scorer.score([]), "no images"),
        (lambda scorer, batch: scorer.rank(batch[:0]), "no images"),
        (lambda scorer, batch: scorer.rank(batch, keep=0), "keep must be"),
        (lambda scorer, batch: scorer.rank(batch, diversity=2), "from 0 to 1"),
        (lambda scorer, batch: scorer.with_framing("left"), "'center' or 'full'"),
        (lambda scorer, batch: scorer.calibrate(batch), "at least 10"),
        (lambda scorer, batch: Scorer.load(precision="half"), "'exact' or 'fast'"),
        (lambda scorer, batch: Scorer.load(device="gpu"), "Use cpu, cuda"),
    ],
)
def test_bad_arguments_name_the_fix(scorer, batch, call, message):
    with pytest.raises(InputError, match=message):
        call(scorer, batch)


def test_scoring_loads_no_extra():
    code = (
        "import sys, torch, dino_aesthetic; assert 'timm' not in sys.modules;"
        "dino_aesthetic.Scorer.load().score(torch.eye(32));"
        "print({'matplotlib', 'flask', 'ray', 'diffusers', 'dino_aesthetic.training'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.filterwarnings("ignore:Fewer than")
@pytest.mark.parametrize(
    ("if_too_few", "widget", "count"),
    [("skip", "skip what follows", 0), ("best", "keep the best", 1), ("fill", "fill up to keep", 2)],
)
def test_every_interface_follows_one_policy_for_minimums(scorer, node, if_too_few, widget, count):
    images = drawings(3)

    def pipe(generator):
        return [images[generator.initial_seed()]]

    sampler = {
        "latent_image": {"samples": torch.zeros(1, 4, 8, 8)},
        "vae": lambda x: x.permute(0, 2, 3, 1),
        "n": 3,
    }
    for keep, least, wanted in ((2, 99, count), (5, -99, 3)):
        asked = {"keep": keep, "min_score": least}
        rankings = [
            scorer.rank(images, if_too_few=if_too_few, **asked),
            rerank(images, scorer=scorer, if_too_few=if_too_few, **asked),
            best_of_n(pipe, n=3, scorer=scorer, if_too_few=if_too_few, progress=False, **asked),
        ]
        assert [(len(each), each.reached) for each in rankings] == [(wanted, least < 0)] * 3
        for kind, inputs in (("BestOfN", {"images": images}), ("BestOfNSampler", sampler)):
            scores = node(kind, if_none_pass=widget, **asked, **inputs)["scores"]
            assert sum(isinstance(score, float) for score in scores) == wanted


def test_too_many_for_diversity_are_refused_before_any_is_embedded(scorer, encoded):
    with encoded(scorer) as sizes, pytest.raises(InputError, match="Diversity can choose at most"):
        scorer.rank([drawing(0, size=(8, 8))] * 10_001, diversity=0.5)
    assert not sizes
