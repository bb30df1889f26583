"""The labelling page under real keys and a real pointer."""

import shutil
import threading
from contextlib import closing

import pytest
from fake_host import ROOT
from playwright.sync_api import expect
from werkzeug.serving import make_server

from dino_aesthetic.labelling.server import HOST, create_app
from dino_aesthetic.labelling.session import Session


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ROOT / "examples" / "images", tmp_path / "images")


@pytest.fixture
def page(browser, scorer, folder):
    session = Session(scorer, folder, folder / "picks.sqlite", folder / "taste.safetensors", print)
    app, root = create_app(session)
    server = make_server(HOST, 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with closing(session), closing(browser.new_page()) as opened:
        errors = []
        opened.on("pageerror", lambda error: errors.append(error))
        opened.goto(f"http://{HOST}:{server.port}{root}")
        expect(opened.locator("#count")).to_have_text("0 choices")
        yield opened
        server.shutdown()
    assert not errors


def settles_at(page, count):
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")
    expect(page.locator("#count")).to_have_text(count)


def press(page, key, count):
    page.keyboard.press(key)
    settles_at(page, count)


def hold(page, pattern):
    """Holds back the next such request, and gives what lets it go."""
    held = []
    page.route(pattern, lambda route: held.append(route), times=1)

    def release(**answer):
        while not held:
            page.wait_for_timeout(10)
        held[0].fulfill(**answer) if answer else held[0].continue_()

    return release


@pytest.mark.parametrize("slow", ["**/choice", "**/image/large/*"])
def test_undo_counts_while_the_next_pair_loads_and_a_choice_does_not(page, slow):
    first = page.locator("#pair span").all_inner_texts()
    release = hold(page, slow)
    for key in ("ArrowLeft", "ArrowRight", "z", "z"):
        page.keyboard.press(key)
    release()
    settles_at(page, "0 choices")
    assert page.locator("#pair span").all_inner_texts() == first


def test_an_undo_of_a_choice_that_failed_spares_the_one_before(page):
    press(page, "ArrowLeft", "1 choice")
    release = hold(page, "**/choice")
    for key in ("ArrowLeft", "z"):
        page.keyboard.press(key)
    release(status=500, json={"error": "That could not be saved."})
    settles_at(page, "1 choice")


def test_letters_go_by_their_place_in_another_script_and_by_their_name_in_ours(page):
    keyboard = page.context.new_cdp_session(page)
    for key, code, count in (
        ("\N{CYRILLIC SMALL LETTER EF}", "KeyA", "1 choice"),
        ("\N{CYRILLIC CAPITAL LETTER VE}", "KeyD", "2 choices"),
        ("\N{CYRILLIC SMALL LETTER YA}", "KeyZ", "1 choice"),
        ("y", "KeyZ", "1 choice"),  # German
        ("é", "KeyW", "1 choice"),  # Bépo
        ("z", "KeyW", "0 choices"),  # French
    ):
        for kind in ("keyDown", "keyUp"):
            keyboard.send("Input.dispatchKeyEvent", {"type": kind, "key": key, "code": code})
        settles_at(page, count)


def test_space_presses_the_button_that_was_tabbed_to_and_skips_after_a_click(page):
    page.locator("nav [data-label=left]").click()
    settles_at(page, "1 choice")
    press(page, "Space", "1 choice, 1 skipped")
    page.locator("[data-label=skip]").focus()
    page.keyboard.press("Tab")
    for count in ("1 choice", "0 choices", "0 choices"):
        press(page, "Space", count)
    page.locator("nav [data-label=left]").focus()
    for _ in ("pressed", "held"):
        page.keyboard.down("Enter")
        settles_at(page, "1 choice")


def test_a_deleted_favourite_leaves_the_page(page, folder):
    pair = page.locator("#pair span").all_inner_texts()
    names = [image.get_attribute("alt") for image in page.locator("#favourites img").all()]
    for come_back, name in zip(
        (page.reload, lambda: press(page, "a", "1 choice")), set(names) - set(pair), strict=False
    ):
        (folder / name).unlink()
        names.remove(name)
        come_back()
        expect(page.locator("#favourites img")).to_have_count(len(names))
        assert page.get_by_alt_text(name, exact=True).count() == 0


def test_a_narrow_window_shows_everything_without_overlap(page):
    page.set_viewport_size({"width": 360, "height": 640})
    page.locator("#pair button").first.click()
    settles_at(page, "1 choice")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("#progress").evaluate("each => each.scrollHeight <= each.clientHeight")
    assert page.locator("#favourites img").first.bounding_box()["width"] > 60
