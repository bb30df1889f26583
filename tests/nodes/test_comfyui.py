"""The nodes and workflows in a real ComfyUI, whose checkout is named in COMFYUI_DIR."""

import json
import time
import urllib.request

import numpy as np
import pytest
from fake_host import ROOT
from PIL import Image
from real_host import SAMPLES, call, generation, open_page, probe, running, sampling, until

from dino_aesthetic import Scorer, Taste

WORKFLOWS = sorted((ROOT / "example_workflows").glob("*.json"))
LOADERS = ["UNETLoader", "CLIPLoader", "VAELoader"]  # in the order of a checkpoint's outputs


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running(tmp_path_factory.mktemp("comfyui")) as started:
        yield started


@pytest.fixture(scope="module")
def page(server, browser):
    return open_page(server, browser)


def test_the_pack_finds_the_hosts_server(server):
    assert server.ask("/dino-aesthetic/state", {})


def test_the_pack_finds_every_function_that_the_host_tidies_up_with(server):
    found = server.run({"probe": call("Tidying")})["probe"]
    if found["dynamic"] == [False]:
        pytest.skip("this host is older than dynamic VRAM")
    assert found["host"], "The host tidies up elsewhere now. Read its execution.py, and mend host._tidy_up."
    assert found["pack"] == found["host"]


def test_real_images_are_scored_ranked_and_filtered(server, scorer):
    # As PNG, since newer hosts decode a JPEG with FFmpeg, to slightly other pixels than Pillow's.
    names, inputs = ["cat-melted.png", "cat.png"], server.base / "input"
    for name in names:
        Image.open((SAMPLES / name).with_suffix(".jpg")).save(inputs / name)
    graph = {name: call("LoadImage", image=name) for name in names} | {
        "batch": call("ImageBatch", image1=[names[0], 0], image2=[names[1], 0]),
        "score": call("DinoAestheticScore", images=["batch", 0]),
        "rank": call("DinoAestheticRank", images=["score", 0]),
        "best": call("DinoAestheticBestOfN", images=["rank", 0], keep=1),
        "none": call("DinoAestheticBestOfN", images=["batch", 0], keep=1, min_score=99),
        "saved": call("SaveImage", images=["best", 0], filename_prefix=["best", 6]),
        "skipped": call("SaveImage", images=["none", 0], filename_prefix=["none", 6]),
        "rejected": call("PreviewImage", images=["none", 1]),
        "scores": probe("score", 1),
        "indices": probe("rank", 4),
    }
    out = server.run(graph)
    assert out["scores"]["values"] == pytest.approx(
        scorer.score(inputs / name for name in names).tolist(), abs=0.02
    )
    assert out["indices"]["values"] == [1, 0] and "DinoEncoder" in out["indices"]["loaded"]
    assert "skipped" not in out and len(out["rejected"]["images"]) == 2
    (saved,) = out["saved"]["images"]
    assert saved["filename"].startswith(f"score{out['scores']['values'][1]:.3f}")
    assert np.array_equal(
        Image.open(server.base / "output" / saved["filename"]), Image.open(SAMPLES / "cat.jpg")
    )

    server.ask("/free", {"unload_models": True, "free_memory": True})
    until(
        lambda: (
            not server.run(
                {
                    "latent": generation()["latent"],
                    "image": call(
                        "EmptyImage", width=8, height=8, batch_size=1, color=int(time.time()) % 999
                    ),
                    "probe": probe("image"),
                }
            )["probe"]["loaded"]
        ),
        20,
    )
    assert "memory leak" not in server.log()


@pytest.mark.parametrize("one_by_one", [True, False])
def test_saving_again_and_again_overwrites_nothing(server, scorer, one_by_one):
    before = set((server.base / "output").glob("*.png"))
    for run in range(3):
        graph = {
            "images": call("DinoAestheticSampleImages"),
            "best": call(
                "DinoAestheticBestOfN",
                images=["images", 0],
                keep=2,
                min_score=-run - 90,
                one_by_one=one_by_one,
            ),
            "kept": call("SaveImage", images=["best", 0], filename_prefix=["best", 6]),
            "rejected": call("SaveImage", images=["best", 1], filename_prefix=["best", 9]),
        }
        server.run(graph)
    saved = sorted(set((server.base / "output").glob("*.png")) - before)
    named = [float(path.name.split("_")[0].removeprefix("score")) for path in saved]
    assert len(saved) == 18 and named == pytest.approx(scorer.score(saved).tolist(), abs=0.01)


