import io
import json
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from material import drawing
from outputs import a1111, save
from PIL import Image

from dino_aesthetic.sorting.containers import UnsupportedError
from dino_aesthetic.sorting.headers import read_header
from dino_aesthetic.sorting.stars import Stars, starred, stars_in

KINDS = [("PNG", "RGB"), ("PNG", "P"), ("JPEG", "RGB"), ("JPEG", "L"), ("WEBP", "RGB"), ("WEBP", "RGBA")]


def exiftool(*arguments):
    if not shutil.which("exiftool"):
        pytest.skip("exiftool is not on PATH")
    return subprocess.check_output(["exiftool", "-q", *map(str, arguments)], text=True)


def tags(path):
    return json.loads(exiftool("-j", "-G1", "-validate", "-all", path))[0]


def encoded(kind, mode="RGB", size=(20, 20), **options):
    picture, data = drawing(1, size=size).convert(mode), io.BytesIO()
    if mode == "RGBA":
        picture.putalpha(picture.getchannel("R"))
    picture.save(data, kind, **options)
    return data.getvalue()


@given(st.sampled_from(KINDS), st.tuples(*[st.integers(1, 40)] * 2), st.booleans(), st.floats(0, 100))
def test_pixels_stay_and_new_stars_replace_old_ones(kind, size, lossless, percentile):
    data, stars = encoded(*kind, size, lossless=lossless), Stars.of(percentile)
    once = starred(data, stars)
    assert Image.open(io.BytesIO(once)).tobytes() == Image.open(io.BytesIO(data)).tobytes()
    assert stars_in(once) == stars and stars_in(data) is None
    again = starred(once, Stars(1.0))
    assert stars_in(again) == Stars(1.0) and again.count(b"xmp:Rating") == 1


@pytest.mark.parametrize("extension", ["png", "jpg", "webp"])
def test_exiftool_reads_the_stars_and_finds_no_fault(tmp_path, extension):
    path = save(tmp_path / f"a.{extension}", texts={"parameters": a1111("雪の狐", 4)})
    exiftool("-overwrite_original", "-XMP:Subject=foxes", "-XMP:Rating=0", path)
    before, header = tags(path), read_header(path)
    path.write_bytes(starred(path.read_bytes(), Stars.of(71.5)))
    after = tags(path)
    assert (after["XMP-xmp:Rating"], after["XMP-dino:Aesthetic_score"]) == (4, 7.15)
    assert after.get("PNG:Aesthetic_score") == (7.15 if extension == "png" else None)
    assert after["XMP-dc:Subject"] == "foxes" and read_header(path) == header
    assert after["ExifTool:Validate"] == before["ExifTool:Validate"]


@pytest.mark.parametrize("extension", ["png", "jpg", "webp"])
@pytest.mark.parametrize("rating", ["XMP:Rating=2", "XMP:Rating=-1", "EXIF:Rating=2"])
def test_a_persons_rating_is_kept_even_over_one_of_ours(tmp_path, extension, rating):
    path = save(tmp_path / f"a.{extension}")
    if rating.startswith("XMP"):
        path.write_bytes(starred(path.read_bytes(), Stars.of(50)))
    exiftool("-overwrite_original", f"-{rating}", path)
    path.write_bytes(starred(path.read_bytes(), Stars.of(99)))
    found = tags(path)
    assert [value for name, value in found.items() if name.endswith(":Rating")] == [int(rating.split("=")[1])]
    assert found["XMP-dino:Aesthetic_score"] == 9.9


def test_a_rating_in_a_sidecar_is_not_contradicted(tmp_path):
    exiftool("-XMP:Rating=1", tmp_path / "a.xmp")
    assert b"Rating" not in starred(encoded("PNG"), Stars.of(99, [tmp_path / "a.xmp"]))


@pytest.mark.parametrize("data", [encoded("BMP"), encoded("JPEG", xmp=b"<unclosed")], ids=["bmp", "bad xmp"])
def test_a_file_that_cant_take_stars_says_so(data):
    with pytest.raises(UnsupportedError):
        starred(data, Stars.of(50))
