"""The gallery and the sidebar in a real ComfyUI, with live previews on and the seed on randomize.

COMFYUI_FRONT_END names the `static` folder of a newer front end, which is tested in both its renderers.
"""

import json
import os

import pytest
from fake_host import ROOT
from playwright.sync_api import expect
from real_host import open_page, running, until, wait_until_ready

from dino_aesthetic import Taste

expect.set_options(timeout=60_000)
GALLERY = ".dino-holder .dino-gallery:visible"


@pytest.fixture(scope="module", params=["its own front end", "current, on canvas", "current, Nodes 2.0"])
def server(request, tmp_path_factory):
    options = ["--preview-method", "latent2rgb"]
    if "current" in request.param:
        if not os.environ.get("COMFYUI_FRONT_END"):
            pytest.skip("name a newer front end's static folder in COMFYUI_FRONT_END")
        options += ["--front-end-root", os.environ["COMFYUI_FRONT_END"]]
    with running(tmp_path_factory.mktemp("comfyui"), *options) as started:
        settings = {"Comfy.VueNodes.Enabled": "2.0" in request.param, "Comfy.Minimap.Visible": False}
        started.ask("/settings", settings)
        yield started


@pytest.fixture
def page(server, browser, request):
    """With a taste of its own chosen."""
    server.ask("/dino-aesthetic/choose", {"taste": request.node.originalname})
    opened = open_page(server, browser, permissions=["clipboard-read", "clipboard-write"])
    errors = []
    opened.on("pageerror", lambda error: "dino-aesthetic" in error.stack and errors.append(error))
    yield opened
    opened.close()
    assert not errors


def template(name):
    """On the tiny checkpoint."""
    workflow = json.loads((ROOT / "example_workflows" / f"{name}.json").read_text(encoding="utf-8"))
    for node in workflow["nodes"]:
        if node["type"] == "CheckpointLoaderSimple":
            node.update(type="TinyCheckpoint", widgets_values=[])
        elif node["type"] == "EmptyLatentImage":
            node["widgets_values"][:2] = [64, 64]
        elif node["type"] in ("KSampler", "DinoAestheticBestOfNSampler"):
            node["widgets_values"][2] = 3  # steps
    return workflow


def load(page, workflow):
    page.evaluate("async workflow => { await app.loadGraphData(workflow) }", workflow)


def set_widget(page, node, name, value):
    script = (
        "([id, name, value]) => app.graph.getNodeById(id).widgets.find(w => w.name == name).value = value"
    )
    page.evaluate(script, [node, name, value])


def run(page):
    """Gives the gallery, once it shows another batch."""
    gallery = page.locator(GALLERY).first
    before = gallery.get_attribute("data-batch") or ""
    page.evaluate("app.queuePrompt(0)")
    page.wait_for_function(
        "before => [...document.querySelectorAll('.dino-holder [data-batch]')]"
        ".some(each => each.checkVisibility() && each.dataset.batch != before)",
        arg=before,
        timeout=90_000,
    )
    return gallery


def idle(server):
    until(lambda: not server.ask("/prompt")["exec_info"]["queue_remaining"])


def stored(server, name, count):
    """The taste's file, once it has this many picks."""
    path = server.base / "models" / "aesthetic" / "tastes" / f"{name}.safetensors"
    until(lambda: path.exists() and len(Taste.load(path)) == count, 30)
    return Taste.load(path)


def saved(page):
    return page.evaluate("JSON.parse(JSON.stringify(app.graph.serialize()))")


def widget_values(page):
    return {node["id"]: node.get("widgets_values") for node in saved(page)["nodes"]}


def test_a_click_teaches(server, page, scorer):
    load(page, template("Best of N"))
    gallery = run(page)
    figures = gallery.locator("figure")
    expect(figures.locator(".dino-badge")).to_have_text(["Kept", "Rejected", "Rejected", "Rejected"])
    expect(gallery.locator(".dino-note")).to_have_text("Kept 1 of 4.")
    expect(figures.last.locator(".dino-seed")).to_have_text("seed 1")
    idle(server)
    before, runs = widget_values(page), len(server.ask("/history"))
    figures.last.locator(".dino-like").dblclick()
    picks = stored(server, "test_a_click_teaches", 1).picks
    # The favourite is the image that was last on show, and its rivals are the other three.
    ((favourite, click),) = picks.clicks.items()
    shown = [
        float(text.replace("\N{MINUS SIGN}", "-"))
        for text in figures.locator(".dino-score").all_inner_texts()
    ]
    scores = scorer.head.scores(picks.features)
    assert sorted(scores.tolist(), reverse=True) == pytest.approx(shown, abs=0.011)
    assert scores.argmin() == favourite and len(click.rivals) == 3
    assert widget_values(page) == before
    assert len(server.ask("/history")) == runs and click.batch not in json.dumps(saved(page))

    page.wait_for_timeout(1500)  # the host saves the open workflow after a pause
    page.reload()
    wait_until_ready(page)
    expect(figures.last).to_have_attribute("data-mark", "1")
    run(page)
    expect(gallery.locator(".dino-footer")).to_contain_text("Ranked with 1 pick from")
    expect(figures.first.locator(".dino-terms")).to_contain_text("taste")
    expect(figures.first.locator(".dino-seed")).not_to_have_text("seed 1")
    for count in (2, 1):
        figures.first.locator(".dino-dislike").click()
        stored(server, "test_a_click_teaches", count)


