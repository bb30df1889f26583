import hashlib
import io
import json
import shutil
import subprocess
import zlib

import pytest
from fake_host import ROOT
from hypothesis import given
from hypothesis import strategies as st
from material import drawing
from outputs import a1111, save
from PIL import Image

from dino_aesthetic.metadata.containers import UnsupportedError
from dino_aesthetic.metadata.headers import read_header
from dino_aesthetic.sorting.stars import Stars, starred, stars_in

SAVED = ROOT / "tests" / "metadata" / "saved"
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


def with_chunk(png, kind, body, before=b"IDAT"):
    at = png.index(before) - 4
    chunk = len(body).to_bytes(4, "big") + kind + body + zlib.crc32(kind + body).to_bytes(4, "big")
    return png[:at] + chunk + png[at:]


def raw_profile(name, content):
    """As ImageMagick writes it."""
    text = f"\n{name}\n{len(content):8}\n" + content.hex("\n", -36) + "\n"
    return b"zTXt", f"Raw profile type {name}\0\0".encode() + zlib.compress(text.encode())


def packet(rating, namespace="http://ns.adobe.com/xap/1.0/"):
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description rdf:about="" xmlns:a="{namespace}" a:Rating="{rating}"/></rdf:RDF></x:xmpmeta>'
    ).encode()


def exif(tag, value):
    block = Image.Exif()
    block[tag] = value
    return block.tobytes()


def ratings(path):
    """All that exiftool finds, in any place."""
    return exiftool("-a", "-s3", "-Rating", "-RatingPercent", path).split()


@given(st.sampled_from(KINDS), st.tuples(*[st.integers(1, 40)] * 2), st.booleans(), st.floats(0, 100))
def test_pixels_stay_and_new_stars_replace_old_ones(kind, size, lossless, percentile):
    data, stars = encoded(*kind, size, lossless=lossless), Stars.of(percentile)
    once = starred(data, stars)
    assert Image.open(io.BytesIO(once)).tobytes() == Image.open(io.BytesIO(data)).tobytes()
    assert stars_in(once) == stars and stars_in(data) is None
    again = starred(once, Stars(1.0))
    assert again == starred(data, Stars(1.0))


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


@pytest.mark.parametrize(
    ("extension", "rating"),
    [
        ("png", "XMP:Rating=2"),
        ("jpg", "XMP:Rating=-1"),
        ("webp", "EXIF:Rating=2"),
        ("png", "EXIF:RatingPercent=25"),
        ("jpg", "EXIF:RatingPercent=1"),
        ("jpg", "XMP-microsoft:RatingPercent=25"),
        ("webp", "XMP-xmp:RatingPercent=25"),
        ("png", "XMP-acdsee:Rating=2"),
    ],
)
def test_a_persons_rating_is_kept_even_over_one_of_ours(tmp_path, extension, rating):
    path = save(tmp_path / f"a.{extension}")
    path.write_bytes(starred(path.read_bytes(), Stars.of(50)))
    exiftool("-overwrite_original", f"-{rating}", path)
    path.write_bytes(starred(path.read_bytes(), Stars.of(99)))
    assert ratings(path) == [rating.split("=")[1]]
    assert stars_in(path.read_bytes()) == Stars(9.9, rate=False)


def test_a_rating_of_ours_that_a_person_confirmed_stays(tmp_path):
    path = tmp_path / "a.jpg"
    path.write_bytes(starred(encoded("JPEG"), Stars.of(50)))
    exiftool("-overwrite_original", "-XMP-microsoft:RatingPercent=50", path)
    path.write_bytes(starred(path.read_bytes(), Stars.of(99)))
    assert ratings(path) == ["3", "50"]


