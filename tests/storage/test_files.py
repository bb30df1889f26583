"""What we store opens again, whole; and faults while storing lose nothing."""

import errno
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from fake_host import ROOT
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from dino_aesthetic import ModelError, Scorer, StorageError, Taste
from dino_aesthetic.backbones.dino import DINOV2_SMALL
from dino_aesthetic.embedding.cache import Embedding
from dino_aesthetic.embedding.store import Store
from dino_aesthetic.images.failures import State
from dino_aesthetic.labelling.session import Session
from dino_aesthetic.scoring.loader import read_head
from dino_aesthetic.taste.picks import Kind, Picks
from dino_aesthetic.taste.report import Report
from dino_aesthetic.training import read_dataset

FORMAT_1 = ROOT / "tests" / "formats" / "1"
IMAGES = ROOT / "examples" / "images"
EXPECTED = json.loads((FORMAT_1 / "scores.json").read_text())


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.startswith("head")])
def test_released_heads_score_as_they_did(name):
    assert Scorer.load(FORMAT_1 / name, "cpu").score(IMAGES).tolist() == pytest.approx(
        EXPECTED[name], abs=0.02
    )


def test_a_released_taste_scores_as_it_did():
    taste = Taste.load(FORMAT_1 / "taste.safetensors")
    assert [kind for kind, *_ in taste.picks.listed()] == [Kind.LIKE, Kind.PAIR, Kind.RATING, Kind.RATING]
    scores = Scorer.load(FORMAT_1 / "head-linear.safetensors", "cpu").with_taste(taste).score(IMAGES)
    assert scores.tolist() == pytest.approx(EXPECTED["taste.safetensors"], abs=0.02)


def test_a_released_store_opens_and_scores_the_same(encoded, tmp_path):
    scorer = Scorer.load(FORMAT_1 / "head-linear.safetensors", "cpu")
    expected = scorer.score(IMAGES / "cat.jpg")
    with encoded(scorer):  # which empties the cache
        found = scorer.with_store(shutil.copy(FORMAT_1 / "store.sqlite", tmp_path)).score(IMAGES / "cat.jpg")
    assert torch.allclose(found, expected, atol=0.02)


def test_released_picks_resume_and_train(scorer, tmp_path):
    folder = Path(shutil.copytree(IMAGES, tmp_path / "images"))
    database = Path(shutil.copy(FORMAT_1 / "picks.sqlite", folder))
    with closing(Session(scorer, folder, database, folder / "taste.safetensors", print)) as session:
        assert session.state()["choices"] == 2
    assert read_dataset(database).choices[0][1].outcome.tolist() == [1.0, 0.5]


@given(
    st.lists(
        st.tuples(
            st.sampled_from([Kind.LIKE, Kind.RATING, Kind.PAIR]),
            st.integers(0, 4),
            st.integers(0, 4),
            st.floats(-1e9, 1e9),
        ),
        max_size=12,
    )
)
def test_any_picks_survive_a_file_and_count_once(tmp_path_factory, picks):
    picks = [(kind, a, b if kind == Kind.PAIR else a, value) for kind, a, b, value in picks]
    features = torch.randn(5, 18 * 384, generator=torch.Generator().manual_seed(0))
    made = Picks.none(DINOV2_SMALL.layout).extended(features, picks)
    taste = Taste(DINOV2_SMALL, ((1.0, made),), Report(len(made)))
    path = tmp_path_factory.getbasetemp() / "any.safetensors"
    taste.save(path)
    assert Taste.load(path).same_as(taste)
    assert Taste.load(path).picks.extended(features, picks).values == made.values


@given(
    st.sampled_from(["head-linear.safetensors", "head-published.pt", "taste.safetensors"]),
    st.floats(0, 0.999),
)
def test_a_file_cut_anywhere_is_refused_by_name(tmp_path_factory, name, share):
    data, path = (FORMAT_1 / name).read_bytes(), tmp_path_factory.getbasetemp() / name
    path.write_bytes(data[: int(len(data) * share)])
    with pytest.raises(ModelError, match=f"{name} is damaged"):
        Taste.load(path) if "taste" in name else read_head(path)


