"""An image is taken when it is yielded. What its lender does next changes nothing."""

import numpy as np
import pytest
import torch
from material import drawing, drawings
from PIL import Image

from dino_aesthetic import rank_clips
from dino_aesthetic.embedding import stages

IMAGES = drawings(6, 300)


def through_one_buffer(kind):
    buffer = torch.empty_like(IMAGES[0])
    picture = Image.new("RGB", (96, 96))
    for image in IMAGES:
        buffer.copy_(image)
        picture.paste(Image.fromarray((image * 255).round().byte().numpy()))
        yield {"tensor": buffer, "array": buffer.numpy(), "pil": picture}[kind]


@pytest.fixture(params=["cpu", "host to accelerator", "on the accelerator"])
def route(request, monkeypatch):
    if request.param == "host to accelerator":
        monkeypatch.setattr(stages, "is_accelerated", lambda _: True)
    elif request.param != "cpu":
        request.getfixturevalue("as_on_a_gpu")


@pytest.mark.parametrize("kind", ["tensor", "array", "pil"])
def test_a_reused_buffer_scores_as_its_frames_do_and_leaves_the_cache_right(scorer, encoded, route, kind):
    with encoded(scorer):
        found, cached = scorer.score(through_one_buffer(kind)), scorer.score(IMAGES)
    with encoded(scorer):
        expected = scorer.score(IMAGES)
    assert len(expected.unique()) == 6
    assert torch.allclose(found, expected, atol=0.02) and torch.allclose(cached, expected, atol=1e-3)


@pytest.mark.parametrize("kind", ["tensor", "array", "pil"])
def test_results_hold_the_frames_that_were_scored(scorer, kind):
    def levels(image):
        return np.asarray(image) / (255 if kind == "pil" else 1)

    ranking = scorer.rank(through_one_buffer(kind))
    judged = [image for image, _ in scorer.judge(through_one_buffer(kind))]
    assert all(
        np.allclose(levels(image), IMAGES[index])
        for image, index in zip(ranking.images, ranking.indices, strict=True)
    )
    assert np.allclose(levels(judged[0]), IMAGES[0])


def test_a_taste_learns_from_each_frame_of_an_animation(scorer, tmp_path):
    from PIL import ImageSequence

    drawing(0).save(tmp_path / "a.png", save_all=True, append_images=[drawing(1), drawing(2)])
    assert len(scorer.learn_taste(liked=ImageSequence.Iterator(Image.open(tmp_path / "a.png")))) == 3
    assert len(scorer.learn_taste(ratings=zip(through_one_buffer("tensor"), range(6), strict=True))) == 6


def test_clips_through_one_buffer(scorer):
    buffer = torch.empty_like(IMAGES[:2])
    ranking = rank_clips((buffer.copy_(clip) for clip in IMAGES.split(2)), scorer)
    assert all(
        torch.equal(clip, IMAGES.split(2)[index])
        for clip, index in zip(ranking.images, ranking.indices, strict=True)
    )


def test_read_ahead_is_bounded_in_bytes(scorer, monkeypatch):
    monkeypatch.setattr(stages, "is_accelerated", lambda _: True)
    monkeypatch.setattr(scorer.backbone, "chunk", 64)
    monkeypatch.setattr(stages, "HELD_BYTES", 3 * IMAGES[0].nbytes)
    done, leads = [], []

    def images():
        for number in range(30):
            leads.append(number - sum(done))
            yield IMAGES[number % 6].clone()

    assert len(scorer.score(images(), done.append)) == 30 and max(leads) <= 7


def test_a_gradient_is_not_dropped_in_silence(scorer):
    with pytest.warns(UserWarning, match="add nothing to a loss"):
        scorer.score(IMAGES[:1].clone().requires_grad_())