CHUNKS = {
    "raw xmp": raw_profile("xmp", packet(2)),
    "raw xmp from Windows": raw_profile("xmp", packet(2, "http://ns.microsoft.com/photo/1.0/")),
    "raw exif": raw_profile("exif", exif(18246, 2)),
    "raw APP1 with exif": raw_profile("APP1", exif(18249, 2)),
    "raw APP1 with xmp": raw_profile("APP1", b"http://ns.adobe.com/xap/1.0/\0" + packet(2)),
    "eXIf": (b"eXIf", exif(18246, 2)[6:]),
}


@pytest.mark.parametrize("before", [b"IDAT", b"IEND"])
@pytest.mark.parametrize("name", CHUNKS)
def test_a_rating_anywhere_in_a_png_is_the_only_one(tmp_path, name, before):
    data = starred(with_chunk(encoded("PNG"), *CHUNKS[name], before), Stars.of(99))
    assert stars_in(data) == Stars(9.9, rate=False) and CHUNKS[name][1] in data
    assert data.find(b"Raw profile type xmp") < data.find(b"XML:com.adobe.xmp")
    (tmp_path / "a.png").write_bytes(data)
    assert ratings(tmp_path / "a.png") == ["2"]


@pytest.mark.parametrize(
    "chunk",
    [raw_profile("xmp", packet(0)), raw_profile("exif", exif(18249, 0)), raw_profile("exif", b"junk")],
)
def test_metadata_without_a_rating_is_no_obstacle(chunk):
    assert stars_in(starred(with_chunk(encoded("PNG"), *chunk), Stars.of(99))) == Stars(9.9)


@pytest.mark.parametrize(
    "sidecar", [packet(1), packet(25, "http://ns.microsoft.com/photo/1.0/"), packet(1)[:-9]]
)
def test_a_rating_in_a_sidecar_is_not_contradicted(tmp_path, sidecar):
    (tmp_path / "a.xmp").write_bytes(sidecar)
    for data in (encoded("PNG"), starred(encoded("PNG"), Stars.of(50))):
        assert b"Rating" not in starred(data, Stars.of(99, [tmp_path / "a.xmp"]))
    (tmp_path / "a.xmp").write_bytes(packet(0))
    assert Stars.of(99, [tmp_path / "a.xmp"]).rate


def test_another_tools_score_is_kept():
    data = with_chunk(encoded("PNG"), b"tEXt", b"aesthetic_score\0" + b"5.43")
    for percentile in (99, 10):
        data = starred(data, Stars.of(percentile))
        assert Image.open(io.BytesIO(data)).text["aesthetic_score"] == "5.43"
        assert stars_in(data) == Stars.of(percentile) and data.count(b"aesthetic_score\0") == 1


def test_starring_again_adds_nothing_to_anothers_xmp():
    once = starred(encoded("JPEG", xmp=packet(4, "urn:other")), Stars.of(50))
    assert starred(starred(once, Stars.of(99)), Stars.of(50)) == once and b'a:Rating="4"' in once


def test_a_plain_file_gets_the_bytes_that_release_0_2_gave_it():
    """`pick` knows its earlier copies by making them again."""
    files = [SAVED / "ComfyUI_00003_.png", SAVED / "clip_00002_.webp", ROOT / "examples/images/cat.jpg"]
    made = b"".join(starred(path.read_bytes(), Stars(7.15, rate)) for path in files for rate in (True, False))
    assert hashlib.sha256(made).hexdigest()[:16] == "bb2459008c468d5a"


UNFIT = {
    "bmp": encoded("BMP"),
    "bad xmp": encoded("JPEG", xmp=b"<unclosed"),
    "bad raw xmp": with_chunk(encoded("PNG"), *raw_profile("xmp", packet(2)[:-9])),
    "two packets": with_chunk(starred(encoded("PNG"), Stars(1)), b"tEXt", b"XML:com.adobe.xmp\0" + packet(2)),
}


@pytest.mark.parametrize("data", UNFIT.values(), ids=UNFIT)
def test_a_file_that_cant_take_stars_says_so(data):
    with pytest.raises(UnsupportedError):
        starred(data, Stars.of(50))
