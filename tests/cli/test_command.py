import csv
import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from fake_host import ROOT
from material import published_head
from PIL import Image

from dino_aesthetic import Scorer


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(ROOT / "examples" / "images", tmp_path / "images"))


def test_every_format_gives_the_librarys_scores(command, scorer, folder):
    ranking = scorer.rank(folder)
    expected = pytest.approx(
        {str(path): float(score) for path, score in zip(ranking.images, ranking.scores, strict=True)},
        abs=1e-3,
    )
    rows = csv.DictReader(io.StringIO(command("score", folder, "--format", "csv")[1]))
    assert {row["path"]: float(row["score"]) for row in rows} == expected
    rows = map(json.loads, command("score", folder, "--format", "jsonl")[1].splitlines())
    assert {row["path"]: row["score"] for row in rows} == expected
    status, out, err = command("score", folder / "*.jpg")
    assert (status, err) == (0, "") and out.split()[:5] == ["rank", "score", "chance", "percentile", "path"]
    assert [line.split(maxsplit=4)[4] for line in out.splitlines()[1:]] == list(map(str, ranking.images))


def test_bad_files_are_named_and_the_rest_scored(command, folder):
    (folder / "cut.jpg").write_bytes((folder / "cat.jpg").read_bytes()[:9000])
    (folder / "empty.png").touch()
    Image.new("RGB", (40, 40)).save(folder / "black.png")
    status, out, err = command("score", folder, folder / "gone.png", "--format", "jsonl")
    assert status == 1 and all(name in err for name in ("cut.jpg", "empty.png", "gone.png", "black.png"))
    assert [json.loads(line)["problem"] for line in out.splitlines()] == ["all black"] + [None] * 6


def test_a_damaged_default_store_does_not_stop_a_run(command, folder, tmp_path, monkeypatch):
    (tmp_path / "store").write_text("not a database" * 20)
    monkeypatch.setenv("DINO_AESTHETIC_STORE", str(tmp_path / "store"))
    status, out, err = command("score", folder)
    assert status == 0 and len(out.splitlines()) == 7 and "Going on without it" in err


def test_no_images_is_an_error(command, tmp_path):
    status, out, err = command("score", tmp_path)
    assert (status, out) == (2, "") and "no images" in err


def test_a_name_like_a_formula_stays_text_and_still_opens(command, folder, monkeypatch):
    monkeypatch.chdir(folder)
    for name in ("=1+1.jpg", "@é, x.jpg", "-2.jpg"):
        shutil.copy("cat.jpg", name)
    paths = [row["path"] for row in csv.DictReader(io.StringIO(command("score", ".", "--format", "csv")[1]))]
    assert len(paths) == 9 and all(path[0] not in "=+-@" and Path(path).is_file() for path in paths)


def test_a_sheet_replaces_only_an_earlier_sheet_and_is_not_scored(command, folder):
    for _ in range(2):
        status, out, _ = command("score", folder, "--sheet", folder / "sheet.png")
        assert status == 0 and len(out.splitlines()) == 7
    assert Image.open(folder / "sheet.png").width > 800
    before = (folder / "cat.jpg").read_bytes()
    assert command("score", folder, "--sheet", folder / "cat.jpg")[0] == 2
    assert (folder / "cat.jpg").read_bytes() == before


def test_a_second_run_skips_the_backbone_even_after_renaming(command, scorer, folder, encoded, tmp_path):
    arguments = ("score", folder, "--device", "cpu", "--store", tmp_path / "store")
    command(*arguments)
    (folder / "cat.jpg").rename(folder / "dog.jpg")
    with encoded(scorer) as sizes:
        assert "dog.jpg" in command(*arguments)[1] and not sizes


@pytest.mark.parametrize(
    ("option", "count"),
    [(("--keep", 2), 2), (("--share", "50%"), 3), (("--min-score", 99), 0), (("--min-score", -99), 6)],
)
def test_pick_copies_the_best(command, scorer, folder, option, count):
    best = {path.name for path in scorer.rank(folder).images[:count]}
    for _ in range(2):
        assert command("pick", folder, "--to", folder / "best", *option)[0] == 0
        assert {path.name for path in (folder / "best").glob("*.jpg")} == best


def test_pick_overwrites_nothing(command, scorer, folder, tmp_path):
    best = scorer.rank(folder).best
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / best.name).write_text("mine")
    command("pick", folder, "--to", tmp_path / "out", "--keep", 1)
    assert (tmp_path / "out" / best.name).read_text() == "mine"
    assert (tmp_path / "out" / f"{best.stem} (2).jpg").read_bytes() == best.read_bytes()
    assert command("pick", folder, "--to", folder, "--keep", 1)[0] == 2


def test_calibrating_gives_a_published_head_percentiles(command, gallery, tmp_path):
    torch.save(published_head(384), tmp_path / "raw.pt")
    status, _, err = command(
        "pick", gallery[0], "--to", tmp_path / "x", "--min-percentile", 50, "--model", tmp_path / "raw.pt"
    )
    assert status == 2 and "calibrate" in err
    arguments = ("calibrate", gallery[0], "--model", tmp_path / "raw.pt", "-o", tmp_path / "mine.safetensors")
    assert command(*arguments)[0] == 0
    assert "--overwrite" in command(*arguments)[2]
    calibrated = Scorer.load(tmp_path / "mine.safetensors")
    assert torch.allclose(calibrated.score(gallery[0]), Scorer.load(tmp_path / "raw.pt").score(gallery[0]))
    assert len(calibrated.rank(gallery[0], min_percentile=75)) == 20
    personal = calibrated.with_taste(calibrated.learn_taste(ratings=gallery[1]))
    assert len(personal.rank(gallery[0], min_percentile=75)) == pytest.approx(20, abs=1)


@pytest.mark.parametrize("kind", ["csv", "table"])
def test_a_sheet_is_written_although_the_reader_leaves(folder, tmp_path, kind):
    arguments = [sys.executable, "-u", "-m", "dino_aesthetic", "score", folder, "--format", kind]
    with subprocess.Popen([*arguments, "--sheet", tmp_path / "sheet.png"], stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 0 and Image.open(tmp_path / "sheet.png").width > 800


@pytest.mark.parametrize(("option", "words"), [("--version", "dino-aesthetic "), ("--help", "compare")])
def test_the_version_and_the_list_of_commands_need_no_torch(tmp_path, option, words):
    (tmp_path / "torch.py").write_text("raise ImportError")
    assert words in subprocess.check_output(
        [sys.executable, "-m", "dino_aesthetic", option], cwd=tmp_path, text=True
    )


def test_ctrl_c_while_torch_is_imported_prints_no_traceback(tmp_path):
    (tmp_path / "torch.py").write_text("raise KeyboardInterrupt")
    run = subprocess.run(
        [sys.executable, "-m", "dino_aesthetic", "score", "."], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 130 and "Traceback" not in run.stderr


def test_each_image_is_picked_at_a_minimum_of_what_its_row_shows(command, gallery, tmp_path):
    paths = list(gallery[1])[:8]
    for line in command("score", *paths)[1].splitlines()[1:]:
        _, score, _, percentile, path = line.split()
        limits = (f"--min-score={score}", f"--min-percentile={percentile}")
        assert "pick 1 of 1" in command("pick", path, "--to", tmp_path, "--dry-run", *limits)[2]
