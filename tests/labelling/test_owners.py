"""Several tastes on one folder, and the databases of earlier releases."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from fake_host import ROOT

from dino_aesthetic import Taste
from dino_aesthetic.labelling.session import Session
from dino_aesthetic.training import read_dataset

DEFAULT = "images/taste.safetensors"


@pytest.fixture
def label(scorer, tmp_path, monkeypatch, recwarn):
    """Makes these choices in one run. Gives how many it then shows, and what it said at the start."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples" / "images", "images")

    def run(taste, *labels):
        recwarn.clear()
        session = Session(scorer, Path("images"), Path("images/picks.sqlite"), Path(taste), print)
        with closing(session):
            for each in labels:
                turn = session.state()["turn"]
                getattr(session, each)(turn) if hasattr(session, each) else session.choose(turn, each)
            return session.state()["choices"], " ".join(str(each.message) for each in recwarn)

    return run


def picks(taste):
    return len(Taste.load(taste))


def as_in_an_earlier_release():
    with closing(sqlite3.connect("images/picks.sqlite")) as connection:
        if "taste" in [column[1] for column in connection.execute("PRAGMA table_info(comparisons)")]:
            connection.execute("ALTER TABLE comparisons DROP COLUMN taste")


def test_each_taste_has_its_own_choices_and_its_own_undo(label):
    label(DEFAULT, "left", "right", "left")
    count, said = label("new.safetensors", "left")
    assert count == picks("new.safetensors") == 1 and "3 earlier choices for another taste" in said
    assert label("new.safetensors", "undo", "undo", "right", "start_over")[0] == picks("new.safetensors") == 0
    assert picks(DEFAULT) == 3
    assert label(DEFAULT, "undo") == (2, "") and picks(DEFAULT) == 2
    assert len(read_dataset("images/picks.sqlite").choices[0][1]) == 2


def test_choices_follow_a_taste_that_is_moved_but_not_one_that_is_copied(label):
    label(DEFAULT, "both_good", "skip", "left", "both_bad", "both_good", "both_bad", "skip")
    shutil.copy(DEFAULT, "copy.safetensors")
    assert label("copy.safetensors", "undo")[0] == 0
    Path(DEFAULT).rename("moved.safetensors")
    assert label("moved.safetensors") == (5, "")
    label("moved.safetensors", "start_over")
    assert picks("moved.safetensors") == 0


def test_a_missing_taste_is_made_again_from_its_own_choices(label):
    label(DEFAULT, "left")
    label("other.safetensors", "left", "left")
    Path("other.safetensors").unlink()
    count, said = label("other.safetensors")
    assert count == picks("other.safetensors") == 2 and "is missing" in said


def test_released_choices_stay_out_of_a_new_taste(label):
    shutil.copy(ROOT / "tests" / "formats" / "1" / "picks.sqlite", "images")
    count, said = label("new.safetensors", "left")
    assert count == picks("new.safetensors") == 1 and "2 earlier choices from an earlier release" in said
    assert label(DEFAULT)[0] == 2 and picks(DEFAULT) == 3
    assert len(read_dataset("images/picks.sqlite").choices[0][1]) == 3


def test_released_choices_resume_with_the_taste_that_holds_them_and_no_other(label):
    label("mine.safetensors", "left", "both_good")
    as_in_an_earlier_release()
    # Someone else is shown the same first pair, and answers alike.
    label("yours.safetensors", "left")
    assert label("yours.safetensors")[0] == 1
    assert (
        label("mine.safetensors", "undo")[0] == picks("mine.safetensors") == picks("yours.safetensors") == 1
    )


def test_released_choices_that_two_tastes_hold_stay_with_the_first(label):
    label(DEFAULT, "left", "right")
    shutil.copy(DEFAULT, "first.safetensors")
    label(DEFAULT, "left")
    Path(DEFAULT).rename("second.safetensors")
    Path("first.safetensors").rename(DEFAULT)
    as_in_an_earlier_release()
    count, said = label("second.safetensors")
    assert count == 1 and "Took up 1 choice" in said and "Left out 2" in said
    label("second.safetensors", "start_over")
    assert label(DEFAULT)[0] == picks(DEFAULT) == 2
