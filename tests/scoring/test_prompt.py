"""Prompts and rewards as terms of a score, on real weights."""

from types import SimpleNamespace

import numpy as np
import pipelines
import pytest
import torch
from fake_host import ROOT
from material import as_float, drawings
from outputs import a1111, save
from processes import run_python

from dino_aesthetic import InputError, Scorer, best_of_n, rerank
from dino_aesthetic.backbones.siglip_text import TextTower

PROMPTS = ["an astronaut", "a tabby cat", "a cup of coffee", "a rocket on its launch pad"]
FILLER = ", ".join(
    ["masterpiece", "best quality", "highly detailed", "soft natural light", "sharp focus"] * 30
)


@pytest.fixture(scope="module")
def siglip():
    return Scorer.load("siglip2-base", "cpu")


@pytest.fixture(scope="module")
def four(photos):
    return photos[:4]


def test_each_prompt_finds_its_picture(siglip, four):
    assert [siglip.with_prompt(prompt).rank(four).indices[0] for prompt in PROMPTS] == [0, 1, 2, 3]
    assert (siglip.match(four, PROMPTS) > siglip.match(four, PROMPTS[::-1]) + 2).all()


@pytest.mark.parametrize(
    "prompt",
    [
        "A TABBY CAT",
        "eine getigerte Katze",
        "一只虎斑猫",
        "(a tabby cat:1.4) <lora:rocket:1> BREAK",
        f"{FILLER}, a tabby cat",
        f"a tabby cat, {FILLER}",
    ],
    ids=["capitals", "German", "Chinese", "syntax", "last of 300 words", "first of 300 words"],
)
def test_prompts_as_people_write_them(siglip, four, prompt):
    assert siglip.match(four, prompt).argmax() == 1


def test_capitals_and_syntax_change_nothing_and_an_empty_prompt_adds_nothing(siglip, four):
    assert torch.equal(siglip.match(four, "(A Tabby CAT:1.2) <lora:x:1>"), siglip.match(four, "a tabby cat"))
    assert torch.equal(siglip.with_prompt(" <lora:x:1> ").score(four), siglip.score(four))
    some = siglip.with_prompt(["", "a cat", "", ""]).score(four) - siglip.score(four)
    assert (some != 0).tolist() == [False, True, False, False]


@pytest.mark.parametrize("model", ["siglip2-base", "dinov2-small"])
@pytest.mark.every_pass
def test_terms_add_up_whatever_the_batch_and_are_shown_apart(siglip, four, model):
    scorer = Scorer.load(model, "cpu")
    quality, match = scorer.score(four), siglip.match(four, "a cat")
    followed = scorer.with_prompt("a dog").with_prompt("a cat", weight=0.5)
    ranking = followed.rank(four)
    assert torch.allclose(followed.score(four), quality + 0.5 * match, atol=1e-4)
    assert float(followed.score(four[2])) == pytest.approx(float(followed.score(four)[2]), abs=1e-4)
    assert ranking.terms == {
        "quality": pytest.approx(quality[ranking.indices].tolist(), abs=1e-4),
        "prompt": pytest.approx((0.5 * match)[ranking.indices].tolist(), abs=1e-4),
    }


def test_another_prompt_needs_no_image_pass_and_each_is_encoded_once(siglip, four, encoded):
    siglip.with_prompt("warm up")
    texts = []
    hook = TextTower.shared(siglip.backbone.runtime).encoder.register_forward_pre_hook(
        lambda _, rows: texts.append(len(rows[0]))
    )
    with encoded(siglip) as sizes, hook:
        siglip.score(four)
        for prompt in ("one thing", "another thing", "One Thing"):
            siglip.with_prompt(prompt).score(four)
    assert sum(sizes) == 4 and texts == [1, 1]


@pytest.mark.parametrize("order", ["taste first", "prompt first"])
def test_a_taste_a_prompt_and_a_minimum_percentile_work_together(siglip, four, order):
    taste = siglip.learn_taste(liked=four[3], disliked=four[0])
    both = (
        siglip.with_taste(taste).with_prompt("a cat")
        if order == "taste first"
        else siglip.with_prompt("a cat").with_taste(taste)
    )
    assert both.rank(four, min_percentile=30).indices == [1]


def test_percentiles_follow_a_taste(scorer, gallery):
    paths = list(gallery[1])
    taste = scorer.learn_taste(ratings={path: gallery[1][path] for path in paths[:40]})
    followed = scorer.calibrate(paths).with_taste(taste, 2).rank(paths).percentiles
    assert followed == pytest.approx(np.linspace(100, 0, 80).tolist(), abs=2)


def test_the_helpers_use_each_images_own_prompt(siglip, scorer, four):
    def pipe(prompt, generator):
        return SimpleNamespace(images=[four[generator.initial_seed()]])

    assert rerank(four * 2, scorer=siglip, prompts=PROMPTS[2:], keep=1).indices == [2, 7]
    assert best_of_n(pipe, PROMPTS, n=4, scorer=siglip, progress=False).seeds == [0, 1, 2, 3]
    assert best_of_n(pipe, PROMPTS, n=4, scorer=scorer, prompt_weight=2, progress=False).seeds == [0, 1, 2, 3]
    assert not rerank(four, scorer=scorer, prompts="a cat").terms
    assert not rerank(four, scorer=siglip, prompts="a cat", prompt_weight=0).terms
    assert rerank(four, scorer=siglip.with_prompt("a cat"), prompts="a rocket").indices[0] == 1
    assert rerank(
        [four[:2], four[2:], four[:2], four[2:]],
        scorer=siglip,
        prompts=["an astronaut, a cat", "coffee, a rocket"],
        keep=1,
    ).indices == [0, 3]
    with pytest.raises(InputError, match="needs the prompt's words"):
        rerank(four, scorer=siglip, prompt_weight=1)


