"""A store that is damaged, locked or old never gives a wrong score."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch
from fake_host import ROOT
from material import drawings, wide_profile
from PIL import Image

from dino_aesthetic import FailedImageWarning, Scorer
from dino_aesthetic.embedding import preparation, store
from dino_aesthetic.embedding.cache import Embedding
from dino_aesthetic.images.failures import State
from dino_aesthetic.images.inputs import content_key

CAT = ROOT / "examples" / "images" / "cat.jpg"
IDENTITY_0_2 = (
    "vit_small_patch14_dinov2.lvd142m e9e31254c54f456d "
    "blocks-2-4-6-8-10-12/class-mean-deviation/1 exact torch.float32"
)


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


@pytest.mark.parametrize("route", ["file", "host", "device"])
def test_a_row_of_release_0_2_spares_the_backbone_and_gets_todays_state(
    scorer, encoded, tmp_path, monkeypatch, request, route
):
    frame = torch.zeros(96, 96, 3, dtype=torch.uint8)
    frame[5, 5] = 255
    images = [frame, drawings(1)[0]]
    if route == "file":
        Image.fromarray(frame.numpy()).save(tmp_path / "frame.png", icc_profile=wide_profile())
        images = [tmp_path / "frame.png", CAT]
    elif route == "device":
        request.getfixturevalue("as_on_a_gpu")
    stored = scorer.with_store(tmp_path / "store")
    with monkeypatch.context() as earlier, encoded(scorer):
        earlier.setattr(preparation, "state_of", lambda *_: State.OK)
        earlier.setattr(scorer.backbone, "identity", IDENTITY_0_2)
        expected = stored.score(images)
    for _ in range(2):
        with encoded(scorer) as sizes, pytest.warns(FailedImageWarning):
            ranking = stored.rank(images)
        assert ranking.problems == ["", "all black"] and not sizes
        assert ranking.scores.tolist() == expected.flip(0).tolist()
    # A device's key has the state in it, so the frame's old row stays.
    assert len(change(tmp_path / "store", "SELECT 1 FROM embeddings")) == (3 if route == "device" else 2)


def test_what_release_0_2_may_have_got_wrong_on_this_device_is_made_again(scorer, encoded, tmp_path):
    spec = replace(scorer.head.backbone, once_wrong_on="cpu")
    doubted = Scorer.of(replace(scorer.head, backbone=spec, framing="center"), "cpu")
    row = Embedding(content_key(CAT, "center"), np.ones((1, spec.layout.size), np.float32), State.OK)
    store.Store(tmp_path / "store").put(IDENTITY_0_2, [row])
    with encoded(doubted) as sizes:
        doubted.with_store(tmp_path / "store").score(CAT)
    assert sizes == [1]


def test_two_input_sizes_share_no_rows(scorer, encoded, released):
    smaller = Scorer.of(replace(scorer.head, backbone=replace(scorer.head.backbone, size=112)), "cpu")
    for each, passes in ((smaller, [1]), (scorer, []), (smaller, [])):  # the row is at the usual size
        with encoded(each) as sizes:
            each.with_framing("center").with_store(released).score(CAT)
        assert sizes == passes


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
