"""web/ in Chromium, on the real routes and the fake host. test_browser.py has the real front end."""

import math
import re
import sys
from types import SimpleNamespace

import pytest
import torch
from fake_host import module
from front_end import PromptServer
from playwright.sync_api import expect
from real_host import until

from dino_aesthetic import Taste

TITLE = "<i>Mine</i> &amp; yours"
WORKFLOW = {"id": "one", "nodes": [{"id": 7, "type": "DinoAestheticBestOfN", "title": TITLE}]}
REFUSED = "Failed to load resource: the server responded with a status of 400 (Bad Request)"


@pytest.fixture
def address(host, monkeypatch):
    server = PromptServer(host.base / "temp")
    stand_in = SimpleNamespace(PromptServer=SimpleNamespace(instance=server))
    monkeypatch.setitem(sys.modules, "server", stand_in)
    module("nodes.host").serve(module("nodes.gallery.routes").ROUTES)
    with server.serving() as found:
        yield found
        module("nodes.gallery.clicks").settle_later("any").result()  # nothing is left for the next test


@pytest.fixture
def errors():
    """What the console has shown. A test takes out those that it expects."""
    found = []
    yield found
    assert not found


@pytest.fixture
def page(browser, address, errors):
    with browser.new_context(base_url=address, viewport={"width": 1100, "height": 900}) as context:
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        context.on("weberror", lambda event: errors.append(event.error))
        context.on("console", lambda message: message.type == "error" and errors.append(message.text))
        yield visit(context.new_page())


@pytest.fixture
def run(node, batch):
    """Runs the workflow's node, after a sampler with a seed too long for JavaScript's numbers."""
    graph = {
        "3": {"class_type": "KSampler", "inputs": {"seed": 2**63 + 1}},
        "7": {"inputs": {"images": ["3", 0]}, "_meta": {"title": TITLE}},
    }
    hidden = {"graph": graph, "node_id": "7", "png_info": {"workflow": WORKFLOW}}
    return lambda images=batch, **given: node("BestOfN", images=images, **hidden, **given)


def visit(page):
    page.goto("/")
    page.evaluate("async workflow => (await import('/front_end.js')).open(workflow)", WORKFLOW)
    return page


def on_node(page):
    return page.get_by_role("region", name="Node 7")


def button(place, name, **state):
    return place.get_by_role("button", name=re.compile(f"^{name}"), **state)


def tile(place, image):
    return place.get_by_role("figure").filter(has_text=f"image {image}")


def stored(host, *values, name="my taste"):
    """The taste's file, once it holds these favourites (1) and dislikes (-1)."""
    path = host.models / "tastes" / f"{name}.safetensors"
    until(lambda: path.exists() and sorted(Taste.load(path).picks.values.values()) == sorted(values), 20)
    return Taste.load(path)


def marked_image(taste, scorer, batch):
    """The place in the batch of the one image that the taste has a click on."""
    (row,) = taste.picks.clicks
    return int((scorer.score(batch) - scorer.head.scores(taste.picks.features)[row]).abs().argmin())


def expect_drawn(image):
    expect(image).to_have_js_property("complete", True)
    expect(image).to_have_js_property("naturalWidth", 256)
    expect(image).to_be_in_viewport(ratio=0.99)


@pytest.mark.filterwarnings("ignore:The image at position 3 failed")
def test_tiles_and_captions(page, run, batch, scorer):
    gallery = on_node(page)
    expect(gallery).to_contain_text("Run the workflow")
    run(torch.cat([batch[:3], torch.zeros_like(batch[:1])]))
    expect(gallery).to_contain_text("Kept 1 of 4")
    scores = scorer.score(batch[:3])
    figures = gallery.get_by_role("figure")
    expect(figures).to_contain_text(["Kept", "Rejected", "Rejected", "Failed"])
    for place, image in enumerate(scores.argsort(descending=True).tolist()):
        shown = f"{math.floor(100 * scores[image]) / 100:+.2f}".replace("-", "\N{MINUS SIGN}")
        expect(figures.nth(place)).to_contain_text(f"#{place + 1}{shown}image {image}")
        expect(figures.nth(place)).to_contain_text(re.compile(r"\d% chancepercentile \d"))
        expect_drawn(figures.nth(place).locator("img"))
    expect(button(figures.first, "Favourite")).to_be_enabled()
    expect(button(figures.last, "Favourite")).to_be_disabled()
    expect(button(figures.last, "Dislike")).to_be_hidden()
    button(figures.first, "Copy the batch's seed").click()
    expect(figures.first).to_contain_text("copied")
    assert page.evaluate("navigator.clipboard.readText()") == str(2**63 + 1)

    run(batch[:2], min_score=99, if_none_pass="keep the best")
    expect(figures).to_contain_text(["Kept, below the minimum", "Rejected"])
    expect(figures).to_have_count(2)
    sidebar = page.get_by_role("complementary")
    expect(sidebar.get_by_role("figure")).to_have_count(6)


