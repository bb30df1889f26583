"""A gallery and a saved file tell the same seed, and a gallery none where it could be the wrong image's."""

import json
import subprocess
import sys

import pytest
from fake_host import ROOT, load_pack
from outputs import comfy_graph, node, sampler, with_second_pass

from dino_aesthetic.metadata.origin import origin_of

FOX = comfy_graph("a fox", 12)
PHOTO = {"photo": node("LoadImage", image="photo.png")}
SEARCH = FOX | {"sample": FOX["sample"] | {"class_type": "DinoAestheticBestOfNSampler"}}


def then(graph, kind, key="images", **inputs):
    """The graph with one more node before Save Image."""
    name, images = f"step {len(graph)}", graph["save"]["inputs"]["images"]
    saver = node("SaveImage", images=[name, 0], filename_prefix="ComfyUI")
    return graph | {name: node(kind, **{key: images}, **inputs), "save": saver}


def custom(noise, latent):
    return node("SamplerCustomAdvanced", noise=[noise, 0], guider=["guide", 0], latent_image=[latent, 0])


def switched(state):
    return then(FOX | PHOTO, "ComfySwitchNode", "on_true", on_false=["photo", 0], switch=state)


CERTAIN = {
    "plain": FOX,
    "a second pass": with_second_pass(FOX),
    "another pack's seed": comfy_graph("a fox", ["number", 0], number=node("Seed (rgthree)", seed=12)),
    "a switched seed": comfy_graph(
        "a fox", ["either", 0], either=node("ComfySwitchNode", switch=False, on_true=5, on_false=12)
    ),
    "a switched picture": switched(True),
    "scaled": then(FOX, "ImageScaleBy", "image", scale_by=2),
    "an upscale model": then(
        FOX | {"esrgan": node("UpscaleModelLoader", model_name="4x.pth")},
        "ImageUpscaleWithModel",
        "image",
        upscale_model=["esrgan", 0],
    ),
    "split sigmas": FOX
    | {
        "guide": node("BasicGuider", model=["load", 0], conditioning=["good", 0]),
        "noise": node("RandomNoise", noise_seed=12),
        "silence": node("DisableNoise"),
        "begin": custom("noise", "empty"),
        "sample": custom("silence", "begin"),
    },
    "img2img of a crop": FOX
    | PHOTO
    | {
        "crop": node("AnotherPacksCrop", image=["photo", 0]),
        "encode": node("VAEEncode", pixels=["crop", 0], vae=["load", 2]),
        "sample": sampler(["good", 0], 12, ("encode", 0)),
    },
    "scored": then(FOX, "DinoAestheticScore"),
}
MOVED = {
    "Best of N": then(FOX, "DinoAestheticBestOfN", keep=2),
    "Rank Batch": then(FOX, "DinoAestheticRank"),
    "Best of N, then a second pass": with_second_pass(FOX)
    | {
        "best": node("DinoAestheticBestOfN", latents=["sample", 0]),
        "larger": node("LatentUpscaleBy", samples=["best", 2], scale_by=1.5),
    },
    "a search as the second pass": with_second_pass(FOX)
    | {"again": sampler(["good", 0], 999, ("larger", 0)) | {"class_type": "DinoAestheticBestOfNSampler"}},
    "a slice": then(FOX, "ImageFromBatch", "image", batch_index=3, length=1),
    "beside a photo": then(FOX | PHOTO, "ImageBatch", "image2", image1=["photo", 0]),
    "a switch that running sets": switched(["load", 0]),
    "another pack's node": then(FOX, "AnotherPacksNode"),
}
UNKNOWN = {
    "a search": SEARCH,
    "a search, then a second pass": with_second_pass(SEARCH),
    "a search, then Best of N": then(SEARCH, "DinoAestheticBestOfN"),
    "a computed seed": comfy_graph("a fox", ["sum", 0], sum=node("Add", a=12, b=1)),
    "a second output": comfy_graph("a fox", ["number", 1], number=node("PrimitiveInt", value=12)),
    "two samplers": then(
        FOX | {"other": sampler(["good", 0], 13)}, "ImageBatch", "image1", image2=["other", 0]
    ),
    "no sampler": PHOTO | {"save": node("SaveImage", images=["photo", 0], filename_prefix="ComfyUI")},
}


