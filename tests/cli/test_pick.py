import csv
import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from material import drawing
from outputs import generation, save
from PIL import Image

from dino_aesthetic.sorting import parcels
from dino_aesthetic.sorting.destination import alone_in
from dino_aesthetic.sorting.manifest import MANIFEST_NAME
from dino_aesthetic.sorting.stars import stars_in


@pytest.fixture(autouse=True)
def outputs(tmp_path, monkeypatch):
    """Two prompts, each with four seeds spread over two folders, and a caption for each."""
    monkeypatch.chdir(tmp_path)
    for number in range(8):
        path = generation(
            Path("out", f"day{number % 2}", f"{number}.png"), number, ("fox", "hare")[number // 4]
        )
        path.with_suffix(".txt").write_text(f"caption {number}")
        os.utime(path, (1e9, 1e9 + number))


def files(folder, pattern="*.png"):
    found = (path.relative_to(folder) for path in Path(folder).rglob(pattern) if path.is_file())
    return {path.as_posix() for path in found if ".earlier" not in path.parts}


def state(folder):
    return {
        name: (Path(folder, name).read_bytes(), Path(folder, name).stat().st_mtime_ns)
        for name in files(folder, "*")
    }


def manifest(folder):
    with Path(folder, MANIFEST_NAME).open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    return [
        row | {name: row[name] and Path(folder, row[name]) for name in ("source", "destination")}
        for row in rows
    ]


def best(scorer, numbers, keep):
    ranking = scorer.rank([Path("out", f"day{number % 2}", f"{number}.png") for number in numbers], keep)
    return {path.relative_to("out").as_posix() for path in ranking.images}


@pytest.mark.parametrize(
    ("per", "groups"), [("prompt", [(0, 1, 2, 3), (4, 5, 6, 7)]), ("folder", [(0, 2, 4, 6), (1, 3, 5, 7)])]
)
def test_the_best_of_each_group_come_with_their_folders_captions_and_times(command, scorer, per, groups):
    before = state("out")
    wanted = best(scorer, groups[0], 1) | best(scorer, groups[1], 1)
    for amount in (("--keep", 1), ("--share", "25%")):
        assert command("pick", "out", "--to", "best", "--per", per, *amount)[0] == 0
        copies = state("best")
        del copies[MANIFEST_NAME]
        assert copies == {name: before[name] for name in before if f"{name[:-4]}.png" in wanted}
    assert state("out") == before


def test_rejects_go_by_reason_and_the_manifest_has_every_file(command):
    save(Path("out/share.jpg"), drawing(0))
    save(Path("out/thumb.png"), drawing(1).resize((32, 32)))
    save(Path("out/black.png"), Image.new("RGB", (96, 96)))
    Path("out/cut.png").write_bytes(b"no picture")
    for _ in range(2):
        status, _, err = command(
            "pick", "out", "--to", "best", "--keep", 7, "--min-size", 64, "--rejects", "best/no"
        )
        assert status == 1 and "Picked 7 of 11" in err and "Moved" not in err
    rows = manifest("best")
    assert {os.path.relpath(row["source"], "out") for row in rows} == files("out", "*g")
    assert all(Path(row["destination"]).read_bytes() == Path(row["source"]).read_bytes() for row in rows)
    (outranked,) = files("best/no/outranked")
    named = {"copy/share.jpg", "too-small/thumb.png", "failed/black.png", "unreadable/cut.png"}
    assert files("best/no", "*g") == {*named, f"outranked/{outranked}"}


def test_a_dry_run_shows_the_plan_and_writes_nothing(command):
    arguments = ("pick", "out", "--to", "best", "--keep", 3, "--rejects", "rest")
    plan = [line.split() for line in command(*arguments, "--dry-run")[1].splitlines()[1:]]
    assert os.listdir() == ["out"]
    command(*arguments)
    assert {line[3] for line in plan} == {f"{top}/{name}" for top in ("best", "rest") for name in files(top)}


def test_earlier_picks_and_our_sheets_take_no_places(command, scorer):
    command("score", "out", "--sheet", "out/sheet.png")
    command("pick", "out", "--to", "out/best", "--keep", 3, "--stars")
    _, _, err = command("pick", "out", "--to", "out/top", "--keep", 4)
    assert files("out/top") == best(scorer, range(8), 4)
    assert all(words in err for words in ("Picked 4 of 8", "1 contact sheet", "3 earlier keepers"))


def test_picking_again_leaves_the_new_picks_and_deletes_nothing(command, scorer):
    command("pick", "out", "--to", "best", "--keep", 4)
    assert "also holds 2 images" in command("pick", "out", "--to", "best", "--keep", 2, "--add")[2]
    assert len(files("best")) == 4
    assert "Moved 2" in command("pick", "out", "--to", "best", "--keep", 2)[2]
    assert files("best") == best(scorer, range(8), 2) and len(files("best", "*.txt")) == 2
    assert files("best/.earlier/1") == best(scorer, range(8), 4) - files("best")
    assert len(files("best/.earlier/1", "*.txt")) == 2


def test_a_copy_that_was_edited_or_has_outlived_its_original_stays(command):
    command("pick", "out", "--to", "best", "--share", 1)
    save(Path("best/day0/0.png"), drawing(50))
    Path("best/day0/4.txt").write_text("my better caption")
    generation(Path("out/day0/2.png"), 51, "the name is used again")
    before = state("best")
    del before[MANIFEST_NAME]
    _, _, err = command("pick", "out", "--to", "best", "--share", 1)
    assert state("best").items() >= before.items() and "0.png was changed" in err and "4.txt differs" in err
    assert Path("best/day0/2 (2).png").read_bytes() == Path("out/day0/2.png").read_bytes()


def test_stars_are_added_to_earlier_copies_and_a_second_run_changes_nothing(command):
    before = state("out")
    command("pick", "out", "--to", "best", "--keep", 3)
    command("pick", "out", "--to", "best", "--keep", 3, "--stars")
    inodes = {name: Path("best", name).stat().st_ino for name in files("best")}
    command("pick", "out", "--to", "best", "--keep", 3, "--stars")
    assert len(inodes) == 3 and inodes == {name: Path("best", name).stat().st_ino for name in files("best")}
    picked = [Path(row["destination"]) for row in manifest("best") if row["reason"] == "picked"]
    scores = [stars_in(path.read_bytes()).score for path in picked]
    assert scores == sorted(scores, reverse=True) and state("out") == before
    assert all(state("best")[name][1] == before[name][1] for name in inodes)


def test_in_one_folder_each_caption_stays_beside_its_own_image(command):
    for number, name in enumerate(["a/x.png", "b/x.bmp", "c/X.png", "d/x.png"]):
        save(Path("set", name), drawing(number))
    Path("set/a/x.txt").write_text("0")
    Path("set/c/X.caption").write_text("2")
    Path("set/d/x.png.json").write_text("3")
    for _ in range(2):
        command("pick", "set", "--to", "flat", "--share", 1, "--flat")
        Path("flat", MANIFEST_NAME).unlink()  # as in a folder from release 0.1
        assert len(files("flat", "*")) == 7
    for sidecar in (path for path in Path("flat").iterdir() if path.suffix not in (".png", ".bmp")):
        (image,) = (path for path in Path("flat").glob(f"{sidecar.name.split('.')[0]}.*") if path != sidecar)
        assert Image.open(image).tobytes() == drawing(int(sidecar.read_text())).tobytes()


def test_a_picture_keeps_the_caption_that_only_its_copy_has(command):
    save(Path("set/large.png"), drawing(0).resize((200, 200)))
    save(Path("set/small.png"), drawing(0)).with_suffix(".txt").write_text("a caption")
    command("pick", "set", "--to", "best", "--keep", 5)
    assert files("best", "*") == {"large.png", "large.txt", MANIFEST_NAME}


def test_several_folders_keep_their_names_and_a_file_named_twice_counts_once(command):
    _, _, err = command("pick", "out/day0", "out/day1", "out/day0/0.png", "--to", "best", "--share", 1)
    assert files("best") == files("out") and err == "Picked 8 of 8 images.\n"


def test_a_full_disk_leaves_only_whole_files(command, monkeypatch):
    def fill_up(original, file):
        file.write(data := original.read())
        if data == Path("out/day1/5.png").read_bytes():
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(parcels.shutil, "copyfileobj", fill_up)
        status, _, err = command("pick", "out", "--to", "best", "--share", 1)
    assert status == 2 and "Free some space" in err
    assert files("best", "*") - files("out", "*") == {MANIFEST_NAME} and "day1/5.png" not in files("best")
    assert {name[:-4] for name in files("best", "*.txt")} == {name[:-4] for name in files("best")}
    assert command("pick", "out", "--to", "best", "--share", 1)[0] == 0
    assert state("best").items() >= state("out").items()


def test_after_a_kill_the_next_run_finishes_the_job(command):
    code = (
        "import os, shutil, sys; from dino_aesthetic.cli import main; whole = shutil.copyfileobj\n"
        "def cut(source, file):\n"
        "    if source.name.endswith('5.png'): file.write(b'half'); file.flush(); os._exit(9)\n"
        "    whole(source, file)\n"
        "shutil.copyfileobj = cut; main()"
    )
    arguments = ("pick", "out", "--to", "best", "--share", "1")
    assert subprocess.run([sys.executable, "-c", code, *arguments]).returncode == 9
    assert files("best", "*.partial") and all(
        state("best")[name] == state("out")[name] for name in files("best")
    )
    assert command(*arguments)[0] == 0
    assert files("best", "*") == {*files("out", "*"), MANIFEST_NAME}


def test_two_runs_do_not_share_a_folder(command):
    with alone_in(Path("best")):
        assert "Another run" in command("pick", "out", "--to", "best", "--keep", 1)[2]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--rejects", "best"), "folder of its own"),
        (("--rejects", "out"), "holds the images"),
        (("--gallery", "mine.html"), "not a gallery"),
        (("--to", "theirs"), "can't be read as a manifest"),
    ],
)
def test_a_bad_place_is_refused_before_the_model_loads(command, options, words):
    Path("theirs").mkdir()
    shutil.copy(shutil.copy("out/day0/0.txt", "mine.html"), Path("theirs", MANIFEST_NAME))
    status, _, err = command("pick", "out", "--to", "best", "--keep", 1, "--model", "missing", *options)
    assert status == 2 and words in err
