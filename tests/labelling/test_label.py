import errno
import os
import shutil
import subprocess
import sys
import urllib.request
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import torch
from fake_host import ROOT
from material import drawings
from outputs import generation
from PIL import Image

from dino_aesthetic import InputError, StorageError, Taste
from dino_aesthetic.labelling.server import create_app
from dino_aesthetic.labelling.session import Session
from dino_aesthetic.training import read_dataset
from dino_aesthetic.training.metrics import srocc


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(ROOT / "examples" / "images", tmp_path / "images"))


def open_session(scorer, folder):
    return closing(Session(scorer, folder, folder / "picks.sqlite", folder / "taste.safetensors", print))


@contextmanager
def labelling(folder):
    command = [sys.executable, "-m", "dino_aesthetic", "label", folder, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def test_the_page_takes_keys_and_resumes_after_a_kill(browser, folder):
    from playwright.sync_api import expect

    markup = "a&amp;b.jpg" if os.name == "nt" else "<img src=x onerror=document.title=1>.jpg"
    for number, path in enumerate(list(folder.iterdir())):
        path.rename(folder / f"{number}{markup}")
    page = browser.new_page()

    def press(key, count):
        page.keyboard.press(key)
        expect(page.locator("#count")).to_contain_text(f"{count} choice")
        expect(page.locator("body")).to_have_attribute("aria-busy", "false")
        return page.locator("#pair span").all_inner_texts()

    with labelling(folder) as address:
        assert address.startswith("http://127.0.0.1:")
        page.goto(address)
        expect(page.locator("#count")).to_have_text("0 choices")
        shown = [
            press(key, count)
            for count, key in enumerate(["ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown"], 1)
        ]
        page.keyboard.press("Space")
        expect(page.locator("#count")).to_have_text("4 choices, 1 skipped")
        assert press("z", 4) == shown[3]
        assert all(name[1:] == markup for name in shown[0]) and page.title() == "Which do you prefer?"
        assert page.evaluate(
            "[...document.querySelectorAll('#pair img')].map(image => image.naturalWidth > 400)"
        ) == [True, True]
        assert page.locator("#favourites img").count() == 6
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#error")).to_contain_text("Your choices are saved")
    assert read_dataset(folder / "picks.sqlite").choices[0][1].outcome.tolist() == [1, 0, 0.5, 0.5]
    picks = len(Taste.load(folder / "taste.safetensors"))
    with labelling(folder) as address:
        page.goto(address)
        expect(page.locator("#count")).to_have_text("4 choices")
    assert len(Taste.load(folder / "taste.safetensors")) == picks >= 4


def test_it_learns_as_the_person_goes(scorer, gallery, tmp_path):
    folder = Path(shutil.copytree(gallery[0] / "images", tmp_path / "images"))
    warmth = {path.name: value for path, value in gallery[1].items()}
    with open_session(scorer, folder) as session:
        for _ in range(25):
            left, right = (warmth[image["name"]] for image in session.state()["pair"])
            session.choose(session.state()["turn"], "left" if left > right else "right")
        assert sum(warmth[image["name"]] for image in session.state()["favourites"]) / 8 > 0.7
    assert srocc(scorer.with_taste(folder / "taste.safetensors").score(folder), list(warmth.values())) > 0.7


def test_it_answers_only_its_own_page(scorer, folder, tmp_path):
    if os.name != "nt":
        (folder / "cat.jpg").rename(tmp_path / "private.jpg")
        (folder / "link.jpg").symlink_to(tmp_path / "private.jpg")
        (folder / "above").symlink_to(tmp_path)
    with open_session(scorer, folder) as session:
        assert all(path.name not in ("link.jpg", "private.jpg") for path in session.paths)
        app, root = create_app(session)
        client, choice = app.test_client(), {"turn": session.state()["turn"], "label": "left"}
        assert client.get(f"{root}image/large/0").mimetype == "image/jpeg"
        for path in (
            "/",
            "/state",
            f"{root}image/large/6",
            f"{root}image/large/../../picks.sqlite",
            f"{root}page/..%2Fserver.py",
        ):
            assert client.get(path).status_code == 404
        assert client.get(f"{root}state", headers={"Host": "other.example"}).status_code == 400
        assert (
            client.post(f"{root}choice", json=choice, headers={"Origin": "http://other.example"}).status_code
            == 403
        )
        assert client.post(f"{root}choice", data=choice).status_code == 415
        assert [client.post(f"{root}choice", json=choice).status_code for _ in range(2)] == [200, 400]
        assert session.state()["choices"] == 1


def offered(session):
    """Every pair that it shows, by name."""
    pairs = []
    while pair := session.state()["pair"]:
        pairs.append({image["name"] for image in pair})
        session.choose(session.state()["turn"], "skip")
    return pairs


def test_our_sheets_and_starred_copies_are_not_offered(scorer, command, tmp_path):
    for number in range(4):
        generation(tmp_path / "out" / f"{number}.png", number, "shapes")
    command("score", tmp_path / "out", "--sheet", tmp_path / "sheet.png")
    command("pick", tmp_path / "out", "--to", tmp_path / "best", "--keep", 2, "--stars")
    next((tmp_path / "best").glob("*.png")).rename(tmp_path / "a favourite.png")
    with pytest.warns(match="Passed over"), open_session(scorer, tmp_path) as session:
        assert set().union(*offered(session)) == {f"out/{number}.png" for number in range(4)}


def test_a_picture_meets_its_retouch_but_never_its_copy(scorer, tmp_path):
    with Image.open(ROOT / "examples" / "images" / "cat.jpg") as cat:
        cat.save(tmp_path / "cat.png")
        cat.save(tmp_path / "again.jpg", quality=85)
        cat.resize((cat.width // 2, cat.height // 2)).save(tmp_path / "small.png")
        cat.paste("white", (20, 20, 50, 30))
        cat.save(tmp_path / "marked.png")
    with open_session(scorer, tmp_path) as session:
        pairs = offered(session)
    assert all("marked.png" in pair for pair in pairs) and {"cat.png", "marked.png"} in pairs


def test_nothing_is_lost(scorer, folder, photos):
    scorer.learn_taste(liked=photos[0]).save(folder / "taste.safetensors")
    with open_session(scorer, folder) as session:
        gone = session.state()["pair"][0]["name"]
        session.choose(session.state()["turn"], "left")
        with pytest.raises(StorageError, match="another labelling run"):
            open_session(scorer, folder)
        session._database._connection.execute("PRAGMA max_page_count = 1")
        with pytest.raises(StorageError, match="Earlier choices are safe"):
            for _ in range(15):
                before = session.state()
                session.choose(before["turn"], "skip")
        assert session.state() == before
    (folder / gone).unlink()
    with open_session(scorer, folder) as session:
        assert len(Taste.load(folder / "taste.safetensors")) == 2
        while session.state()["choices"] or session.state()["skips"]:
            session.undo(session.state()["turn"])
        assert len(Taste.load(folder / "taste.safetensors")) == 1
        while session.state()["pair"]:
            session.choose(session.state()["turn"], "skip")
        assert (session.state()["choices"], session.state()["skips"]) == (0, 10)


def test_a_failed_save_counts_for_nothing_and_no_answer_names_a_path(scorer, folder, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with open_session(scorer, folder) as session:
        app, root = create_app(session)
        client, choice = app.test_client(), {"turn": session.state()["turn"], "label": "left"}
        with monkeypatch.context() as patch, pytest.warns(match="Free some space"):
            patch.setattr(os, "fsync", full)
            answers = [client.post(f"{root}choice", json=choice)]
        answers.append(client.post(f"{root}choice", json=choice))
        session.paths[0].write_bytes(b"no picture")
        session.paths[1].unlink()
        answers += [client.get(f"{root}image/small/{image}") for image in (0, 1)]
    assert [answer.status_code for answer in answers] == [500, 200, 404, 404]
    assert not any(tmp_path.name in answer.text for answer in answers)
    assert answers[1].json["choices"] == len(read_dataset(folder / "picks.sqlite").choices[0][1]) == 1


def test_picks_that_others_add_meanwhile_are_kept(scorer, folder, node, click, host):
    path = host.models / "tastes" / "my taste.safetensors"
    with closing(Session(scorer, folder, folder / "picks.sqlite", path, print)) as session:
        session.choose(session.state()["turn"], "left")
        click(node("RecordPick", images=drawings(4)), 0)
        session.choose(session.state()["turn"], "right")
        assert len(Taste.load(path)) == 3
        click(node("RecordPick", images=drawings(3, 10)), 0)
        for _ in range(2):
            session.undo(session.state()["turn"])
    assert len(Taste.load(path)) == 2


def test_a_correction_that_another_makes_meanwhile_is_kept(scorer, folder):
    path = folder / "taste.safetensors"
    with open_session(scorer, folder) as session:
        left, right = (folder / image["name"] for image in session.state()["pair"])
        session.choose(session.state()["turn"], "left")
        scorer.learn_taste(pairs=[(right, left)], extend=Taste.load(path)).save(path)
        corrected = Taste.load(path).picks
        session.choose(session.state()["turn"], "left")
    assert len(Taste.load(path)) == 2 and not corrected.beyond(Taste.load(path).picks)


def test_an_undo_brings_back_the_pick_that_a_choice_replaced(scorer, folder):
    scorer.learn_taste(liked=folder).save(folder / "taste.safetensors")
    with open_session(scorer, folder) as session:
        session.choose(session.state()["turn"], "both_bad")
        assert sum(Taste.load(folder / "taste.safetensors").picks.values.values()) == 2
        session.undo(session.state()["turn"])
    assert sum(Taste.load(folder / "taste.safetensors").picks.values.values()) == 6


def test_habits_of_hand_count_once(browser, folder):
    from playwright.sync_api import expect

    with labelling(folder) as address:
        page, stale = browser.new_page(), browser.new_page()
        for each in (page, stale):
            each.goto(address)
            expect(each.locator("#count")).to_have_text("0 choices")

        def settles_at(count, tab=page):
            expect(tab.locator("body")).to_have_attribute("aria-busy", "false")
            expect(tab.locator("#count")).to_contain_text(f"{count} choice")

        page.locator("#pair button").first.click()
        settles_at(1)
        page.locator("#pair button").first.dispatch_event("click", {"detail": 2})
        page.keyboard.press("Control+Shift+Z")
        settles_at(1)
        stale.keyboard.press("ArrowLeft")
        settles_at(1, stale)
        expect(stale.locator("#error")).to_contain_text("not counted")
        page.keyboard.press("f")
        expect(page.locator("#pair img").first).to_have_css("scale", "3")
        assert "/full/" in page.locator("#pair img").first.get_attribute("src")
        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_text("Start over").click()
        settles_at(0)
    assert len(Taste.load(folder / "taste.safetensors")) == 0


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: Image.open(path).rotate(90).save(path)])
def test_a_file_that_has_changed_gets_no_vote(scorer, folder, spoil):
    with open_session(scorer, folder) as session:
        before = session.state()
        spoil(folder / before["pair"][0]["name"])
        with pytest.raises(InputError, match="not counted"):
            session.choose(before["turn"], "left")
        while pair := session.state()["pair"]:
            assert before["pair"][0] not in pair
            session.choose(session.state()["turn"], "skip")
        assert (session.state()["choices"], session.state()["skips"]) == (0, 10)


def test_the_page_is_served_while_the_browser_is_open(folder):
    code = (
        "import sys, threading, webbrowser; from dino_aesthetic.cli import main; "
        "webbrowser.open = lambda _: threading.Event().wait(); main(['label', sys.argv[1]])"
    )
    with subprocess.Popen([sys.executable, "-c", code, folder], stdout=subprocess.PIPE, text=True) as process:
        try:
            with urllib.request.urlopen(process.stdout.readline().strip(), timeout=30) as page:
                assert b"Which do you prefer" in page.read()
        finally:
            process.kill()


def test_train_outlasts_odd_renamed_removed_and_rewritten_files(scorer, folder):
    if sys.platform == "linux":
        (folder / "cat-melted.jpg").rename(folder / os.fsdecode(b"caf\xe9.jpg"))
    with open_session(scorer, folder) as session:
        while session.state()["pair"]:
            session.choose(session.state()["turn"], "left")
    reader = scorer.formula.readers[0]
    before = read_dataset(folder / "picks.sqlite").features(reader)
    (folder / "cat.jpg").rename(folder / "renamed.jpg")
    (folder / "coffee.jpg").unlink()
    Image.open(folder / "rocket.jpg").rotate(90).save(folder / "rocket.jpg")
    after = read_dataset(folder / "picks.sqlite")
    assert len(after.choices[0][1]) == 15 and folder / "renamed.jpg" in after.paths and len(after.gone) == 2
    assert torch.allclose(after.features(reader), before, atol=1e-4)
