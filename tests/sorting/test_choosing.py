import csv
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from material import drawing
from outputs import comfy_graph, save
from PIL import Image

from dino_aesthetic.images.inputs import content_key
from dino_aesthetic.selection.verdict import Verdict
from dino_aesthetic.sorting.choosing import Reason, Rules, choose
from dino_aesthetic.sorting.duplicates import find_copies
from dino_aesthetic.sorting.headers import Header, read_header
from dino_aesthetic.sorting.origin import Origin
from dino_aesthetic.sorting.survey import Shot


def copies_among(paths):
    paths = list(paths)
    shots = [Shot(path, read_header(path), Verdict(0.0), content_key(path)) for path in paths]
    return {paths[copy].name: paths[original].name for copy, original in find_copies(shots).items()}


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
    assert not find_copies(shots)


def test_two_seeds_are_not_copies_however_alike(tmp_path):
    pictures = (drawing(0), drawing(0).point(lambda level: level + 1))
    paths = [
        save(tmp_path / f"{at}.png", each, {"prompt": comfy_graph("a", at)})
        for at, each in enumerate(pictures)
    ]
    assert not copies_among(paths)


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
    competing = [each for each in outcomes if each.reason in (Reason.PICKED, Reason.OUTRANKED)]
    sound = {shot.key for shot in shots if not shot.verdict.problem}
    assert sorted(each.shot.key for each in competing) == sorted(sound)
    groups = {}
    for each in outcomes:
        if each.reason is not Reason.COPY:
            name = per and ((per == "prompt" and each.shot.header.origin.prompt) or each.source.parent)
            groups.setdefault(name, []).append(each)
    for group in groups.values():
        wanted = rules.keep or math.ceil(amount * len(group))
        best = sorted((each.score for each in group if not each.shot.verdict.problem), reverse=True)
        assert [each.score for each in group if each.reason is Reason.PICKED] == best[:wanted]


@pytest.mark.parametrize(
    "rules", [{}, {"keep": 0}, {"share": 10}, {"keep": 1, "per": "day"}, {"min_score": 1, "per": "prompt"}]
)
def test_rules_that_make_no_sense_are_refused(rules):
    with pytest.raises(ValueError):
        Rules(**rules)
