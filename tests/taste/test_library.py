"""The library of tastes. Its images are random features, since only their identity matters here."""

import errno
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
import torch
from fake_host import ROOT

from dino_aesthetic import InputError, ModelError, StorageError, Taste
from dino_aesthetic.backbones.dino import DINOV2_SMALL as SMALL
from dino_aesthetic.backbones.dino import DINOV3_BASE as BASE
from dino_aesthetic.taste import settler
from dino_aesthetic.taste.library import Library, Mark, Settler, save_into
from dino_aesthetic.taste.picks import Kind, Picks
from dino_aesthetic.taste.report import Report
from dino_aesthetic.taste.writes import settle

FEATURES = {
    backbone.name: torch.randn(40, backbone.layout.size, generator=torch.Generator().manual_seed(seed))
    for seed, backbone in enumerate((SMALL, BASE))
}
IMAGES = FEATURES[SMALL.name]
NUMBERS = {float(row[0]): number for rows in FEATURES.values() for number, row in enumerate(rows)}


def mark(image, value=1, backbone=SMALL):
    return Mark.among(backbone, list(FEATURES[backbone.name][image : image + 2]), 0, value, str(image), "b")


def likes(values):
    picks = [(Kind.LIKE, image, image, value) for image, value in values.items()]
    return Picks.of(SMALL.layout, IMAGES, picks).compact()


def taste_of(picks):
    return Taste(SMALL, ((1.0, picks),), Report(len(picks)))


def plain(taste):
    """A taste as {(kind, image): value}."""
    picks = Picks.none(SMALL.layout) if taste is None else taste.picks
    return {(kind, NUMBERS[float(picks.features[row, 0])]): value for kind, row, _, value in picks.listed()}


def contents(library):
    return {name: plain(library.load(name)) for name in library.files()}


def full_disk(_):
    raise OSError(errno.ENOSPC, "No space left on device")


class Killed(BaseException):
    pass


@contextmanager
def killed_after(steps):
    """After so many changes to the disk nothing more reaches it, not even while cleaning up."""
    left = [steps]

    def mortal(function):
        def call(path, *more, **named):
            if not str(path).endswith(".lock"):  # the system frees a dead process's locks
                left[0] -= 1
                if left[0] < 0:
                    raise Killed
            return function(path, *more, **named)

        return call

    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        for owner, name in ((os, "replace"), (Path, "rename"), (Path, "unlink")):
            patch.setattr(owner, name, mortal(getattr(owner, name)))
        yield


@pytest.fixture
def library(tmp_path):
    return Library([tmp_path / "tastes", tmp_path / "more"])


@pytest.fixture
def family(library):
    """The chosen taste "a", with a click in its file and one waiting, and its counterpart."""
    library.choose("other")
    library.choose("a")
    library.record("a", mark(0))
    settle(library.path("a"))
    library.record("a", mark(1, -1))
    library.record("a (dinov3-base)", mark(2, backbone=BASE))
    return contents(library)


class Writers:
    """Each method gives an action on the library, and the picks that a plain dictionary then expects."""

    def __init__(self, library, head, random):
        self.library, self.head, self.random = library, head, random
        self.name, self.picks, self.loaded = "a", {}, {}
        taste_of(likes({})).save(self.path)

    @property
    def path(self):
        return self.library.path(self.name)

    def some_likes(self):
        return {self.random.randrange(4): self.random.choice((1, -1)) for _ in range(2)}

    def click(self):
        image, value = self.random.randrange(4), self.random.choice((1, -1))
        return lambda: self.library.record(self.name, mark(image, value)), self.picks | {
            (Kind.CLICK, image): value
        }

    def take_back(self):
        image = self.random.randrange(4)
        rest = {key: value for key, value in self.picks.items() if key != (Kind.CLICK, image)}
        return lambda: self.library.take_back(self.name, str(image)), rest

    def settle(self):
        return lambda: settle(self.path), self.picks

    def add(self):
        added = self.some_likes()
        expected = self.picks | {(Kind.LIKE, image): value for image, value in added.items()}
        return lambda: save_into(self.path, taste_of(likes(added)), self.head), expected

    def edit(self):
        """One of three writers loads the taste, or changes and saves what it loaded some steps ago."""
        writer = self.random.randrange(3)
        if writer not in self.loaded:
            self.loaded[writer] = Taste.load(self.path), self.picks
            return lambda: None, self.picks
        taste, base = self.loaded.pop(writer)
        picks = taste.picks.beyond(likes(self.some_likes())).merged(likes(self.some_likes()))
        taste = replace(taste_of(picks), loaded=taste.loaded)
        ours, expected = plain(taste), dict(self.picks)
        for key in base | ours:
            if key in ours and ours[key] != base.get(key):
                expected[key] = ours[key]
            elif key not in ours and expected.get(key) == base[key]:
                del expected[key]
        if self.random.random() < 0.5:
            return lambda: taste.save(self.path), expected
        return lambda: save_into(self.path, taste, self.head), expected

    def rename(self):
        self.loaded.clear()
        return lambda: self.library.rename(self.name, "b" if self.name == "a" else "a"), self.picks

    def remove_and_restore(self):
        return lambda: (self.library.remove(self.name), self.library.restore(self.name)), self.picks


