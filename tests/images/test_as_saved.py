"""Files with colour profiles, odd metadata and newer formats."""

import io
import sys

import numpy as np
import pytest
from material import SRGB, cmyk_profile, wide_profile
from PIL import Image, ImageCms, PngImagePlugin
from processes import run_python

from dino_aesthetic import EncodedImage


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return EncodedImage(file.getvalue())


@pytest.fixture(scope="module")
def plain(photos):
    return photos[2].resize((150, 100))


@pytest.mark.parametrize(
    ("mode", "kind", "profile"),
    [
        ("RGB", "PNG", wide_profile()),
        ("RGBA", "PNG", wide_profile()),
        ("P", "PNG", wide_profile()),
        ("CMYK", "TIFF", cmyk_profile()),
    ],
    ids=["wide", "with alpha", "palette", "CMYK"],
)
def test_a_profile_gives_the_srgb_pictures_score(scorer, plain, mode, kind, profile):
    stored = plain.convert(mode)
    colours = stored if mode == "CMYK" else stored.convert("RGB")
    seen = ImageCms.profileToProfile(colours, io.BytesIO(profile), SRGB, outputMode="RGB")
    file = saved(stored, kind, icc_profile=profile)
    *ours, right, naive = scorer.score(
        [file, Image.open(io.BytesIO(file.data)), np.array(seen), np.array(stored.convert("RGB"))]
    ).tolist()
    assert ours == pytest.approx([right] * 2, abs=1e-3) and abs(right - naive) > 5e-3


def comment(size):
    info = PngImagePlugin.PngInfo()
    info.add_text("workflow", "x" * size, zip=True)
    return info


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("PNG", {"exif": b"Exif\0\0not a TIFF header"}),
        ("WEBP", {"exif": b"not a TIFF header", "lossless": True}),
        ("PNG", {"pnginfo": comment(3 << 20)}),
        ("PNG", {"icc_profile": b"junk"}),
        ("PNG", {"icc_profile": SRGB.tobytes()}),
    ],
    ids=["PNG EXIF", "WebP EXIF", "large workflow", "junk profile", "sRGB profile"],
)
def test_odd_metadata_changes_nothing(scorer, plain, kind, options):
    assert float(scorer.score(saved(plain, kind, **options))) == pytest.approx(
        float(scorer.score(plain)), abs=1e-3
    )


@pytest.fixture
def mixed(plain, tmp_path):
    import pillow_heif
    import pillow_jxl  # noqa: F401

    plain.save(tmp_path / "a.png")
    pillow_heif.from_pillow(plain).save(tmp_path / "b.HEIC", quality=-1, chroma=444)
    plain.save(tmp_path / "c.jxl", lossless=True)
    return tmp_path


def test_heic_and_jpeg_xl_are_read(scorer, mixed):
    scores = scorer.score(mixed).tolist()
    assert scores == pytest.approx([scores[0]] * 3, abs=0.15)


def test_without_a_decoder_they_are_named_and_counted(mixed):
    (mixed / "d.exr").write_text("no decoder")
    (mixed / "a.txt").write_text("a caption")
    code = (
        "import sys; sys.modules.update(pillow_heif=None, pillow_jxl=None); "
        "from dino_aesthetic.cli import main; sys.exit(main())"
    )
    run = run_python(code, "score", mixed)
    assert run.returncode == 1 and len(run.stdout.splitlines()) == 2
    for words in ("b.HEIC", "c.jxl", "[formats]", "d.exr", "3 could not be used", "1 .txt"):
        assert words in run.stderr


def test_python_names_a_picture_that_it_passes_over(scorer, plain, tmp_path):
    plain.save(tmp_path / "a.png")
    (tmp_path / "b.cr2").write_text("no decoder")
    with pytest.warns(UserWarning, match=r"b\.cr2.*Export it"):
        assert len(scorer.score(tmp_path)) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's gauge of peak memory")
def test_huge_transparent_files_take_little_memory(tmp_path):
    for number in range(2):
        Image.linear_gradient("L").rotate(90 * number).resize((8192, 8192)).convert("RGBA").save(
            tmp_path / f"{number}.png", compress_level=1
        )
    code = (
        "import re, sys, torch; from dino_aesthetic import Scorer\n"
        "scorer = Scorer.load(); scorer.score(torch.eye(9))\n"
        "peak = lambda: int(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])\n"
        "before = peak(); scorer.score(sys.argv[1]); print(peak() - before)"
    )
    run = run_python(code, tmp_path)
    assert run.returncode == 0, run.stderr
    assert int(run.stdout) < 800_000
