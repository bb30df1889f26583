import csv
import math
from pathlib import Path

import numpy as np
import pytest
from fake_host import ROOT
from hypothesis import given
from hypothesis import strategies as st
from material import drawing
from outputs import comfy_graph, save
from PIL import Image, ImageDraw, ImageFont

from dino_aesthetic.images.inputs import content_key
from dino_aesthetic.metadata.headers import Header, read_header
from dino_aesthetic.metadata.origin import Origin
from dino_aesthetic.selection.verdict import Verdict
from dino_aesthetic.sorting.choosing import Reason, Rules, choose
from dino_aesthetic.sorting.pictures import pictures_of
from dino_aesthetic.sorting.survey import Shot


def copies_among(paths):
    paths = list(paths)
    shots = [Shot(path, read_header(path), Verdict(0.0), content_key(path)) for path in paths]
    return {copy.path.name: each.shot.path.name for each in pictures_of(shots, None) for copy in each.copies}


def test_the_file_with_its_workflow_stands_for_a_picture_and_then_the_largest(tmp_path, photos):
    picture = photos[0]
    others = [
        save(tmp_path / "small.jpg", picture.resize((160, 160)), quality=70),
        save(tmp_path / "large.jpg", picture.resize((800, 800))),
        save(tmp_path / "same.webp", picture),
    ]
    assert copies_among(others) == {"small.jpg": "large.jpg", "same.webp": "large.jpg"}
    original = save(tmp_path / "made.png", picture, {"prompt": comfy_graph("an astronaut")})
    assert copies_among([*others, original]) == {path.name: "made.png" for path in others}


def test_a_retouch_a_stretch_and_faint_textures_are_pictures_of_their_own(tmp_path, photos):
    retouched = photos[0].copy()
    retouched.paste(photos[1].resize((40, 40)), (200, 90))
    random = np.random.default_rng(0)
    textures = [Image.fromarray(random.integers(100, 140, (192, 192), np.uint8)) for _ in range(4)]
    pictures = [photos[0], retouched, photos[0].resize((512, 300)), *textures]
    assert not copies_among(save(tmp_path / f"{at}.png", each) for at, each in enumerate(pictures))


def test_a_grainy_version_does_not_stand_for_the_clean_one(tmp_path, photos, scorer):
    clean = np.asarray(photos[1])
    grainy = (clean + np.random.default_rng(0).normal(0, 25, clean.shape)).clip(0, 255).astype(np.uint8)
    paths = [save(tmp_path / f"{at}.png", Image.fromarray(each)) for at, each in enumerate((clean, grainy))]
    shots = [
        Shot(path, read_header(path), verdict, content_key(path)) for path, verdict in scorer.judge(paths)
    ]
    assert len(pictures_of(shots, None)) == 2


def test_two_seeds_are_not_copies_however_alike(tmp_path):
    pictures = (drawing(0), drawing(0).point(lambda level: level + 1))
    paths = [
        save(tmp_path / f"{at}.png", each, {"prompt": comfy_graph("a", at)})
        for at, each in enumerate(pictures)
    ]
    assert not copies_among(paths)


def lettered(picture, text, size, at=(8, 8)):
    picture = picture.copy()
    ImageDraw.Draw(picture).text(at, text, "black", ImageFont.load_default(size))
    return picture


@pytest.mark.parametrize("extension", ["png", "jpg", "webp"])
def test_a_signature_or_another_letter_makes_another_picture(tmp_path, photos, extension):
    card = Image.new("RGB", (900, 600), "wheat")
    card.paste("navy", (0, 0, 900, 150))
    pictures = [photos[0], lettered(photos[0], "2024", 9, (60, 20))]
    pictures += [lettered(card, f"Table {letter}", 16, (400, 300)) for letter in "EFOQ"]
    assert not copies_among(save(tmp_path / f"{at}.{extension}", each) for at, each in enumerate(pictures))


def test_the_known_different_pictures_all_stay():
    folder = ROOT.parent / "shared" / "cases" / "different"
    if not folder.is_dir():
        pytest.skip("the sample files are not here")
    assert len(list(folder.iterdir())) == 6 and not copies_among(folder.iterdir())


def test_transparency_must_agree(tmp_path):
    source = drawing(0)
    source.paste("white", (0, 0, 40, 96))
    paths = [save(tmp_path / "source.png", source), save(tmp_path / "opaque.tif", source.convert("RGBA"))]
    for name, width in (("cut.png", 40), ("less.png", 20), ("cut.webp", 40)):
        cut_out = source.convert("RGBA")
        cut_out.paste((0, 0, 0, 0), (0, 0, width, 96))
        paths.append(save(tmp_path / name, cut_out, lossless=True))
    assert sorted(map(sorted, copies_among(paths).items())) == [
        ["cut.png", "cut.webp"],
        ["opaque.tif", "source.png"],
    ]


def test_every_frame_must_agree(tmp_path):
    clips = {"still.png": [], "one.png": [1], "other.png": [2], "longer.png": [1, 2], "one.webp": [1]}
    paths = [
        save(
            tmp_path / name, drawing(0), save_all=True, append_images=list(map(drawing, rest)), lossless=True
        )
        for name, rest in clips.items()
    ]
    assert copies_among(paths) == {"one.webp": "one.png"}


