"""A store that is damaged, locked or old never gives a wrong score."""

import shutil
import sqlite3
from contextlib import closing

import pytest
import torch
from fake_host import ROOT
from material import drawings, wide_profile
from PIL import Image

from dino_aesthetic import FailedImageWarning
from dino_aesthetic.embedding import store
from dino_aesthetic.images.inputs import content_key

CAT = ROOT / "examples" / "images" / "cat.jpg"


def change(path, statement, *values):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def zero_a_page(path):
    ((data,),) = change(path, "SELECT features FROM embeddings")
    change(path, "UPDATE embeddings SET features = ?", data[:-4096] + bytes(4096))


@pytest.fixture
def released(tmp_path):
    """A store of release 0.1, with one row: the cat's."""
    path = shutil.copy(ROOT / "tests" / "formats" / "1" / "store.sqlite", tmp_path)
    change(path, "DELETE FROM embeddings WHERE key != ?", content_key(CAT, "center"))
    return path


@pytest.mark.parametrize("age", ["new", "released"])
def test_a_zeroed_page_is_made_again(scorer, encoded, released, age):
    scorer = scorer.with_framing("center")
    expected, stored = scorer.score(CAT), scorer.with_store(released)
    if age == "new":
        stored.score(CAT)
        change(released, "DELETE FROM embeddings WHERE backbone NOT LIKE '% checked'")
    zero_a_page(released)
    for passes in ([1], []):
        with encoded(scorer) as sizes:
            assert torch.allclose(stored.score(CAT), expected, atol=1e-3) and sizes == passes


def test_a_blank_frame_that_was_stored_as_sound_is_failed(scorer, encoded, released, tmp_path):
    Image.new("RGB", (96, 96), "grey").save(tmp_path / "grey.png")
    change(released, "UPDATE embeddings SET key = ?", content_key(tmp_path / "grey.png", "center"))
    for _ in range(2):
        with encoded(scorer) as sizes, pytest.warns(FailedImageWarning):
            ranking = scorer.with_framing("center").with_store(released).rank(tmp_path / "grey.png")
        assert ranking.problems == ["one colour"] and not sizes
    assert len(change(released, "SELECT 1 FROM embeddings")) == 1


def test_what_was_stored_without_its_colour_profile_is_made_again(scorer, encoded, released, tmp_path):
    Image.open(CAT).save(tmp_path / "wide.png", icc_profile=wide_profile())
    change(released, "UPDATE embeddings SET key = ?", content_key(tmp_path / "wide.png", "center"))
    with encoded(scorer) as sizes:
        scorer.with_framing("center").with_store(released).score(tmp_path / "wide.png")
    assert sizes == [1]


def test_a_locked_store_is_waited_for_once(scorer, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_PATIENCE", 0.05)
    stored, statements = scorer.with_store(tmp_path / "store"), []
    stored.formula.store._connection.set_trace_callback(statements.append)
    with closing(sqlite3.connect(tmp_path / "store")) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.warns(UserWarning, match="locked.*Close the program"):
            assert torch.equal(stored.score(drawings(6)), scorer.score(drawings(6)))
    assert len(statements) <= 1 and not stored.formula.store._readable