def test_missing_latents_stop_the_node_that_lacks_them(server):
    graph = {
        "images": call("DinoAestheticSampleImages"),
        "rank": call("DinoAestheticRank", images=["images", 0]),
        "probe": probe("rank", 1),
    }
    kind, details = server.wait(server.start(graph))["status"]["messages"][-1]
    assert (kind, details["node_id"]) == ("execution_error", "rank")


def test_a_picked_latent_decodes_to_the_picked_image(server):
    graph = generation(4) | {
        "sampled": call("KSampler", seed=1, **sampling()),
        "images": call("VAEDecode", samples=["sampled", 0], vae=["model", 2]),
        "best": call("DinoAestheticBestOfN", images=["images", 0], latents=["sampled", 0], keep=1),
        "again": call("VAEDecode", samples=["best", 2], vae=["model", 2]),
        "picked": call("PreviewImage", images=["best", 0]),
        "decoded": call("PreviewImage", images=["again", 0]),
    }
    out = server.run(graph)
    picked, decoded = (
        np.array(Image.open(server.base / "temp" / out[name]["images"][0]["filename"]), int)
        for name in ("picked", "decoded")
    )
    assert picked.std() > 1 and np.abs(picked - decoded).max() <= 1


@pytest.mark.parametrize("custom", [False, True], ids=["ksampler", "custom"])
@pytest.mark.parametrize("sampler", ["euler", "euler_ancestral", "dpmpp_2m_sde"])
def test_a_winning_seed_gives_its_image_again_exactly(server, sampler, custom):
    search = {"vae": ["model", 2], "n": 4, "keep": 2, "seed": 100}
    parts = {
        "guider": ["guider", 0],
        "sampler": ["sampler", 0],
        "sigmas": ["sigmas", 0],
        "latent_image": ["latent", 0],
    }
    graph = generation() | {
        "guider": call("BasicGuider", model=["model", 0], conditioning=["text", 0]),
        "sampler": call("KSamplerSelect", sampler_name=sampler),
        "sigmas": call("BasicScheduler", model=["model", 0], scheduler="normal", steps=3, denoise=1),
    }
    best = (
        call("DinoAestheticBestOfNCustomSampler", **parts, **search)
        if custom
        else call("DinoAestheticBestOfNSampler", **sampling(sampler), **search)
    )
    loads = server.log().count("Requested to load BaseModel")
    out = server.run(graph | {"best": best, "images": probe("best"), "seeds": probe("best", 2)})
    assert server.log().count("Requested to load BaseModel") <= loads + 1
    assert len({digest for (digest,) in out["images"]["values"]}) == 2
    for seed, image in zip(out["seeds"]["values"], out["images"]["values"], strict=True):
        plain = (
            call("SamplerCustomAdvanced", noise=["noise", 0], **parts)
            if custom
            else call("KSampler", seed=seed, **sampling(sampler))
        )
        decode = {
            "plain": plain,
            "noise": call("RandomNoise", noise_seed=seed),
            "image": call("VAEDecode", samples=["plain", 0], vae=["model", 2]),
        }
        assert server.run(graph | decode | {"probe": probe("image")})["probe"]["values"] == [image]


def test_cancel_stops_a_search_and_the_next_run_works(server):
    def graph(n):
        return generation() | {
            "best": call(
                "DinoAestheticBestOfNSampler", **sampling(steps=20), vae=["model", 2], n=n, keep=1, seed=0
            )
        }

    bars = server.log().count("20/20")
    prompt_id = server.start(graph(256))
    until(lambda: server.log().count("20/20") > bars + 2)
    server.ask("/interrupt", {})
    assert server.wait(prompt_id)["status"]["messages"][-1][0] == "execution_interrupted"
    assert server.run(graph(1))["best"]["images"]


