import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from outputs import a1111, comfy_graph, node, sampler, save
from PIL import Image, PngImagePlugin

from dino_aesthetic.sorting.headers import read_header
from dino_aesthetic.sorting.origin import origin_of


def origin(graph, name="ComfyUI_00001_.png"):
    return origin_of({"prompt": json.dumps(graph)}, name)


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parent / "saved").iterdir()), ids=lambda path: path.name
)
def test_files_that_comfyui_saved(path):
    """By version 0.3.64, with a random checkpoint. The text came through two other nodes."""
    found = read_header(path).origin
    assert (found.prompt, found.seed) == ("a red fox, 雪, at dusk", 2**63 + 5)


@pytest.mark.parametrize("extension", ["png", "jpg", "webp"])
def test_each_file_gives_its_own_a1111_prompt(tmp_path, extension):
    for seed, prompt in enumerate(["a fox\nin snow, Seed: 9", "雪の狐 <lora:fox:0.8>", "(a hare:1.2)"]):
        path = save(
            tmp_path / f"{seed}.{extension}", texts={"parameters": a1111(prompt, seed, ", Version: f2.0")}
        )
        found = read_header(path).origin
        assert (found.prompt, found.seed) == (prompt, seed)


@pytest.mark.parametrize(
    "texts",
    [
        {"parameters": {"prompt": "a fox", "full_prompt": ["a fox, vivid"], "seed": "12"}},
        {"parameters": a1111("a fox, vivid", 12, ', Raw prompt: a fox, Raw negative prompt: "x, y"')},
        {"invokeai_metadata": {"positive_prompt": "a fox", "negative_prompt": "blurry", "seed": 12}},
        {"sd-metadata": {"image": {"prompt": [{"prompt": "a fox [blurry]"}], "seed": 12, "sampler": "ddim"}}},
        {"Dream": '"a fox" -s 50 -S 12 -A k_lms'},
    ],
)
def test_fooocus_and_invokeai(tmp_path, texts):
    found = read_header(save(tmp_path / "a.png", texts=texts)).origin
    assert (found.prompt, found.seed) == ("a fox", 12)


def test_fooocus_writes_plain_text_into_a_jpeg(tmp_path):
    exif = Image.Exif()
    exif[0x9286] = json.dumps({"prompt": "un café", "seed": "3"})
    assert read_header(save(tmp_path / "a.jpg", exif=exif)).origin.prompt == "un café"


def test_text_behind_the_pixels_is_found(tmp_path):
    data = save(tmp_path / "a.png").read_bytes()
    with (tmp_path / "a.png").open("wb") as file:
        file.write(data[:-12])
        PngImagePlugin.putchunk(file, b"tEXt", b"parameters\0" + a1111("a fox").encode())
        file.write(data[-12:])
    assert read_header(tmp_path / "a.png").origin.prompt == "a fox"


def test_text_comes_through_a_subgraph_and_a_switch():
    inner = {
        "7:1": node("PrimitiveStringMultiline", value="a CREATURE"),
        "7:2": node("StringReplace", string=["7:1", 0], find="CREATURE", replace="fox"),
        "7:3": node("TextGenerate", prompt="make this longer"),
        "7:4": node("ComfySwitchNode", switch=["on", 0], on_false=["7:2", 0], on_true=["7:3", 0]),
    }
    off, on = (
        comfy_graph(["7:4", 0], on=node("PrimitiveBoolean", value=state), **inner) for state in (False, True)
    )
    assert origin(off).prompt == "a fox"
    assert (origin(on).prompt, origin(on).texts) == (None, ("make this longer",))


def test_a_prompt_that_only_running_would_tell_is_grouped_by_texts():
    def made(text, seed):
        return origin(comfy_graph(["mix", 0], seed, mix=node("Wildcards", text=text, seed=seed)))

    assert made("a __animal__", 1).prompt is None
    assert (
        made("a __animal__", 1).subject == made("a __animal__", 2).subject != made("a __plant__", 1).subject
    )


def test_negatives_watermarks_and_loose_nodes_are_not_the_prompt():
    graph = comfy_graph(
        "a fox",
        loose=node("CLIPTextEncode", clip=["load", 1], text="an old idea"),
        control=node("ControlNetApplyAdvanced", positive=["good", 0], negative=["bad", 0]),
        sample=sampler(["control", 0], 5),
        mark=node("DrawText", image=["decode", 0], text="made by me"),
        save=node("SaveImage", images=["mark", 0], filename_prefix="ComfyUI"),
    )
    assert (origin(graph).prompt, origin(graph).seed) == ("a fox", 5)
    assert origin(graph | {"sample": sampler(["control", 1], 5)}).prompt is None


def test_the_name_tells_two_branches_apart_and_without_it_nothing_is_guessed():
    graph = comfy_graph(
        "a fox",
        other=node("CLIPTextEncode", clip=["load", 1], text="a hare"),
        again=sampler(["other", 0], 2),
        keep=node("SaveImage", images=["again", 0], filename_prefix="animals/hare"),
    )
    found = [origin(graph, name) for name in ("ComfyUI_00001_.png", "hare_00007_.png", "renamed.png")]
    assert [(each.prompt, each.seed) for each in found] == [("a fox", 1), ("a hare", 2), (None, None)]


def test_a_searchs_first_seed_is_not_given_as_the_winners():
    graph = comfy_graph("a fox", 10)
    graph["sample"]["class_type"] = "DinoAestheticBestOfNSampler"
    assert (origin(graph).seed, origin(graph, "score1.2_seed13_00001_.png").seed) == (None, 13)


def test_the_editors_form_alone_gives_texts_and_no_prompt():
    inner = {"nodes": [{"type": "CLIPTextEncode", "widgets_values": ["fox"]}]}
    workflow = {
        "nodes": [{"type": "Note", "widgets_values": ["read me"]}],
        "definitions": {"subgraphs": [inner]},
    }
    found = origin_of({"workflow": json.dumps(workflow)}, "a.png")
    assert (found.prompt, found.texts) == (None, ("fox",))


VALUES = st.recursive(
    st.sampled_from([None, True, 3, 1.5, "", "good", "a fox", ["good", 0], ["sample", 1], ["save", "x"]]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["inputs", "prompt"]), inner),
    max_leaves=4,
)


@given(st.sampled_from(["good", "sample", "save"]), st.sampled_from(["text", "seed", "positive"]), VALUES)
def test_any_record_gives_text_or_nothing(name, key, value):
    graph = comfy_graph("a fox")
    graph[name]["inputs"][key] = value
    others = ("parameters", "invokeai_metadata", "sd-metadata", "Dream", "prompt", "workflow")
    for found in (origin(graph), *(origin_of({each: json.dumps(value)}, "a.png") for each in others)):
        assert isinstance(found.prompt, str | None) and isinstance(found.seed, int | None)
        assert isinstance(found.subject, str)