@pytest.mark.parametrize(
    ("name", "load"), [("head-linear.safetensors", Scorer.load), ("taste.safetensors", Taste.load)]
)
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 3}, "format 3.*Update"),
        ({"backbone": "resnet50"}, "resnet50"),
        ({"backbone": "vit_base_patch16_dinov3.lvd1689m"}, "doesn't fit|don't match"),
        ({"features": "other"}, "features other"),
        ({"role": "thing"}, "is a thing file"),
    ],
)
def test_files_from_elsewhere(tmp_path, name, load, change, message):
    with safe_open(FORMAT_1 / name, "pt") as file:
        details = json.loads(file.metadata()["dino_aesthetic"]) | change
    save_file(load_file(FORMAT_1 / name), tmp_path / name, {"dino_aesthetic": json.dumps(details)})
    with pytest.raises(ModelError, match=message):
        load(tmp_path / name)


def test_a_store_keeps_backbones_apart_and_refuses_what_is_not_ours(tmp_path):
    store = Store(tmp_path / "store")
    store.put("one", [Embedding(b"key", np.ones((2, 3), np.float32), State.BLACK)])
    assert store.get("other", b"key") is None
    assert (store.get("one", b"key").views.shape, store.get("one", b"key").state) == ((2, 3), State.BLACK)
    with closing(sqlite3.connect(tmp_path / "store")) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(ModelError, match="format 2"):
        Store(tmp_path / "store")
    for other in (FORMAT_1 / "picks.sqlite", IMAGES / "cat.jpg"):
        with pytest.raises(StorageError, match="choose another"):
            Store(shutil.copy(other, tmp_path))
        assert (tmp_path / other.name).read_bytes() == other.read_bytes()


@pytest.mark.parametrize("name", ["head.safetensors", "head.pt", "taste"])
def test_a_full_disk_leaves_the_earlier_file(tmp_path, monkeypatch, name):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    thing = (
        Taste.load(FORMAT_1 / "taste.safetensors")
        if name == "taste"
        else Scorer.load(FORMAT_1 / "head-published.pt")
    )
    thing.save(tmp_path / name)
    earlier = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StorageError, match="No space left"):
        thing.save(tmp_path / name)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == earlier


def test_a_kill_during_a_write_leaves_the_earlier_file(tmp_path):
    (tmp_path / "file").write_text("earlier")
    code = (
        "import os, sys\nfrom dino_aesthetic.storage.files import FileKind, replacing\n"
        "with replacing(sys.argv[1], FileKind('note', bool)) as f: "
        "f.write(b'x'); f.flush(); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "file"]).returncode == 9
    assert (tmp_path / "file").read_text() == "earlier"


def test_a_full_store_does_not_stop_scoring(scorer, batch, tmp_path):
    stored = scorer.with_store(tmp_path / "store")
    stored.formula.store._connection.execute("PRAGMA max_page_count = 4")
    with pytest.warns(UserWarning, match="disk is full"):
        assert torch.equal(stored.score(batch), scorer.score(batch))


WRITER = """
import sys, numpy as np
from dino_aesthetic.embedding.cache import Embedding
from dino_aesthetic.images.failures import State
from dino_aesthetic.embedding.store import Store
store = Store(sys.argv[1])
for number in range(int(sys.argv[3])):
    views = np.full((1, 7000), number, np.float32)
    store.put("b", [Embedding(f"{name}{number}".encode(), views, State.OK) for name in (sys.argv[2], "both")])
    print(number, flush=True)
"""


def test_two_processes_share_a_store_and_a_kill_loses_nothing_stored(tmp_path):
    def start(name, count):
        return subprocess.Popen(
            [sys.executable, "-W", "error::UserWarning", "-c", WRITER, tmp_path / "store", name, str(count)],
            stdout=subprocess.PIPE,
        )

    with start("killed", 3000) as killed, start("whole", 100) as whole:
        for _ in range(100):
            killed.stdout.readline()
        killed.kill()
        whole.communicate()
    assert whole.returncode == 0
    store = Store(tmp_path / "store")
    for name in ("killed", "whole", "both"):
        assert all(
            (store.get("b", f"{name}{number}".encode()).views == number).all() for number in range(100)
        )