def test_taste_nodes(server):
    graph = {
        "cat": call("LoadImage", image="cat.jpg"),
        "all": call("DinoAestheticCalibrate", folder="twelve"),
        "one": call(
            "DinoAestheticLearnTaste",
            liked_folder="twelve",
            disliked_folder="",
            strength=1,
            disliked=["cat", 0],
            scorer=["all", 0],
        ),
        "save": call("DinoAestheticSaveTaste", scorer=["one", 0], name="saved", if_exists="add to it"),
    }
    (server.base / "input" / "twelve").mkdir()
    for number in range(12):
        Image.open(SAMPLES / "coffee.jpg").rotate(number * 5).save(
            server.base / "input" / "twelve" / f"{number}.png"
        )
    server.run(graph), server.run(graph)
    assert len(Taste.load(server.base / "models" / "aesthetic" / "tastes" / "saved.safetensors")) == 13
    graph |= {
        "loaded": call("DinoAestheticLoadTaste", name="saved", strength=1),
        "blend": call(
            "DinoAestheticBlendTastes", scorer_a=["loaded", 0], scorer_b=["one", 0], weight_a=1, weight_b=2
        ),
    }
    for name in ("all", "blend"):
        graph |= {
            f"by {name}": call("DinoAestheticScore", images=["cat", 0], scorer=[name, 0]),
            f"{name} score": probe(f"by {name}", 1),
        }
    out = server.run(graph)
    assert out["blend score"]["values"] < out["all score"]["values"]


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: path.stem)
def test_workflows_load_in_the_browser_and_run(server, page, path):
    saved = json.loads(path.read_text(encoding="utf-8"))
    assert Image.open(path.with_suffix(".jpg")).width >= 400
    assert path.stem in server.ask("/workflow_templates")["dino-aesthetic"]
    page.evaluate("workflow => app.loadGraphData(workflow)", saved)
    assert (
        page.evaluate("app.graph.nodes.filter(node => !LiteGraph.registered_node_types[node.type]).length")
        == 0
    )
    loaded = {
        node["id"]: node
        for node in page.evaluate("JSON.parse(JSON.stringify(app.graph.serialize()))")["nodes"]
    }
    for node in saved["nodes"]:
        assert loaded[node["id"]].get("widgets_values", []) == node.get("widgets_values", [])
    known = server.ask("/object_info")
    assert not any(known.get(node["type"], {}).get("deprecated") for node in saved["nodes"])
    graph = page.evaluate("async () => (await app.graphToPrompt()).output")
    for name, node in list(graph.items()):
        if node["class_type"] == "CheckpointLoaderSimple":
            graph[name] = call("TinyCheckpoint")
        node["class_type"] = node["class_type"].replace("EmptySD3", "Empty")
        if node["class_type"] in LOADERS:
            graph[name] = call("TinyCheckpoint")
            for other in graph.values():
                for link in other["inputs"].values():
                    if link == [name, 0]:
                        link[1] = LOADERS.index(node["class_type"])
        smaller = {"width": 64, "height": 64, "steps": 2}
        node["inputs"].update({field: value for field, value in smaller.items() if field in node["inputs"]})
    out = server.run(graph)
    assert any(
        graph[name]["class_type"].startswith("DinoAesthetic") and shown["images"]
        for name, shown in out.items()
    )


def tiles_of(server, shown):
    return server.ask("/dino-aesthetic/batch", {"batch": shown["gallery"][0]})["tiles"]