def test_the_viewer(server, page):
    load(page, template("Score"))
    run(page).locator(".dino-enlarge").first.click()
    viewer = page.locator(".dino-viewer")
    for key, image in (("ArrowRight", 1), ("ArrowLeft", 0), ("ArrowLeft", 5)):
        page.keyboard.press(key)
        expect(viewer).to_contain_text(f"image {image}")
    page.wait_for_function("document.querySelector('.dino-stage img').complete")
    assert viewer.locator("img").evaluate("image => image.naturalWidth") > 400
    page.keyboard.press("f")
    page.keyboard.press("Escape")
    expect(viewer).to_have_count(0)
    expect(page.locator(f"{GALLERY} figure").last).to_have_attribute("data-mark", "1")
    stored(server, "test_the_viewer", 1)


def test_a_cached_run(server, page):
    load(page, template("Rank"))
    batch = run(page).get_attribute("data-batch")
    idle(server)
    load(page, template("Rank"))  # another workflow, with the same nodes
    expect(page.locator(GALLERY)).to_contain_text("Run the workflow")
    assert run(page).get_attribute("data-batch") == batch


def test_a_subgraph(server, page):
    load(page, template("Best of N"))
    page.evaluate(
        """() => {
            const { subgraph } = app.graph.convertToSubgraph(new Set([app.graph.getNodeById(7)]));
            window.enter = () => app.canvas.openSubgraph(subgraph);
        }"""
    )
    page.evaluate("app.queuePrompt(0)")
    idle(server)
    page.evaluate("enter()")
    page.evaluate("app.extensionManager.command.execute('Comfy.Canvas.FitView')")
    page.locator(f"{GALLERY} .dino-like").nth(1).click()
    stored(server, "test_a_subgraph", 1)


def test_a_search_fills_in(server, page):
    load(page, template("Best-of-N sampler"))
    set_widget(page, 5, "n", 200)
    set_widget(page, 5, "seed", 703963480216164)
    gallery = run(page)
    figures = gallery.locator("figure")
    expect(figures.nth(2)).to_be_visible()
    expect(gallery).to_contain_text("Sampling")
    server.ask("/interrupt", {})
    expect(gallery).to_contain_text("Stopped after")
    expect(gallery).to_contain_text(f"Stopped after {figures.count()} of 200 seeds")
    figures.nth(1).locator(".dino-seed").click()
    assert page.evaluate("navigator.clipboard.readText()") == "703963480216165"
    figures.nth(1).locator(".dino-like").click()
    stored(server, "test_a_search_fills_in", 1)
    set_widget(page, 5, "n", 2)
    run(page)
    expect(gallery).to_contain_text("Kept 1 of 2")


def test_the_sidebar(server, page):
    name = "Anna's &amp; Bo's"
    load(page, template("Best of N"))
    page.evaluate("app.graph.getNodeById(7).title = '<i>Mine</i>'")
    page.get_by_role("button", name="Your taste, and recent batches").click()
    sidebar = page.locator(".dino-sidebar")
    for text in ("../out", name):
        sidebar.locator("input").fill(text)
        sidebar.locator("input").press("Enter")
        expect(sidebar.get_by_role("alert", include_hidden=True)).to_contain_text(
            "" if text == name else "can't"
        )
    expect(sidebar.locator("select")).to_have_value(name)
    expect(sidebar.locator(".dino-nodes")).to_have_text("<i>Mine</i> (#7) ranks with it")
    page.evaluate("app.queuePrompt(0, 3)")
    batches = sidebar.locator(".dino-batches section", has_text="<i>Mine</i>")
    expect(batches).to_have_count(3)
    for place in range(3):
        batches.nth(place).locator(".dino-like").nth(place).click()
        stored(server, name, place + 1)
    expect(sidebar.locator(".dino-tastes")).to_contain_text("too few to tell")
    expect(sidebar.locator(".dino-undo")).to_have_count(3)  # or the first would be an earlier pick's
    sidebar.locator(".dino-undo").first.click()
    stored(server, name, 2)
    expect(batches.nth(2).locator("[data-mark='1']")).to_have_count(0)
    sidebar.locator("select").select_option("test_the_sidebar")
    expect(batches.first).to_contain_text("Clicks teach “test_the_sidebar” (0 picks)")


def test_an_expired_batch(server, page):
    load(page, template("Score"))
    gallery = run(page)
    page.route(
        "**/dino-aesthetic/mark",
        lambda route: route.continue_(post_data=route.request.post_data_json | {"batch": "before a restart"}),
    )
    gallery.locator(".dino-like").first.click()
    expect(gallery.locator(".dino-error")).to_contain_text("has expired, so nothing was stored")
    expect(gallery.locator("[data-mark='1']")).to_have_count(0)


@pytest.mark.parametrize("in_subgraph", [False, True])
def test_a_saved_preferred_is_not_replayed(server, page, in_subgraph):
    load(page, template("Personal taste"))
    if in_subgraph:
        page.evaluate("void app.graph.convertToSubgraph(new Set([app.graph.getNodeById(9)]))")
    workflow = saved(page)
    graph = workflow["definitions"]["subgraphs"][0] if in_subgraph else workflow
    (node,) = (node for node in graph["nodes"] if node["type"] == "DinoAestheticRecordPick")
    node["widgets_values"] = [2, "older"]
    node.pop("widgets_values_named", None)
    node["inputs"].insert(
        2, {"name": "preferred", "type": "INT", "widget": {"name": "preferred"}, "link": None}
    )
    page.reload()
    wait_until_ready(page)
    load(page, workflow)
    prompt = page.evaluate("async () => (await app.graphToPrompt()).output")
    (inputs,) = (
        node["inputs"] for node in prompt.values() if node["class_type"] == "DinoAestheticRecordPick"
    )
    assert inputs.keys() == {"images", "scorer", "name"} and inputs["name"] == "older"
    server.run(prompt)
    assert not list(server.base.rglob("older*"))
