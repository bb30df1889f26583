"""Clicks as picks, and the figures that are reported of them."""

import shutil

import numpy as np
import pytest
import torch
from fake_host import ROOT

from dino_aesthetic import InputError, Taste, UnreadImageWarning
from dino_aesthetic.embedding.stages import embed
from dino_aesthetic.taste import picks as picks_module
from dino_aesthetic.taste.learner import taste_of
from dino_aesthetic.taste.library import Library, Mark
from dino_aesthetic.taste.picks import Kind, Picks
from dino_aesthetic.taste.writes import settle


@pytest.fixture
def features(scorer, gallery):
    views = [each.embedding.views[0] for each in embed(list(gallery[1]), scorer.formula.readers[0])]
    return torch.from_numpy(np.stack(views))


def mark(scorer, features, rows, place, value=1):
    return Mark.among(scorer.head.backbone, list(features[rows]), place, value, str(rows[place]), str(rows))


def clicked(scorer, features, batches, choose):
    picks = Picks.none(scorer.head.backbone.layout)
    for rows in batches:
        picks = mark(scorer, features, rows, choose(rows)).onto(picks)
    return picks


@pytest.mark.parametrize("as_pairs", [False, True], ids=["clicks", "pairs, as released"])
def test_random_picks_read_as_luck(scorer, features, as_pairs):
    random, reports = np.random.default_rng(0), []
    for _ in range(12):
        picks = clicked(scorer, features, random.permutation(80).reshape(20, 4).tolist(), lambda _: 0)
        if as_pairs:
            pairs = [
                (Kind.PAIR, won, lost, 1.0) for won, click in picks.clicks.items() for lost in click.rivals
            ]
            picks = Picks.of(picks.layout, picks.features, pairs)
        reports.append(taste_of(scorer.head, picks).report)
    assert np.mean([report.personal for report in reports]) == pytest.approx(0.5, abs=0.07)
    assert all(report.trials == 20 and "too few to tell" in str(report) for report in reports)
    assert reports[0].picks == (60 if as_pairs else 20)


def test_a_real_taste_reads_as_learned_but_not_from_three_clicks(scorer, features, gallery):
    warmth, batches = list(gallery[1].values()), np.arange(80).reshape(20, 4).tolist()
    few, many = (
        str(
            taste_of(
                scorer.head, clicked(scorer, features, some, lambda rows: np.argmax(np.take(warmth, rows)))
            ).report
        )
        for some in (batches[:3], batches)
    )
    assert "too few to tell" in few and "%" not in few and "has learned something" in many


def test_two_favourites_beat_the_rest_and_not_each_other(scorer, features):
    rows, none = [0, 1, 2, 3], Picks.none(scorer.head.backbone.layout)
    one = mark(scorer, features, rows, 0).onto(none)
    two = mark(scorer, features, rows, 1).onto(one)
    assert (len(two), len(two.columns()[0])) == (2, 4)
    undone = Mark.withdrawal(scorer.head.backbone, "1").onto(two)
    assert all(map(torch.equal, undone.columns(), one.columns()))
    alone = mark(scorer, features, [5], 0, -1).onto(none)
    assert [column.tolist() for column in alone.columns()] == [[Kind.LIKE], [0], [0], [-1]]


def test_clicks_join_a_released_taste_and_survive_other_writers(scorer, features, photos, tmp_path):
    path = shutil.copy(ROOT / "tests" / "formats" / "1" / "taste.safetensors", tmp_path / "me.safetensors")
    older, library = Taste.load(path), Library([tmp_path])
    assert older.report.personal is None  # its figures flattered
    library.record("me", mark(scorer, features, [0, 1, 2], 1))
    settle(path, scorer.head)
    scorer.learn_taste(liked=photos[4], extend=older).save(path)
    assert len(Taste.load(path)) == len(older) + 2
    assert [(click.picture, value) for click, value in library.outline("me").clicks] == [("1", 1)]


def test_a_full_taste_refuses_the_click_itself(scorer, features, tmp_path, monkeypatch):
    monkeypatch.setattr(picks_module, "MAX_PICKS", 5)
    library = Library([tmp_path])
    library.record("me", mark(scorer, features, [0, 1, 2, 3], 0))
    with pytest.raises(InputError, match="holds up to 5"):
        library.record("me", mark(scorer, features, [4, 5, 6, 7], 0))
    library.record("me", mark(scorer, features, [0, 1, 2, 3], 0, -1))  # a correction takes no more room
    assert list(library.load("me").picks.values.values()) == [-1]


def test_an_image_on_both_sides_teaches_nothing_and_is_named(scorer, photos):
    with pytest.warns(UnreadImageWarning, match="position 1.*both liked and disliked"):
        assert len(scorer.learn_taste(liked=photos[:2], disliked=photos[1:3])) == 2


def test_the_command_learns_from_folders_on_the_tastes_own_model(command, tmp_path, monkeypatch):
    liked, disliked, path = tmp_path / "liked", tmp_path / "disliked", tmp_path / "me.safetensors"
    for image in (ROOT / "examples" / "images").iterdir():
        folder = liked if "-" in image.name else disliked
        folder.mkdir(exist_ok=True)
        shutil.copy(image, folder)
    arguments = ("taste", "--liked", liked, "--disliked", disliked, "-o", path)
    status, out, _ = command(*arguments)
    assert status == 0 and out.startswith("6 picks")
    monkeypatch.delenv("DINO_AESTHETIC_MODEL")
    (liked / "cat-melted.jpg").write_bytes(b"cut short")
    status, out, errors = command(*arguments)
    assert status == 1 and out.startswith("5 picks") and "cat-melted.jpg" in errors
    assert command("score", disliked, "--taste", path)[0] == 0
    for bad, words in (
        (("-o", path), "nothing to learn"),
        (("--liked", tmp_path / "none", "-o", path), "no images in"),
        (("--liked", liked, "-o", disliked / "cat.jpg"), "not a taste file"),
    ):
        status, _, errors = command("taste", *bad)
        assert status == 2 and words in errors