def saved_seed(graph, name="ComfyUI_00001_.png"):
    return origin_of({"prompt": json.dumps(graph)}, name).seed


def shown_seed(graph, name):
    pack = load_pack()
    wiring = sys.modules[f"{pack.__name__}.nodes.wiring"].Wiring
    return wiring.of(pack.NODE_CLASS_MAPPINGS["DinoAestheticBestOfN"], {"graph": graph, "node_id": name}).seed


def seeds(graph):
    """What a gallery in Save Image's place shows, and what the file says."""
    return shown_seed(graph, "save"), saved_seed(graph)


@pytest.mark.parametrize("name", CERTAIN)
def test_both_tell_the_seed_that_began_the_picture(host, name):
    assert seeds(CERTAIN[name]) == (12, 12)


@pytest.mark.parametrize("name", MOVED)
def test_a_gallery_gives_no_seed_beside_a_place_that_may_have_changed(host, name):
    assert seeds(MOVED[name]) == (None, 12)


@pytest.mark.parametrize("name", UNKNOWN)
def test_neither_guesses(host, name):
    assert seeds(UNKNOWN[name]) == (None, None)


def test_only_a_searchs_own_file_name_tells_its_winner():
    winner = "score1.200_seed15_00001_.png"
    assert saved_seed(SEARCH, winner) == saved_seed(with_second_pass(SEARCH), winner) == 15
    # That is the batch_seed of Best of N, which may be where the search began.
    assert saved_seed(UNKNOWN["a search, then Best of N"], "score1.200_seed12_image1_00001_.png") is None
    assert saved_seed(UNKNOWN["two samplers"] | {"sample": SEARCH["sample"]}, winner) is None


def as_queued(workflow):
    """The links and texts of a workflow. Each sampler's seed is 100 more than the one before."""
    sources = {link[0]: [str(link[1]), link[2]] for link in workflow["links"]}
    graph, seed = {}, 0
    for each in workflow["nodes"]:
        inputs = {one["name"]: sources[one["link"]] for one in each.get("inputs", ()) if one.get("link")}
        if each["type"].endswith("Sampler"):
            inputs["seed"] = seed = seed + 100
        elif each["type"] == "CLIPTextEncode":
            inputs.setdefault("text", each["widgets_values"][0])
        elif each["type"] == "SaveImage":
            inputs.setdefault("filename_prefix", "ComfyUI")
        graph[str(each["id"])] = node(each["type"], **inputs)
    return graph


@pytest.mark.parametrize(
    "path", sorted((ROOT / "example_workflows").glob("*.json")), ids=lambda path: path.stem
)
def test_the_example_workflows(host, path):
    graph = as_queued(json.loads(path.read_text(encoding="utf-8")))
    kinds = {each["class_type"] for each in graph.values()}
    galleries = [name for name, each in graph.items() if each["class_type"].startswith("DinoAesthetic")]
    batch_seed = 100 if "KSampler" in kinds else None
    assert {shown_seed(graph, name) for name in galleries} - {None} == {batch_seed} - {None}
    assert saved_seed(graph, "score1.200_image3_00001_.png") == batch_seed
    if "SaveImage" in kinds and batch_seed is None:
        assert saved_seed(graph, "score1.200_seed103_00001_.png") == 103


def test_the_pack_loads_none_of_the_parsers_of_saved_files():
    parsers = {"sd_parsers", "charset_normalizer"}
    code = f"import sys, fake_host; fake_host.load_pack(); print({parsers} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT / "tests", text=True) == "set()\n"