@pytest.mark.parametrize("count", [3, 5])
def test_a_list_of_prompts_must_fit_the_images(siglip, four, count):
    for images in (four, iter(four)):
        with pytest.raises(InputError, match=f"{count} prompts for"):
            siglip.match(images, ["a cat"] * count)


def test_the_text_tower_waits_for_a_prompt_and_the_token_table_stays_on_disk():
    code = (
        "import psutil, torch; from dino_aesthetic import Scorer; import timm\n"
        "held = lambda: psutil.Process().memory_info().rss // 10**6\n"
        "start = held(); scorer = Scorer.load('siglip2-base', 'cpu')\n"
        "scorer.score(torch.eye(9)); alone = held()\n"
        "scorer.with_prompt('a line').score(torch.eye(9)); print(alone - start, held() - alone)"
    )
    run = run_python(code)
    assert run.returncode == 0, run.stderr
    image_tower, text_tower = map(int, run.stdout.split())
    assert 350 < image_tower < 600 and 300 < text_tower < 786


def redness(pictures, prompts):
    return torch.stack([as_float(picture)[..., 0].mean() for picture in pictures])[:, None]


def test_a_reward_adds_to_the_score_and_is_called_in_batches_with_the_prompts(scorer):
    images, calls = drawings(8), []

    def noted(pictures, prompts):
        calls.append((len(pictures), prompts))
        return [0.0] * len(pictures)

    expected = scorer.score(images) + 10 * images[..., 0].mean((1, 2))
    buffer = torch.empty_like(images[0])
    rewarded = scorer.with_reward(redness, 10).with_reward(noted)
    assert torch.allclose(rewarded.score(buffer.copy_(image) for image in images), expected, atol=1e-3)
    assert list(rerank(images, scorer=rewarded, prompts=["a", "b"]).terms) == ["quality", "redness", "noted"]
    assert calls == [(8, None), (8, ["a"] * 4 + ["b"] * 4)]


def test_a_reward_sees_files_and_has_percentiles_once_calibrated(scorer, gallery):
    rewarded, paths = scorer.with_reward(redness, 100), list(gallery[1])[:12]
    with pytest.raises(InputError, match="no percentiles"):
        rewarded.rank(paths, min_percentile=50)
    kept = rewarded.calibrate(paths).rank(paths, min_percentile=50).images
    assert set(kept) == set(sorted(paths, key=gallery[1].get)[6:])


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ([1.0], "1 numbers for 2 images"),
        ([1.0, float("nan")], r"coffee\.jpg.*gave nan"),
        (None, "gave None"),
        ({"a": 1}, "where a number"),
    ],
)
def test_a_reward_that_misbehaves_is_named(scorer, result, message):
    with pytest.raises(InputError, match=message):
        scorer.with_reward(lambda *_: result).score(
            [ROOT / "examples" / "images" / name for name in ("cat.jpg", "coffee.jpg")]
        )


def test_a_sum_is_not_saved_as_if_it_were_its_head(scorer, tmp_path):
    with pytest.raises(InputError, match="can't hold a prompt or a reward"):
        scorer.with_reward(redness).save(tmp_path / "head.safetensors")


def test_the_nodes_follow_a_prompt_and_take_other_scores(node, host, batch):
    followed = node("FollowPrompt", prompt="a cup of coffee", weight=2.0)["scorer"]
    out = node("BestOfN", images=batch, scorer=followed)
    assert out["indices"] == [2] and ", quality " in out["report"] and ", prompt " in out["report"]
    assert "TextEncoder" in {type(patcher.model).__name__ for patcher in host.loaded}
    for scores in ([0, 0, 0, 9], [torch.tensor([0.0, 0, 0, 9])]):
        assert node("Rank", images=batch, extra_scores=scores, extra_weight=10.0)["indices"][0] == 3
    with pytest.raises(ValueError, match="4 images but 1 extra_scores"):
        node("BestOfN", images=batch, extra_scores=[1.0])


def test_a_real_pipelines_prompt_counts(siglip):
    pipe, arguments = pipelines.build("sd")
    embedding = arguments.pop("prompt_embeds")
    pipe.encode_prompt = lambda *_, **__: (embedding, None)  # the tiny pipeline has no text encoder
    ranking = best_of_n(pipe, "a green meadow", n=3, keep=3, scorer=siglip, progress=False, **arguments)
    matches = siglip.match(ranking.images, "a green meadow")
    assert ranking.terms["prompt"] == pytest.approx(matches.tolist(), abs=1e-4) and matches.std() > 0


def test_the_parts_add_up_where_only_some_prompts_count(siglip, four):
    def pipe(prompt, generator):
        return SimpleNamespace(images=[four[0]])

    found = best_of_n(pipe, ["a cat", "--no cat"], n=1, scorer=siglip, progress=False)
    quality, prompt = found.terms["quality"], found.terms["prompt"]
    assert quality[1] == pytest.approx(quality[0], abs=1e-4) and prompt[1] == 0
    assert found.scores.tolist() == pytest.approx([quality[0] + prompt[0], quality[1]], abs=1e-4)


def test_a_file_whose_prompt_is_all_unwanted_is_counted(command, four, tmp_path):
    for name, prompt in (("a.png", "a cat"), ("b.png", "a sofa cat::-1")):
        save(tmp_path / name, four[0], {"parameters": a1111(prompt)})
    assert "1 image had no prompt to follow" in command("score", tmp_path, "--model", "siglip2-base")[2]
