"""Nothing that is written replaces a file of another kind, or loses another writer's picks."""

import os
import shutil
import stat
import subprocess
import sys

import pytest
import torch
from fake_host import ROOT
from material import drawings

from dino_aesthetic import Scorer, StorageError, Taste

FORMAT_1 = ROOT / "tests" / "formats" / "1"
PHOTO = ROOT / "examples" / "images" / "cat.jpg"


@pytest.mark.parametrize(
    ("there", "writer"),
    [
        ("taste.safetensors", "head"),
        ("head-linear.safetensors", "taste"),
        ("picks.sqlite", "taste"),
        ("checkpoint.pt", "head"),
    ],
)
def test_a_file_of_another_kind_is_never_replaced(tmp_path, there, writer):
    path = tmp_path / there
    torch.save({"model": torch.ones(3)}, path) if there == "checkpoint.pt" else shutil.copy(
        FORMAT_1 / there, path
    )
    before = path.read_bytes()
    thing = (
        Taste.load(FORMAT_1 / "taste.safetensors")
        if writer == "taste"
        else Scorer.load(FORMAT_1 / "head-published.pt")
    )
    with pytest.raises(StorageError, match=f"is not a {writer} file"):
        thing.save(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("kind", ["png", "jpg", "svg", "pdf"])
def test_a_plot_replaces_only_an_earlier_plot_and_says_so_first(
    command, gallery, tmp_path, scorer, encoded, kind
):
    table = tmp_path / "ratings.csv"
    table.write_text(
        "image,rating\n" + "".join(f"{path},{value:.4f}\n" for path, value in gallery[1].items())
    )
    train = ("train", table, "-o", tmp_path / "head.safetensors", "--overwrite", "--plot")
    photo = shutil.copy(PHOTO, tmp_path / f"photo.{kind}")
    with encoded(scorer) as sizes:
        status, _, err = command(*train, photo, "--no-store")
    assert (status, sizes) == (2, []) and "is not a plot" in err and photo.read_bytes() == PHOTO.read_bytes()
    assert [command(*train, tmp_path / f"curves.{kind}")[0] for _ in range(2)] == [0, 0]


@pytest.mark.skipif(os.name == "nt", reason="Windows has other permissions and links")
def test_saving_keeps_permissions_and_links(scorer, tmp_path):
    scorer.save(tmp_path / "real.safetensors")
    (tmp_path / "real.safetensors").chmod(0o600)
    (tmp_path / "link.safetensors").symlink_to("real.safetensors")
    for name in ("real", "link"):
        scorer.save(tmp_path / f"{name}.safetensors")
    assert stat.S_IMODE((tmp_path / "real.safetensors").stat().st_mode) == 0o600
    assert (tmp_path / "link.safetensors").is_symlink()


def test_a_file_that_another_program_holds_is_waited_for_and_then_named(scorer, tmp_path, monkeypatch):
    refusals, swap = [1], os.replace

    def as_on_windows(source, target):
        refusals[0] -= 1
        if refusals[0] >= 0:
            raise PermissionError(13, "Access is denied")
        swap(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    scorer.save(tmp_path / "head.safetensors")
    refusals[0] = 99
    with pytest.raises(StorageError, match="Close any program that has it open"):
        scorer.save(tmp_path / "head.safetensors")


def test_saving_a_taste_keeps_what_others_added_since_it_was_loaded(scorer, tmp_path):
    images, path = drawings(3), tmp_path / "me.safetensors"
    scorer.learn_taste(liked=images[0]).save(path)
    both = [scorer.learn_taste(liked=image, extend=Taste.load(path)) for image in images[1:]]
    for taste in both:
        taste.save(path)
    assert len(Taste.load(path)) == 3


ADDER = """
import sys
from material import drawings
from dino_aesthetic import Scorer, Taste
scorer = Scorer.load()
scorer.score(images := drawings(8, int(sys.argv[2])))
print(flush=True), input()
for image in images:
    Taste.update(sys.argv[1], lambda stored: scorer.learn_taste(liked=image, extend=stored))
"""


def test_two_processes_update_one_taste(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": ROOT / "tests"}
    adders = [
        subprocess.Popen([sys.executable, "-c", ADDER, tmp_path / "me", first], **pipes)
        for first in ("0", "8")
    ]
    for adder in adders:
        adder.stdout.readline()
    for adder in adders:
        adder.stdin.write(b"\n"), adder.stdin.flush()
    for adder in adders:
        adder.communicate()
    assert len(Taste.load(tmp_path / "me")) == 16