def test_a_prompt_a_taste_and_a_minimum_percentile_together(server):
    graph = {
        "images": call("DinoAestheticSampleImages"),
        "model": call("DinoAestheticLoader", model="siglip2-base", device="auto", precision="exact"),
        "prompt": call(
            "DinoAestheticFollowPrompt", scorer=["model", 0], prompt="a (cup of coffee:1.2)", weight=1
        ),
        "best": call(
            "DinoAestheticBestOfN",
            images=["images", 0],
            scorer=["prompt", 0],
            keep=6,
            min_percentile=30,
            use_taste=True,
        ),
        "indices": probe("best", 5),
    }
    server.ask("/dino-aesthetic/choose", {"taste": "coffee"})
    first = server.run(graph)
    assert {"SiglipEncoder", "TextEncoder"} <= set(first["indices"]["loaded"])
    paths = sorted(SAMPLES.iterdir())
    assert paths[first["indices"]["values"][0]].name == "coffee.jpg"
    server.ask("/dino-aesthetic/mark", {"batch": first["best"]["gallery"][0], "image": 2, "value": 1})
    second = server.run(graph)
    tiles = sorted(tiles_of(server, second["best"]), key=lambda tile: tile["index"])
    assert list(tiles[2]["terms"]) == ["quality", "taste", "prompt"] and tiles[2]["terms"]["taste"] > 0
    passing = {tile["index"] for tile in tiles if tile["percentile"] >= 30}
    assert set(second["indices"]["values"]) == passing and 0 < len(passing) < 6
    path = server.base / "models" / "aesthetic" / "tastes" / "coffee.safetensors"
    until(path.exists)
    same = Scorer.load("siglip2-base", "cpu").with_prompt("a cup of coffee").with_taste(path)
    assert [tile["score"] for tile in tiles] == pytest.approx(same.score(paths).tolist(), abs=0.02)


def test_extra_scores_come_from_another_nodes_list(server):
    graph = {
        "images": call("DinoAestheticSampleImages"),
        "other": call("DinoAestheticScore", images=["images", 0]),
        "rank": call("DinoAestheticRank", images=["images", 0], extra_scores=["other", 1], extra_weight=-2),
    }
    out = server.run(graph)
    plain = {tile["index"]: tile["score"] for tile in tiles_of(server, out["other"])}
    tiles = tiles_of(server, out["rank"])
    assert [tile["index"] for tile in tiles] == sorted(plain, key=plain.get)
    assert tiles[0]["terms"]["extra"] == pytest.approx(-2 * plain[tiles[0]["index"]], abs=1e-3)


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b"{}", "text/plain"),
        (b"[]", "application/json"),
        (b"{", "application/json"),
        (b" " * 20_000 + b"{}", "application/json"),
    ],
    ids=["a form", "a list", "cut short", "too long"],
)
def test_the_routes_take_only_a_small_json_object(server, data, kind):
    request = urllib.request.Request(f"{server.address}/dino-aesthetic/state", data, {"Content-Type": kind})
    with pytest.raises(urllib.error.HTTPError, match="400"):
        urllib.request.urlopen(request)


def test_help_pages_are_served(server):
    with urllib.request.urlopen(
        f"{server.address}/extensions/dino-aesthetic/docs/DinoAestheticScore.md"
    ) as response:
        assert response.read().startswith(b"# Aesthetic Score")


def test_a_saved_image_names_nothing_that_was_not_typed(server):
    (server.base / "input" / "typed").mkdir()
    Image.open(SAMPLES / "cat.jpg").save(server.base / "input" / "typed" / "hush.png")
    server.ask("/dino-aesthetic/choose", {"taste": "hush"})
    graph = {
        "images": call("DinoAestheticSampleImages"),
        "learn": call("DinoAestheticLearnTaste", liked_folder="typed", disliked_folder="", strength=1),
        "best": call(
            "DinoAestheticBestOfN", images=["images", 0], scorer=["learn", 0], keep=1, use_taste=True
        ),
        "saved": call("SaveImage", images=["best", 0], filename_prefix="private"),
    }
    (saved,) = server.run(graph)["saved"]["images"]
    text = json.dumps(Image.open(server.base / "output" / saved["filename"]).info)
    assert text.count("is_changed") == 2 and "hush" not in text and server.base.name not in text
    again = dict(server.wait(server.start(graph))["status"]["messages"])
    assert {"learn", "best"} <= set(again["execution_cached"]["nodes"])
    server.ask("/dino-aesthetic/choose", {"taste": "my taste"})