@pytest.mark.parametrize("seed", range(6))
def test_writers_and_kills_agree_with_a_plain_model(library, scorer, seed):
    random = Random(seed)
    writers = Writers(library, scorer.head, random)
    weights = {"click": 5, "take_back": 3, "settle": 1, "add": 1, "edit": 8, "rename": 0.5}
    weights["remove_and_restore"] = 0.5
    kills = 0
    for step in random.choices(list(weights), list(weights.values()), k=80):
        (action, expected), finished = getattr(writers, step)(), False
        with killed_after(random.choice([0, 1, 2, 3, 99, 99, 99])):
            action()
            finished = True
        kills += not finished
        if not finished and library.removed():
            library.restore(writers.name)
        ((writers.name, found),) = contents(library).items()
        assert found == expected or (not finished and found == writers.picks), step
        writers.picks = found
        outline = library.outline(writers.name)
        clicks = {(Kind.CLICK, int(click.picture)): value for click, value in outline.clicks}
        assert outline.report.picks == len(found)
        assert clicks == {key: value for key, value in found.items() if key[0] == Kind.CLICK}
    assert kills > 5


def test_writers_lose_nothing_to_renames_that_run_meanwhile(library, scorer):
    library.choose("0")
    library.record("0", mark(0))

    def click():
        for image in range(1, 16):
            library.record(library.chosen(), mark(image))

    def like():
        for image in range(16):
            save_into(library.path(library.chosen()), taste_of(likes({image: 1})), scorer.head)

    def rename():
        for number in range(10):
            library.rename(str(number), str(number + 1))

    with ThreadPoolExecutor() as pool:
        for work in [pool.submit(each) for each in (click, like, rename)]:
            work.result()
    # A writer that still names the old taste starts it again.
    found = sorted(key for picks in contents(library).values() for key in picks)
    assert found == [(kind, image) for kind in (Kind.LIKE, Kind.CLICK) for image in range(16)]


def test_a_second_save_carries_what_changed_since_the_first(scorer, photos, tmp_path):
    scorer.learn_taste(liked=photos[0]).save(tmp_path / "me")
    taste = Taste.load(tmp_path / "me")
    for side, value in (("disliked", -1), ("liked", 1)):
        taste = scorer.learn_taste(**{side: photos[0]}, extend=taste)
        taste.save(tmp_path / "me")
        assert list(Taste.load(tmp_path / "me").picks.values.values()) == [value]


def test_a_taste_grows_from_the_file_that_it_was_saved_as(scorer, photos, tmp_path):
    first, path = scorer.learn_taste(liked=photos[0]), tmp_path / "me"
    first.save(path)
    scorer.learn_taste(liked=photos[1], extend=Taste.load(path)).save(path)
    scorer.learn_taste(liked=photos[2], extend=first).save(path)
    assert len(Taste.load(path)) == 3
    first.save(path)  # it did not grow from the file itself
    assert len(Taste.load(path)) == 1


def test_a_rename_carries_clicks_counterparts_and_the_choice(library, family):
    library.rename("a", "b")
    assert contents(library) == {"b": family["a"], "b (dinov3-base)": family["a (dinov3-base)"]}
    assert (library.chosen(), library.chosen_for(BASE)) == ("b", "b (dinov3-base)")
    assert library.choices() == ["b", "b (dinov3-base)", "my taste", "other"]


@pytest.mark.parametrize("steps", range(12))
def test_a_rename_that_is_killed_loses_nothing(library, family, steps):
    with killed_after(steps):
        library.rename("a", "b")
    if "a" in library.files():
        library.rename("a", "b")
    assert contents(library) == {"b": family["a"], "b (dinov3-base)": family["a (dinov3-base)"]}


