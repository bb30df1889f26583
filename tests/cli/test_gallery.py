import re
import unicodedata
from pathlib import Path

import pytest
from material import drawing
from outputs import comfy_graph, generation, node, save
from PIL import Image

from dino_aesthetic.display.gallery import Shelf, write_gallery
from dino_aesthetic.display.tile import Tile
from dino_aesthetic.selection.ranking import Entry
from dino_aesthetic.selection.verdict import Verdict

MARKUP = "</script><img src=x onerror=\"document.title='run'\"> $data <!--"
LOADED = "() => [...document.querySelectorAll('.card img')].every(image => image.naturalWidth > 0)"
PHONE, LAPTOP = {"width": 360, "height": 700}, {"width": 1280, "height": 720}
# The characters of an element that nothing cuts off.
LEGIBLE = """(element) => {
  const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT), range = new Range();
  let legible = "";
  while (texts.nextNode()) {
    const text = texts.currentNode, edge = text.parentElement.getBoundingClientRect().right;
    for (let at = 0; at < text.length; at++) {
      range.setStart(text, at);
      range.setEnd(text, at + 1);
      if (range.getBoundingClientRect().right <= edge + 1) legible += text.data[at];
    }
  }
  return legible;
}"""


def tile(path, verdict, prompt=""):
    return Tile(Entry(path, 0, verdict, 1.0, True), 1, prompt=prompt, format="PNG")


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
    cards = [tile(path, Verdict(-number / 1000)) for number in range(10_000)]
    write_gallery(Path("many.html"), [Shelf(str(at), cards[at * length :][:length]) for at in range(rows)])
    page.goto(Path("many.html").absolute().as_uri())
    if rows == 2:
        page.evaluate("() => document.querySelector('.strip').scrollTo(1e9, 0)")
        page.get_by_text("-4.999").wait_for()
        page.get_by_text("Show all").last.click()
    page.evaluate("() => scrollTo(0, 1e9)")
    page.get_by_text("-9.999").wait_for()
    assert page.locator(".card").count() < 50


def show(page, names, size=LAPTOP):
    """Opens a gallery with these file names under each title. Scores fall by 0.01 along a row."""
    shelves = [
        Shelf(title, [tile(Path(name), Verdict(-at / 100), title) for at, name in enumerate(row)])
        for title, row in names.items()
    ]
    write_gallery(Path("shown.html"), shelves)
    page.set_viewport_size(size)
    page.goto(Path("shown.html").absolute().as_uri())


def rows(count, length):
    return {f"row {row}": [f"{row}-{at}.png" for at in range(length)] for row in range(count)}


def in_view(page, name):
    box, size = page.locator(f".card[title='{name}']").bounding_box(), page.viewport_size
    across = 0 <= box["x"] <= size["width"] - box["width"]
    return across and page.locator("header").bounding_box()["height"] <= box["y"] <= size["height"] - 208


def settle(page):
    page.wait_for_timeout(300)  # for what must not happen, and for what the page does after a pause


def test_search_finds_names_however_they_are_composed_and_says_when_it_finds_none(page):
    show(
        page, {"cats": [unicodedata.normalize("NFD", "été.png"), unicodedata.normalize("NFD", "고양이.png")]}
    )
    for typed in ("ÉTÉ", "고양", unicodedata.normalize("NFD", "고양이")):
        page.fill("#search", typed)
        assert page.locator(".card").count() == 1
    page.fill("#search", "dog")
    assert page.get_by_text("No image matches").is_visible()
    page.get_by_text("Clear the filters").click()
    assert page.locator(".card").count() == 2 and not page.get_by_text("No image matches").is_visible()


def test_an_image_meets_a_minimum_of_the_figures_that_it_shows(page):
    cards = [tile(Path("a.png"), Verdict(score, 80.6)) for score in (0.2906, 0.0004, -0.57)]
    write_gallery(Path("a.html"), [Shelf("", cards)])
    page.goto(Path("a.html").absolute().as_uri())
    assert "percentile 80" in page.locator(".card").first.inner_text()
    for count, shown in enumerate(scores(page), 1):
        page.fill("#minimum", f"{shown:g}")
        assert float(page.inner_text("#least")) == shown and page.locator(".card").count() == count


