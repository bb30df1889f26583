from pathlib import Path

import pytest
from material import drawing
from outputs import generation, save
from PIL import Image

from dino_aesthetic.display.gallery import Card, Shelf, write_gallery
from dino_aesthetic.selection.verdict import Verdict

MARKUP = "</script><img src=x onerror=\"document.title='run'\"> $data <!--"
LOADED = "() => [...document.querySelectorAll('.card img')].every(image => image.naturalWidth > 0)"


@pytest.fixture
def page(browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    opened, errors = browser.new_page(), []
    opened.on("pageerror", lambda error: errors.append(error))
    opened.set_default_timeout(10_000)
    yield opened
    opened.close()
    assert not errors


@pytest.fixture
def outputs(page):
    for number in range(6):
        generation(Path("out", f"<b>#{number} 100%.png"), number, (MARKUP, "a red fox")[number % 2])
    save(Path("out/scan.tiff"), drawing(9))
    save(Path("out/black.png"), Image.new("RGB", (64, 64)))


def scores(place):
    return [float(text) for text in place.locator(".card:not(.failed) b").all_inner_texts()]


def test_a_row_for_each_prompt_with_search_a_minimum_and_the_full_image(command, page, outputs):
    for _ in range(2):
        assert command("score", "out", "--gallery", "pages/all.html")[0] == 0
    page.goto(Path("pages/all.html").absolute().as_uri())
    page.wait_for_function(LOADED)
    assert set(page.locator("h2 bdi").all_text_contents()) == {MARKUP, "a red fox", "Folder out"}
    assert page.title() == "Gallery" and page.locator(".card").count() == 8
    assert all(scores(row) == sorted(scores(row), reverse=True) for row in page.locator("section").all())
    every = scores(page)
    least = round(sorted(every)[3], 2)
    page.fill("#minimum", f"{least:g}")
    assert sorted(scores(page)) == sorted(score for score in every if score >= least)
    page.press("#minimum", "Home")
    page.fill("#search", "FOX #3")
    page.locator(".card").click()
    page.wait_for_function("() => document.getElementById('full').naturalWidth === 96")
    assert page.inner_text("#file") == "out/<b>#3 100%.png" and "seed 3" in page.inner_text("#facts")
    page.keyboard.press("Escape")
    assert not page.is_visible("#full")


def test_the_gallery_of_a_pick_marks_the_picks_and_shows_their_copies(command, page, outputs):
    command("pick", "out", "--to", "best", "--per", "prompt", "--keep", 1, "--gallery", "best/index.html")
    Path("out").rename("gone")
    page.goto(Path("best/index.html").absolute().as_uri())
    page.check("#picks")
    page.wait_for_function(LOADED)
    assert page.locator(".card").count() == page.locator(".card.picked").count() == 3


@pytest.mark.parametrize("rows", [1, 2, 2000])
def test_ten_thousand_images_are_all_in_reach_and_few_in_the_page(page, rows):
    path, length = save(Path("a.png")), 10_000 // rows
    cards = [Card(path, "PNG", Verdict(-number / 1000)) for number in range(10_000)]
    write_gallery(Path("many.html"), [Shelf(str(at), cards[at * length :][:length]) for at in range(rows)])
    page.goto(Path("many.html").absolute().as_uri())
    if rows == 2:
        page.evaluate("() => document.querySelector('.strip').scrollTo(1e9, 0)")
        page.get_by_text("-4.999").wait_for()
        page.get_by_text("Show all").last.click()
    page.evaluate("() => scrollTo(0, 1e9)")
    page.get_by_text("-9.999").wait_for()
    assert page.locator(".card").count() < 50
