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
from dino_aesthetic.images.inputs import items_of, pixels_of

RANDOM = np.random.default_rng(0)


def picture(values):
    return Image.fromarray(np.clip(values, 0, 255).astype(np.uint8))


def problems(batch):
    return [state_of(signs, None).problem for signs in inspected(batch, None)[1].tolist()]


def as_jpeg(image):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=80)
    return Image.open(file)


def drawn(shape, *arguments, size=(512, 512), ground="black", **options):
    image = Image.new("RGB", size, ground)
    getattr(ImageDraw.Draw(image), shape)(*arguments, **options)
    return image


def scattered(count, side=512):
    return [(number * 97 % side, number * 211 % side) for number in range(count)]


def specked(values):
    values[[0, 70, 70, -1], [0, 30, 60, -1]] = [[0], [255], [0], [255]]
    return picture(values)


FAILED = {
    "near black": (picture(RANDOM.integers(3, size=(96, 96, 3))), "all black"),
    "grey": (Image.new("RGB", (96, 96), (128, 128, 128)), "one colour"),
    "green, as a VAE leaves it": (
        picture(RANDOM.integers(4, size=(512, 768, 3)) + np.array([20, 180, 40])),
        "one colour",
    ),
    "one stray pixel": (drawn("point", (40, 50), "red", size=(96, 96)), "all black"),
    "sixteen stray pixels": (drawn("point", scattered(16), "black", ground="white"), "one colour"),
    "a speck": (drawn("rectangle", (9, 9, 10, 10), "white"), "all black"),
    "strays on a VAE's grey": (specked(RANDOM.integers(125, 131, size=(200, 96, 3))), "one colour"),
    "clear": (Image.new("RGBA", (64, 64)), "one colour"),
    "noise": (picture(RANDOM.integers(256, size=(96, 96, 3))), "pure noise"),
    "large noise": (picture(RANDOM.normal(128, 40, (1024, 768, 3))), "pure noise"),
    "grey noise": (picture(RANDOM.normal(60, 10, (256, 256))), "pure noise"),
    "noise as JPEG": (as_jpeg(picture(RANDOM.integers(256, size=(512, 512, 3)))), "pure noise"),
}
SOUND = {
    "night": picture(skimage.data.rocket() * 0.08),
    "logo on white": drawn("ellipse", (20, 20, 44, 44), "red", size=(1024, 1024), ground="white"),
    "far moon": drawn("ellipse", (300, 90, 303, 93), "white"),
    "upright line": drawn("line", (200, 0, 200, 511), "black", ground="white"),
    "dash": drawn("line", (200, 90, 207, 90), "white"),
    "slanted stroke": drawn("line", (200, 90, 207, 97), "white"),
    "one small letter": drawn("text", (9, 9), "i", "black", ground="white"),
    "few stars": drawn("point", scattered(17), "white"),
    "dotted line": drawn("point", [(9, row) for row in range(0, 512, 8)], "white"),
    "pixel art": drawn("point", [(12, 14), (19, 14)], "yellow", size=(32, 32)),
    "faintest gradient": picture(np.linspace(120, 130, 512)[None].repeat(512, 0)),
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


def test_spare_pictures_are_real():
    assert not [name for name, image in SOUND.items() if problems(pixels_of(image)[None]) != [""]]


def test_frames_in_one_batch_are_told_apart_in_either_order_of_memory():
    images = [SOUND["few stars"], FAILED["a speck"][0], SOUND["dash"], FAILED["sixteen stray pixels"][0]]
    batch = torch.stack([pixels_of(image) for image in images])
    for order in (torch.contiguous_format, torch.channels_last):
        assert problems(batch.contiguous(memory_format=order)) == ["", "all black", "", "one colour"]


def test_of_the_rated_images_only_four_black_frames_fail(human_data):
    found = [problem for item in items_of(human_data) for problem in problems(item.pixels()[None])]
    assert [problem for problem in found if problem] == ["all black"] * 4
