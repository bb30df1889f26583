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


def test_a_zeroed_page_is_made_again(scorer, encoded, tmp_path):
    scorer = scorer.with_framing("center")
    expected, stored = scorer.score(CAT), scorer.with_store(tmp_path / "store")
    stored.score(CAT)
    zero_a_page(tmp_path / "store")
    for passes in ([1], []):
        with encoded(scorer) as sizes:
            assert torch.allclose(stored.score(CAT), expected, atol=1e-3) and sizes == passes


def test_a_store_of_release_0_1_opens_and_its_rows_are_made_again(scorer, encoded, tmp_path):
    """They have no checksum, and were made without colour profiles or the check for blank frames."""
    released = shutil.copy(ROOT / "tests" / "formats" / "1" / "store.sqlite", tmp_path)
    grey, wide = tmp_path / "grey.png", tmp_path / "wide.png"
    Image.new("RGB", (96, 96), "grey").save(grey)
    Image.open(CAT).save(wide, icc_profile=wide_profile())
    for path in (grey, wide):
        statement = (
            "INSERT INTO embeddings SELECT backbone, ?, state, views, features FROM embeddings LIMIT 1"
        )
        change(released, statement, content_key(path, "center"))
    scorer = scorer.with_framing("center")
    expected = scorer.score([CAT, wide])
    for passes in (3, 0):
        with encoded(scorer) as sizes, pytest.warns(FailedImageWarning, match="one colour"):
            found = scorer.with_store(released).score([CAT, wide, grey])
        assert torch.allclose(found[:2], expected, atol=1e-3) and sum(sizes) == passes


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
    # A device's key has the state in it, so the frame's row is made again, and its old one stays.
    for passes in ([1] if route == "device" else [], []):
        with encoded(scorer) as sizes, pytest.warns(FailedImageWarning):
            ranking = stored.rank(images)
        assert ranking.problems == ["", "all black"] and sizes == passes
        assert ranking.scores.tolist() == pytest.approx(expected.flip(0).tolist(), abs=1e-4)
    assert len(change(tmp_path / "store", "SELECT 1 FROM embeddings")) == (3 if route == "device" else 2)


def test_what_release_0_2_may_have_got_wrong_on_this_device_is_made_again(scorer, encoded, tmp_path):
    spec = replace(scorer.head.backbone, once_wrong_on="cpu")
    doubted = Scorer.of(replace(scorer.head, backbone=spec, framing="center"), "cpu")
    row = Embedding(content_key(CAT, "center"), np.ones((1, spec.layout.size), np.float32), State.OK)
    store.Store(tmp_path / "store").put(IDENTITY_0_2, [row])
    with encoded(doubted) as sizes:
        doubted.with_store(tmp_path / "store").score(CAT)
    assert sizes == [1]


def test_two_input_sizes_share_no_rows(scorer, encoded, tmp_path):
    smaller = Scorer.of(replace(scorer.head, backbone=replace(scorer.head.backbone, size=112)), "cpu")
    for each, passes in ((scorer, [1]), (smaller, [1]), (scorer, []), (smaller, [])):
        with encoded(each) as sizes:
            each.with_framing("center").with_store(tmp_path / "store").score(CAT)
        assert sizes == passes


def test_a_locked_store_is_waited_for_once(scorer, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_PATIENCE", 0.05)
    stored, statements = scorer.with_store(tmp_path / "store"), []
    stored.formula.store._connection.set_trace_callback(statements.append)
    with closing(sqlite3.connect(tmp_path / "store")) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.warns(UserWarning, match="locked.*Close the program"):
            assert torch.equal(stored.score(drawings(6)), scorer.score(drawings(6)))
    assert len(statements) <= 1 and not stored.formula.store._readable
