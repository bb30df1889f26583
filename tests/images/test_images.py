"""Images as people have them score as their plain equivalents do."""

import io
import os
import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image

from dino_aesthetic import EncodedImage, ImageArray, ImageError
from dino_aesthetic.images.folders import find_images


@pytest.fixture(scope="module")
def plain(photos):
    return photos[1].resize((150, 100))


def same(scorer, image, plain, tolerance=2e-3):
    return float(scorer.score(image)) == pytest.approx(float(scorer.score(plain)), abs=tolerance)


@pytest.mark.parametrize(
    "name", ["a.png", "B.PNG", "é, ü x.tiff", "a.bmp", "a.webp", "a.gif", "a.JPG", "a.avif"]
)
def test_formats(scorer, plain, tmp_path, name):
    plain.save(tmp_path / name)
    assert same(scorer, tmp_path, np.array(Image.open(tmp_path / name).convert("RGB")))


@pytest.mark.parametrize(
    ("mode", "name"), [("L", "a.png"), ("1", "a.png"), ("P", "a.png"), ("CMYK", "a.tiff")]
)
def test_modes(scorer, plain, tmp_path, mode, name):
    converted = plain.convert(mode)
    converted.save(tmp_path / name)
    assert same(scorer, tmp_path / name, converted.convert("RGB")) and same(
        scorer, converted, converted.convert("RGB")
    )


@pytest.mark.parametrize("name", ["a.png", "a.tiff"])
def test_sixteen_bits_are_scaled(scorer, plain, tmp_path, name):
    grey = np.array(plain.convert("L"))
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / name)
    assert same(scorer, tmp_path / name, grey)


def test_transparency_lies_over_white(scorer, plain, tmp_path):
    clear = plain.copy()
    clear.putalpha(Image.linear_gradient("L").resize(plain.size))
    keyed = plain.convert("P")
    keyed.info["transparency"] = keyed.getpixel((75, 50))
    for image in (clear, clear.convert("LA"), keyed):
        image.save(tmp_path / "a.png")
        rgba = image.convert("RGBA")
        over_white = Image.alpha_composite(Image.new("RGBA", plain.size, "white"), rgba).convert("RGB")
        for form in (tmp_path / "a.png", image, np.array(rgba), np.array(rgba) / 255):
            assert same(scorer, form, over_white)


@pytest.mark.parametrize("name", ["a.png", "a.tiff", "a.webp"])
def test_exif_turns_the_image(scorer, plain, tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    plain.transpose(Image.Transpose.ROTATE_90).save(tmp_path / name, exif=exif, lossless=True)
    assert same(scorer, tmp_path / name, plain) and same(scorer, Image.open(tmp_path / name), plain)


@pytest.mark.parametrize("name", ["a.png", "a.webp"])
def test_an_animation_scores_its_first_frame(scorer, plain, tmp_path, name):
    plain.save(tmp_path / name, save_all=True, append_images=[plain.rotate(90)], lossless=True)
    assert same(scorer, tmp_path / name, plain)


FORMS = {
    "uint8": lambda x: x,
    "channels first": lambda x: x.permute(2, 0, 1).contiguous(),
    "float16": lambda x: (x / 255).half(),
    "bfloat16": lambda x: (x / 255).bfloat16(),
    "float64 batch": lambda x: (x.double() / 255)[None].numpy(),
    "uint16": lambda x: x.numpy().astype(">u2") * np.uint16(257),
    "strided": lambda x: x.repeat_interleave(2, dim=1)[:, ::2],
    "reversed": lambda x: x.flip(2).numpy()[:, :, ::-1],
    "with a gradient": lambda x: (x / 255).requires_grad_(),
    "stated range": lambda x: ImageArray(x / 127.5 - 1, value_range=(-1, 1)),
    "stated integers": lambda x: ImageArray(x.long(), value_range=(0, 255)),
}


@pytest.mark.filterwarnings("ignore:These images require a gradient")
@pytest.mark.parametrize("form", FORMS)
def test_arrays(scorer, plain, form):
    assert same(scorer, FORMS[form](torch.from_numpy(np.array(plain))), plain)


def test_values_slightly_outside_are_clamped_and_the_input_is_untouched(scorer, batch):
    over = batch[:1] * 1.2 - 0.1
    before = over.clone()
    assert same(scorer, over, over.clamp(0, 1)) and torch.equal(over, before)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (torch.rand(3, 64, 3), "layout='HWC' or 'CHW'"),
        (torch.rand(5, 64, 64), "layout='BHW'"),
        (torch.rand(64, 64, 3) * 255, "value_range"),
        (torch.rand(64, 64, 3) * 2 - 1, "value_range"),
        (np.ones((64, 64, 3), np.int64), "value_range"),
        (torch.rand(2, 16, 64, 64), "Decode latents"),
        (ImageArray(torch.rand(64, 64, 3), "CHW"), "doesn't fit"),
        (torch.rand(5, 1000, 3), "100:1"),
        (torch.zeros(1, 1, 3).expand(20000, 20000, 3), "170 million"),
        (None, "NoneType"),
        ("missing.png", "missing.png.*Check the path"),
        (EncodedImage(b"text", "notes.png"), "notes.png.*damaged"),
    ],
)
def test_what_cannot_be_told_is_refused(scorer, image, message):
    with pytest.raises(ImageError, match=message):
        scorer.score([image])


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("size", "message"),
    [((13100, 13100), "170 million"), ((90000, 90000), "170 million"), ((9000, 20), "100:1")],
)
def test_a_huge_file_is_refused_from_its_header(scorer, plain, size, message):
    file = io.BytesIO()
    plain.save(file, "PNG")
    data = bytearray(file.getvalue())
    data[16:24] = struct.pack(">II", *size)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(ImageError, match=message):
        scorer.score(EncodedImage(bytes(data)))


@pytest.mark.skipif(os.name == "nt", reason="links need special rights on Windows")
def test_folders_with_captions_hidden_files_and_loops(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / ".cache").mkdir()
    for name in ("b.png", "a.txt", "._b.png", ".cache/c.png", "sub/A.JPEG"):
        (tmp_path / name).touch()
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    (tmp_path / "itself").symlink_to(tmp_path / "itself")
    os.mkfifo(tmp_path / "pipe.png")
    assert list(find_images([tmp_path, tmp_path / "sub"])) == [
        tmp_path / "b.png",
        tmp_path / "sub" / "A.JPEG",
    ]
