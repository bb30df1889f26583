"""Blank and noise frames fail under every head, and spare pictures don't."""

import io

import numpy as np
import pytest
import skimage.data
import torch
from material import published_head
from PIL import Image, ImageDraw

from dino_aesthetic import FailedImageWarning, Scorer
from dino_aesthetic.images.failures import inspected, state_of
from dino_aesthetic.images.inputs import items_of

RANDOM = np.random.default_rng(0)


def picture(values):
    return Image.fromarray(np.clip(values, 0, 255).astype(np.uint8))


def as_jpeg(image):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=80)
    return Image.open(file)


def logo():
    image = Image.new("RGB", (1024, 1024), "white")
    ImageDraw.Draw(image).ellipse((20, 20, 44, 44), "red")
    return image


FAILED = {
    "near black": (picture(RANDOM.integers(3, size=(96, 96, 3))), "all black"),
    "grey": (Image.new("RGB", (96, 96), (128, 128, 128)), "one colour"),
    "green, as a VAE leaves it": (
        picture(RANDOM.integers(4, size=(512, 768, 3)) + np.array([20, 180, 40])),
        "one colour",
    ),
    "clear": (Image.new("RGBA", (64, 64)), "one colour"),
    "noise": (picture(RANDOM.integers(256, size=(96, 96, 3))), "pure noise"),
    "large noise": (picture(RANDOM.normal(128, 40, (1024, 768, 3))), "pure noise"),
    "grey noise": (picture(RANDOM.normal(60, 10, (256, 256))), "pure noise"),
    "noise as JPEG": (as_jpeg(picture(RANDOM.integers(256, size=(512, 512, 3)))), "pure noise"),
}
SOUND = {
    "night": picture(skimage.data.rocket() * 0.08),
    "logo on white": logo(),
    "soft gradient": picture(np.linspace(120, 140, 512)[:, None].repeat(512, 1)),
    "stars": picture((RANDOM.random((512, 512)) < 0.01) * 255),
    "deep field": picture(skimage.data.hubble_deep_field()),
    "gravel": picture(skimage.data.gravel()),
    "grainy photograph": picture(skimage.data.chelsea() + RANDOM.normal(0, 60, (300, 451, 3))),
    "pinstripes": picture(np.tile([[0, 255]], (256, 128))),
}


@pytest.fixture(params=["shipped", "published"])
def any_scorer(request, scorer, tmp_path):
    torch.save(published_head(384), tmp_path / "head.pt")
    return scorer if request.param == "shipped" else Scorer.load(tmp_path / "head.pt", "cpu")


@pytest.mark.parametrize("name", FAILED)
def test_a_failed_frame_ranks_last(any_scorer, photos, name):
    image, problem = FAILED[name]
    with pytest.warns(FailedImageWarning, match=f"position 0 failed .{problem}"):
        ranking = any_scorer.rank([image, *photos[:2]])
    assert ranking.indices[2] == 0 and ranking.problems == ["", "", problem]


def test_spare_pictures_are_real(scorer):
    assert not any(scorer.rank(list(SOUND.values())).problems)


def test_of_the_rated_images_only_four_black_frames_fail(human_data):
    states = [
        state_of(inspected(item.pixels()[None], None)[1][0].tolist(), None) for item in items_of(human_data)
    ]
    assert [state.problem for state in states if state] == ["all black"] * 4