@pytest.mark.parametrize("taken", ["b", "b (dinov3-base)"])
def test_a_rename_never_replaces_a_taste(library, family, taken):
    library.record(taken, mark(5))
    before = contents(library)
    with pytest.raises(InputError, match="already"):
        library.rename("a", "b")
    assert contents(library) == before and library.chosen() == "a"


def test_bad_names_and_a_full_disk_change_nothing(library, family, monkeypatch):
    for change, names, words in (
        (library.rename, ("a", "../b"), "can't name"),
        (library.rename, ("c", "b"), "no taste named"),
        (library.remove, ("c",), "no taste named"),
        (library.restore, ("a",), "was removed"),
    ):
        with pytest.raises(InputError, match=words):
            change(*names)
    monkeypatch.setattr(os, "fsync", full_disk)
    for change, names in ((library.rename, ("a", "b")), (library.remove, ("a",))):
        with pytest.raises(StorageError, match="Free some space"):
            change(*names)
    assert contents(library) == family and (library.chosen(), library.removed()) == ("a", [])


def test_a_removal_has_a_way_back(library, family):
    library.remove("a")
    assert (contents(library), library.chosen(), library.choices()) == ({}, "other", ["my taste", "other"])
    assert sorted(library.removed()) == sorted(family)
    library.restore("a")
    assert (contents(library), library.chosen(), library.removed()) == (family, "a", [])


def test_a_restored_taste_never_replaces_a_newer_one(library, family):
    library.remove("a")
    library.record("a", mark(7))
    with pytest.raises(InputError, match="already"):
        library.restore("a")
    library.rename("a", "b")
    assert library.chosen() == "other" and list(library.files()) == ["b"]
    library.restore("a")
    assert contents(library) == family | {"b": {(Kind.CLICK, 7): 1}}


def test_a_damaged_taste_is_removed_with_its_waiting_clicks(library, family):
    path = library.path("a")
    whole = path.read_bytes()
    path.write_bytes(whole[:100])
    library.remove("a")
    assert library.load("a") is None
    library.restore("a")
    path.write_bytes(whole)
    assert contents(library) == family


def test_a_damaged_click_is_named_and_costs_no_other_pick(library, family):
    taste, (click,) = library.load("a"), library.waiting("a")
    click.write_bytes(b"damaged")
    for action in (lambda: library.load("a"), lambda: taste.save(library.path("a"))):
        with pytest.raises(ModelError, match=f"{click.name} is damaged. Delete it"):
            action()
    click.unlink()
    assert plain(library.load("a")) == {(Kind.CLICK, 0): 1}


def test_clicks_for_a_file_that_was_swapped_do_not_block_it(library, family):
    shutil.copy(library.path("a"), library.path("a (dinov3-base)"))
    assert plain(library.load("a (dinov3-base)")) == {(Kind.CLICK, 0): 1}


def test_a_released_folder_is_renamed_whole(library, tmp_path):
    shutil.copytree(ROOT / "tests" / "formats" / "2" / "tastes", tmp_path / "tastes")
    before = library.load("inks")
    library.rename("inks", "washes")
    assert library.chosen() == "washes" and library.load("washes").same_as(before)


@pytest.mark.parametrize("name", ["a", "x" * 80, "shared/a"])
def test_choosing_a_counterpart_keeps_the_original(library, tmp_path, name):
    taste_of(likes({0: 1})).save(tmp_path / "more" / f"{name}.safetensors")
    library.choose(name)
    other = library.chosen_for(BASE)
    library.record(other, mark(0, backbone=BASE))
    library.choose(other)
    assert (library.chosen_for(SMALL), library.chosen_for(BASE)) == (name, other) and name != other
    library.rename(name, "b")
    assert (library.chosen(), library.path("b").parent.name) == ("b (dinov3-base)", "more")


def test_a_failed_save_is_tried_again_unasked(library, family, monkeypatch):
    heard, path = threading.Semaphore(0), library.path("a")
    background = Settler(list, heard.release)
    monkeypatch.setattr(settler, "RETRY_SECONDS", 0.01)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        for _ in range(3):
            background.later(path).result()
        assert "Free some space" in background.error(path)
        assert heard.acquire(blocking=False) and not heard.acquire(blocking=False)
    assert heard.acquire(timeout=30)
    assert (background.error(path), library.waiting("a"), contents(library)) == ("", [], family)