def test_a_click_is_stored_and_a_second_takes_it_back(page, run, host, batch, scorer):
    run()
    gallery = on_node(page)
    favourite, dislike = button(tile(gallery, 1), "Favourite"), button(tile(gallery, 1), "Dislike")
    favourite.dblclick()  # which is one click
    expect(gallery.get_by_role("status")).to_contain_text("Clicks teach “my taste” (1 pick)")
    assert marked_image(stored(host, 1), scorer, batch) == 1
    visit(page)
    expect(favourite).to_have_attribute("aria-pressed", "true")
    expect(button(gallery, "", pressed=True)).to_have_count(1)
    favourite.click()
    stored(host)
    expect(button(gallery, "", pressed=True)).to_have_count(0)

    dislike.click()
    assert marked_image(stored(host, -1), scorer, batch) == 1
    expect(dislike).to_have_attribute("aria-pressed", "true")
    expect(favourite).to_have_attribute("aria-pressed", "false")
    run()
    expect(gallery.get_by_role("status")).to_contain_text("Ranked with 1 pick")
    expect(tile(gallery, 1)).to_contain_text("taste \N{MINUS SIGN}")
    for text in gallery.get_by_role("figure").all_inner_texts():
        score, *parts = map(float, re.findall(r"[+-]\d+\.\d\d", text.replace("\N{MINUS SIGN}", "-")))
        assert len(parts) == 2 and sum(parts) == pytest.approx(score)


def test_the_viewers_keys(page, run, host, batch, scorer):
    run()
    order = scorer.score(batch).argsort(descending=True).tolist()
    button(on_node(page), "Open at full size").first.click()
    viewer = page.get_by_role("dialog")
    for key, place in (("ArrowRight", 1), ("ArrowLeft", 0), ("ArrowLeft", 3)):
        page.keyboard.press(key)
        expect(viewer).to_contain_text(f"image {order[place]}")
        expect_drawn(viewer.get_by_alt_text(f"Image {place + 1} of 4"))
    page.keyboard.press("x")
    expect(button(viewer, "", pressed=True)).to_have_text("✕ Dislike")
    stored(host, -1)
    page.keyboard.down("f")
    page.keyboard.down("f")  # held, which must not take it back
    page.keyboard.up("f")
    expect(button(viewer, "", pressed=True)).to_have_text("★ Favourite")
    assert marked_image(stored(host, 1), scorer, batch) == order[3]
    page.keyboard.press("Escape")
    expect(viewer).to_have_count(0)
    expect(button(tile(on_node(page), order[3]), "Favourite", pressed=True)).to_be_visible()
    page.keyboard.press("q")
    expect(page.locator("#keys")).to_have_text("q")  # the canvas got none of the viewer's


def test_choosing_a_taste_and_undoing_a_pick(page, run, host, batch, scorer):
    name = "Anna's &amp; Bo's"
    sidebar = page.get_by_role("complementary")
    sidebar.get_by_label("Name of a new taste").click()
    page.keyboard.type(f"{name}\n")
    expect(sidebar.get_by_label("The chosen taste")).to_have_value(name)
    expect(sidebar.get_by_label("Name of a new taste")).to_be_empty()
    run()
    expect(sidebar.get_by_role("listitem")).to_have_text(f"{TITLE} (#7) ranks with it")
    expect(sidebar.get_by_role("heading", name=f"{TITLE} (#7)")).to_be_visible()
    button(tile(sidebar, 0), "Favourite").click()
    stored(host, 1, name=name)
    button(tile(sidebar, 2), "Dislike").click()
    stored(host, 1, -1, name=name)
    expect(sidebar.get_by_role("heading", name="2 picks")).to_be_visible()
    expect(button(on_node(page), "", pressed=True)).to_have_count(2)
    expect(button(sidebar, "Undo")).to_have_text(["✕ Undo", "★ Undo"])
    expect_drawn(sidebar.get_by_alt_text("Dislike of 4"))
    button(sidebar, "Undo").first.click()
    assert marked_image(stored(host, 1, name=name), scorer, batch) == 0
    expect(button(on_node(page), "", pressed=True)).to_have_count(1)

    other_tab = visit(page.context.new_page())
    expect(on_node(other_tab)).to_contain_text(f"Clicks teach “{name}” (1 pick)")
    other_tab.get_by_label("The chosen taste").select_option("my taste")
    expect(on_node(page)).to_contain_text("Clicks teach “my taste” (0 picks)")
    expect(button(on_node(page), "", pressed=True)).to_have_count(0)


def test_a_refusal_is_shown_and_nothing_looks_stored(page, run, host, errors):
    sidebar, gallery = page.get_by_role("complementary"), on_node(page)
    sidebar.get_by_label("Name of a new taste").fill("<b>Bo</b>")
    button(sidebar, "Make").click()
    expect(sidebar.get_by_role("alert")).to_contain_text("'<b>Bo</b>' can't name a taste")
    expect(sidebar.get_by_label("The chosen taste")).to_have_value("my taste")

    run()
    expect(sidebar.get_by_role("figure")).to_have_count(4)
    expect(gallery.get_by_role("figure")).to_have_count(4)
    module("nodes.gallery.batches").RECENT.__init__()  # as after a restart
    button(gallery, "Favourite").first.click()
    expect(gallery.get_by_role("status")).to_contain_text("has expired, so nothing was stored")
    expect(button(gallery, "", pressed=True)).to_have_count(0)
    button(gallery, "Open at full size").first.click()
    viewer = page.get_by_role("dialog")
    expect_drawn(viewer.get_by_role("img"))
    button(viewer, "Favourite").click()
    expect(viewer.get_by_role("status")).to_contain_text("has expired, so nothing was stored")
    expect(button(viewer, "", pressed=True)).to_have_count(0)
    assert not list(host.models.rglob("*.safetensors"))
    assert errors == [REFUSED] * 3
    errors.clear()