def test_back_and_reload_keep_the_filters_and_the_place(page):
    show(page, rows(12, 20))
    page.locator("#search").press_sequentially("png -1")
    page.fill("#minimum", "-0.17")
    page.get_by_text("Show all").first.click()
    page.mouse.wheel(0, 1000)
    settle(page)
    before = page.inner_text("body"), page.evaluate("scrollY")
    page.goto("about:blank")
    for come_back in (page.go_back, page.reload):
        come_back()
        settle(page)
        assert (page.input_value("#search"), page.input_value("#minimum")) == ("png -1", "-0.17")
        assert (page.inner_text("body"), page.evaluate("scrollY")) == before


def test_show_all_keeps_the_focus_and_a_row_keeps_its_place(page):
    show(page, rows(12, 20))
    page.locator("section").nth(1).hover()
    page.mouse.wheel(1500, 0)
    settle(page)
    page.get_by_text("Show all").first.focus()
    for text in ("One row", "Show all"):
        page.keyboard.press("Enter")
        assert page.locator(":focus").all_inner_texts() == [text]
    page.set_viewport_size({"width": 900, "height": 800})
    settle(page)
    assert in_view(page, "1-8.png")


@pytest.mark.parametrize("count", [1, 12])
def test_the_viewer_holds_the_page_still_and_closes_on_the_last_picture_seen(page, count):
    show(page, rows(count, 40))
    page.locator(".card").first.click()
    page.mouse.wheel(0, 900)
    page.keyboard.press("PageDown")
    settle(page)
    assert page.evaluate("scrollY") == 0
    page.locator("#facts").click()
    for _ in range(30):
        page.keyboard.press("ArrowRight")
    page.keyboard.press("Escape")
    settle(page)
    assert page.locator(":focus").get_attribute("title") == "0-30.png" and in_view(page, "0-30.png")


@pytest.mark.parametrize("size", [PHONE, LAPTOP])
def test_long_prompts_and_names_show_what_tells_them_apart(page, size):
    praise = "masterpiece, best quality, highly detailed, " * 6
    words = [(animal, time) for animal in ("fox", "owl") for time in ("dawn", "dusk")]
    names = ["a_long_prefix_for_the_autumn_campaign_00012_upscaled_and_sharpened_4x.png"]
    titles = [f"{praise}{animal}, {praise}{time}, {praise}" for animal, time in words]
    show(page, dict.fromkeys(titles, names), size | {"height": 1500})
    for title, pair in zip(page.locator("h2 bdi").all(), words, strict=True):
        assert all(word in title.evaluate(LEGIBLE) for word in pair)
    assert "00012" in page.locator(".card small").first.evaluate(LEGIBLE)


def test_on_a_phone_the_viewer_has_buttons_and_the_whole_width(page):
    show(page, rows(2, 4), PHONE)
    page.locator(".card").first.click()
    assert page.locator("#full").bounding_box()["width"] == PHONE["width"]
    for name, place in (("Next", 2), ("Next", 3), ("Previous", 2)):
        page.get_by_role("button", name=name).click()
        assert page.inner_text("#facts").startswith(f"{place} of 4")
    page.get_by_role("button", name="Close").click()
    settle(page)
    assert (
        in_view(page, "0-1.png") and page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    )


@pytest.fixture
def home(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "my-name"))
    return tmp_path / "my-name"


@pytest.mark.parametrize("inside", [True, False])
def test_a_gallery_names_no_folder_that_it_need_not(scorer, command, page, home, inside):
    save(home / "client/out/plain.png", drawing(1))
    unsure = {
        "place": node("PrimitiveString", value="C:\\Users\\my-name\\prompts"),
        "read": node("ReadPrompt", folder=["place", 0]),
    }
    save(home / "client/out/unsure.png", drawing(2), {"prompt": comfy_graph(["read", 0], **unsure)})
    path = (home / "client" if inside else home.parent / "stick") / "all.html"
    _, _, said = command("score", home / "client/out", "--gallery", path)
    assert "my-name" not in path.read_text() and home.parent.name not in path.read_text()
    assert ("client" in path.read_text()) == ("small previews" in said) == (not inside)
    page.goto(path.as_uri())
    page.wait_for_function(LOADED)
    assert page.locator(".card").count() == 2


def test_past_the_limit_only_the_best_have_previews(home, monkeypatch):
    monkeypatch.setattr("dino_aesthetic.display.gallery._MOST_UNLINKED", 2)
    cards = [tile(save(home / f"{score}.png"), Verdict(score)) for score in (1, 3, 2)]
    with pytest.warns(UserWarning, match="previews of up to 2"):
        write_gallery(home.parent / "all.html", [Shelf("", cards)])
    assert re.findall(r'(\d)\.png","preview', (home.parent / "all.html").read_text()) == ["3", "2"]