def test_a_thumbnail_does_not_join_two_pictures_that_it_cannot_tell_apart(tmp_path, photos):
    large = photos[0].resize((1024, 1024))
    paths = [save(tmp_path / f"{text}.png", lettered(large, text, 9, (120, 40))) for text in "EF"]
    paths.append(save(tmp_path / "small.png", large.resize((128, 128)), {"prompt": comfy_graph("a")}))
    assert len(copies_among(paths)) == 1


def outcomes_of(paths, scores, **rules):
    shots = [
        Shot(path, read_header(path), Verdict(score, 10 * score), content_key(path))
        for path, score in zip(paths, scores, strict=True)
    ]
    return {each.source.stem: (each.reason.value, each.score) for each in choose(shots, Rules(**rules))}


def test_copies_compete_with_their_best_score_and_a_clearly_better_one_is_kept(tmp_path, photos):
    small = save(tmp_path / "small.png", photos[0].resize((200, 200)), {"prompt": comfy_graph("a")})
    paths = [small, save(tmp_path / "large.png", photos[0]), save(tmp_path / "third.png", photos[1])]
    assert outcomes_of(paths, [6.5, 3.9, 5.5], keep=1)["small"] == ("picked", 6.5)
    assert outcomes_of(paths, [3.9, 6.5, 5.5], min_percentile=60)["large"] == ("picked", 6.5)
    assert outcomes_of(paths, [5.3, 5.7, 5.5], keep=1)["small"] == ("picked", 5.7)


def test_a_slow_fade_does_not_chain_into_one_picture(tmp_path):
    frames = [Image.blend(drawing(0), drawing(1), step / 99) for step in range(100)]
    copies = copies_among(save(tmp_path / f"{at}.bmp", frame) for at, frame in enumerate(frames))
    assert copies and all(abs(int(copy[:-4]) - int(original[:-4])) < 25 for copy, original in copies.items())


def test_real_generations_of_one_prompt_differ_and_their_re_saves_do_not(human_data, tmp_path):
    folder = human_data / "generations"
    with (folder / "images.csv").open() as table:
        paths = [folder / row["image"] for row in csv.DictReader(table) if "sd1.5" in row["image"]][::3]
    paths = paths[:60]
    halves = [save(tmp_path / f"half {path.name}", Image.open(path).reduce(2), quality=70) for path in paths]
    assert len(paths) == 60
    assert copies_among(paths + halves) == {f"half {path.name}": path.name for path in paths}


FILES = st.lists(
    st.tuples(st.integers(0, 9), st.sampled_from(["fox", "hare", None]), st.integers(-3, 3), st.booleans()),
    min_size=1,
    max_size=14,
)


@given(FILES, st.sampled_from([None, "prompt", "folder"]), st.sampled_from([1, 3, 0.5, 1.0]))
def test_each_group_gives_its_best_pictures_once(files, per, amount):
    shots = [
        Shot(
            Path(f"{at % 2}/{at}.png"),
            Header((64, 64), "PNG", Origin(prompt)),
            Verdict(score, problem="all black" if failed else ""),
            bytes([picture]),
            np.random.default_rng(picture).bytes(1728),
        )
        for at, (picture, prompt, score, failed) in enumerate(files)
    ]
    rules = Rules(per=per, **{"keep" if isinstance(amount, int) else "share": amount})
    outcomes = choose(shots, rules)
    assert sorted(each.source for each in outcomes) == sorted(shot.path for shot in shots)

    def group_of(shot):
        return per and ((per == "prompt" and shot.header.origin.prompt) or shot.path.parent)

    by_path, groups = {shot.path: shot for shot in shots}, {}
    for each in outcomes:
        if each.reason in (Reason.PICKED, Reason.OUTRANKED):
            groups.setdefault(group_of(each.shot), []).append(each)
            copies = [by_path[path] for path in (each.source, *each.copies)]
            assert {shot.key for shot in copies} == {each.shot.key}
            assert len({shot.header.origin.prompt for shot in copies} - {None}) <= 1
            assert each.score == max(shot.verdict.score for shot in copies)
            for shot in copies:  # only one that has lost its prompt may leave its group
                assert group_of(shot) == group_of(each.shot) or (
                    per == "prompt" and not shot.header.origin.prompt
                )
    for group in groups.values():
        assert len({(each.shot.key, each.shot.header.origin.prompt) for each in group}) == len(group)
        wanted = rules.keep or math.ceil(amount * len(group))
        best = sorted((each.score for each in group), reverse=True)
        assert [each.score for each in group if each.reason is Reason.PICKED] == best[:wanted]


@pytest.mark.parametrize(
    "rules", [{}, {"keep": 0}, {"share": 10}, {"keep": 1, "per": "day"}, {"min_score": 1, "per": "prompt"}]
)
def test_rules_that_make_no_sense_are_refused(rules):
    with pytest.raises(ValueError):
        Rules(**rules)
