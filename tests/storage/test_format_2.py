"""What release 0.2 stored opens whole, and scores as it did."""

import json
import shutil
from contextlib import closing

import pytest
from fake_host import ROOT, ask, module
from material import as_float
from PIL import Image

from dino_aesthetic import Scorer, Taste
from dino_aesthetic.labelling.session import Session
from dino_aesthetic.training import read_dataset

FORMAT_2 = ROOT / "tests" / "formats" / "2"
IMAGES = ROOT / "examples" / "images"
HEAD = FORMAT_2 / "head-dinov2-small.safetensors"
EXPECTED = json.loads((FORMAT_2 / "scores.json").read_text())


def as_released(name, within=0.03):
    return pytest.approx(EXPECTED[name], abs=within)


@pytest.mark.parametrize("name", ["head-dinov2-small.safetensors", "head-siglip2-base.safetensors"])
def test_heads(name):
    scorer = Scorer.load(FORMAT_2 / name, "cpu")
    scores = scorer.score(IMAGES)
    assert scores.tolist() == as_released(name)
    assert scorer.percentiles(scores).tolist() == as_released(f"{name} percentiles", 0.3)


def test_a_taste_with_clicks(tmp_path):
    taste = Taste.load(shutil.copy(FORMAT_2 / "tastes" / "inks.safetensors", tmp_path))
    assert len(taste) == 4 and len(taste.picks.clicks) == 2
    assert Scorer.load(HEAD, "cpu").with_taste(taste).score(IMAGES).tolist() == as_released("taste", 0.1)


def test_the_chosen_taste_and_its_waiting_clicks(host, node):
    shutil.copytree(FORMAT_2 / "tastes", host.models / "tastes")
    shutil.copy(HEAD, host.models)
    images = [as_float(Image.open(path))[None] for path in sorted(IMAGES.iterdir())]
    for _ in ("while they wait", "once they are in the file"):
        scores = node("Score", images=images, scorer=node("Loader", model=HEAD.name)["scorer"])["scores"]
        assert scores == as_released("taste with its waiting clicks", 0.1)
        state = ask("state")
        assert (state["chosen"], state["choices"]) == ("inks", ["inks", "my taste", "other"])
        assert [click["value"] for click in state["tastes"]["inks"]["clicks"]] == [1, 1]
        module("nodes.gallery.clicks").settle_later("inks").result()
    assert not list(host.models.rglob("*.click"))


def test_a_store_needs_no_backbone(encoded, tmp_path):
    scorer = Scorer.load(HEAD, "cpu").with_store(shutil.copy(FORMAT_2 / "store.sqlite", tmp_path))
    with encoded(scorer) as sizes:
        scores = scorer.score(FORMAT_2 / "project" / "output")
    assert not sizes and scores.tolist() == as_released("project")


def test_a_labelled_folder_resumes_and_trains(tmp_path):
    folder = shutil.copytree(IMAGES, tmp_path / "images")
    shutil.copytree(FORMAT_2 / "labelled", folder, dirs_exist_ok=True)
    database, taste = folder / "picks.sqlite", folder / "taste.safetensors"
    with closing(Session(Scorer.load(HEAD, "cpu"), folder, database, taste, print)) as session:
        assert len(Taste.load(taste)) == 1
        assert read_dataset(database).choices[0][1].outcome.tolist() == [1.0]
        for _ in ("the skip", "the choice"):
            session.undo(session.state()["turn"])
    assert len(Taste.load(taste)) == 0
