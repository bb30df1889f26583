import csv
import html
import json
import time
import tracemalloc
from pathlib import Path

import pytest
from fake_host import ROOT
from hypothesis import given
from hypothesis import strategies as st
from outputs import a1111, comfy_graph, edit_graph, node, sampler, save, with_second_pass
from PIL import Image, PngImagePlugin

from dino_aesthetic.metadata.headers import read_header
from dino_aesthetic.metadata.origin import origin_of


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
    assert made("a __animal__", 1).topic == made("a __animal__", 2).topic != made("a __plant__", 1).topic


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


def test_the_collected_cases():
    folder = ROOT.parent / "shared" / "cases" / "metadata"
    if not folder.is_dir():
        pytest.skip("the collected files are not in ../shared/cases/metadata")
    with (folder / "expected.csv").open(encoding="utf-8") as table:
        expected = {row["file"]: (row["prompt"], row["seed"]) for row in csv.DictReader(table)}
    found = {name: read_header(folder / name).origin for name in expected}
    assert {name: (each.prompt or "", str(each.seed or "")) for name, each in found.items()} == expected
    unscored = {name for name, each in found.items() if not each.description}
    assert unscored == {"detector-query.png", "edit-instruction.png"}


def commented(path, comment):
    exif = Image.Exif()
    exif[0x8769] = {0x9286: comment}
    return read_header(save(path, exif=exif)).origin


@pytest.mark.parametrize(
    "prompt",
    ["猫", "雪の狐", "水墨画雪地", "é", "½ été", "и", "✨", "雪の狐、" * 900],
    ids=lambda text: text[:6],
)
def test_a_comment_is_read_in_any_encoding(tmp_path, prompt):
    text = a1111(prompt)
    narrow = [text.encode(), *([text.encode("latin-1")] if max(text) <= "\xff" else [])]
    wide = [b"UNICODE\0" + text.encode(order) for order in ("utf-16-be", "utf-16-le", "utf-16")]
    for comment in [*wide, *narrow, *(b"ASCII\0\0\0" + data for data in narrow), bytes(8) + narrow[0]]:
        assert commented(tmp_path / "a.jpg", comment).prompt == prompt
    for data in narrow:
        assert read_header(save(tmp_path / "a.jpg", comment=data)).origin.prompt == prompt
        chunk = {"parameters": data.decode("latin-1")}  # so that these bytes go into a tEXt chunk
        assert read_header(save(tmp_path / "a.png", texts=chunk)).origin.prompt == prompt


NOVELAI = json.dumps({"prompt": "a fox", "uc": "blurry", "seed": 12, "sampler": "k_euler"})
FOX = comfy_graph("a fox", 12)


@pytest.mark.parametrize(
    "comment",
    [
        "a fox\r\nNegative prompt: blurry\r\nSteps: 20, Seed: 12, App: SD.Next",
        a1111("a fox\nNegative prompt: dull", 12),
        json.dumps({"Comment": NOVELAI}),
        json.dumps({"sui_image_params": {"prompt": "a fox", "seed": 12}}),
        json.dumps({"prompt": FOX, "workflow": {}}),
        json.dumps({"prompt": json.dumps(FOX)}),
        json.dumps(FOX | {"extraMetadata": '{"inputs": 1}'}),
    ],
    ids=["SD.Next", "two negatives", "NovelAI", "SwarmUI", "nested graph", "quoted graph", "bare graph"],
)
def test_records_in_a_comment(tmp_path, comment):
    found = commented(tmp_path / "a.webp", b"ASCII\0\0\0" + comment.encode())
    assert (found.prompt, found.seed) == ("a fox", 12)


def test_novelais_characters_belong_to_its_prompt():
    assert origin_of({"Comment": NOVELAI}, "a.png").prompt == "a fox"
    characters = {"v4_prompt": {"caption": {"char_captions": [{"char_caption": "red scarf"}]}}}
    comment = json.dumps(json.loads(NOVELAI) | characters)
    assert origin_of({"Comment": comment}, "a.png").prompt == "a fox | red scarf"


@pytest.mark.parametrize("extension", ["png", "jpg"])
def test_draw_things(tmp_path, extension):
    record = html.escape(json.dumps({"c": "a <fox> & 雪", "uc": "blurry", "seed": 12}, ensure_ascii=False))
    item = f'<rdf:Alt>\n <rdf:li xml:lang="x-default">{record}</rdf:li></rdf:Alt>'
    xmp = f"<rdf:Description><exif:UserComment>\n {item}</exif:UserComment></rdf:Description>"
    chunks = PngImagePlugin.PngInfo()
    chunks.add_itxt("XML:com.adobe.xmp", xmp)
    found = read_header(save(tmp_path / f"a.{extension}", pnginfo=chunks, xmp=xmp.encode())).origin
    assert (found.prompt, found.seed) == ("a <fox> & 雪", 12)


def test_a_savers_record_counts_only_where_it_was_wired_in():
    def saved(graph, stated, positive):
        saver = node("Image Saver", images=["decode", 0], positive=positive, seed=0)
        texts = {"prompt": json.dumps(graph | {"save": saver}), "parameters": a1111(stated, 0)}
        found = origin_of(texts, "a.png")
        return found.prompt, found.seed

    wild = comfy_graph(["mix", 0], 12, mix=node("Wildcards", text="a __animal__"))
    assert saved(FOX, "unknown", "unknown") == saved(FOX, "an old idea", "an old idea") == ("a fox", 12)
    assert saved(wild, "unknown", "unknown") == saved(wild, "an old idea", "an old idea") == (None, 12)
    assert saved(wild, "a hare", ["mix", 0]) == ("a hare", 12)
    alone = origin_of({"parameters": a1111("unknown", 0)}, "a.jpg")
    assert (alone.topic, alone.seed) == ("", None)


def after_decoding(graph, kind, **inputs):
    saver = node("SaveImage", images=["last", 0], filename_prefix="ComfyUI")
    return graph | {"last": node(kind, image=["decode", 0], **inputs), "save": saver}


FACE = {"face": node("CLIPTextEncode", clip=["load", 1], text="face")}


@pytest.mark.parametrize(
    "graph",
    [
        with_second_pass(FOX),
        after_decoding(FOX | FACE, "FaceDetailer", positive=["face", 0], seed=5, steps=9, denoise=0.8),
        after_decoding(FOX | FACE, "SAM3_Detect", conditioning=["face", 0]),
        after_decoding(FOX, "GroundingDinoSAMSegment", prompt="face"),
        after_decoding(FOX, "ImageAddNoise", seed=5),
        FOX | {"good": node("CLIPTextEncodeFlux", clip=["load", 1], clip_l="fox", t5xxl="a fox")},
        FOX | {"good": node("TextEncodeQwenImageEdit", clip=["load", 1], prompt="a fox")},
        FOX | {"all": node("Loader", positive="a fox", negative="dull"), "sample": sampler(["all", 1], 12)},
        FOX
        | {
            "pose": node("LoadImage", image="pose.png"),
            "steer": node("ControlNetApply", conditioning=["good", 0], image=["pose", 0]),
            "sample": sampler(["steer", 0], 12),
        },
    ],
    ids=["upscale", "detailer", "SAM", "query", "grain", "two texts", "no picture", "loader", "ControlNet"],
)
def test_the_pass_that_began_the_picture_describes_it(graph):
    found = origin(graph)
    assert (found.prompt, found.seed, found.topic) == ("a fox", 12, "a fox") and found.description


def test_a_pass_that_draws_the_picture_anew_makes_the_prompt_uncertain():
    assert origin(with_second_pass(FOX, "a wolf", denoise=1)).texts == ("a fox", "a wolf")
    edited = origin(after_decoding(FOX, "GeminiImageNode", prompt="remove the fox", seed=3))
    assert (edited.prompt, edited.texts) == (None, ("a fox", "remove the fox"))


PHOTO = {"photo": node("LoadImage", image="a.png"), "encode": node("VAEEncode", pixels=["photo", 0])}


def conditioned(kind, **inputs):
    return comfy_graph("no hat", **PHOTO, join=node(kind, **inputs), sample=sampler(["join", 0], 1))


def on_a_photo(kind, **inputs):
    return after_decoding({"decode": PHOTO["photo"]}, kind, **inputs)


def redrawn(prompt, **changes):
    return comfy_graph(prompt, **PHOTO, sample=sampler(["good", 0], 1, ("encode", 0)), **changes)


@pytest.mark.parametrize(
    ("key", "record"),
    [
        ("prompt", edit_graph("no hat")),
        ("prompt", conditioned("ReferenceLatent", conditioning=["good", 0], latent=["encode", 0])),
        ("prompt", conditioned("InstructPixToPixConditioning", positive=["good", 0], pixels=["photo", 0])),
        ("prompt", on_a_photo("FluxKontextProImageNode", prompt="no hat", seed=1, steps=50)),
        ("prompt", redrawn("no hat", load=node("UNETLoader", unet_name="chrono_edit_14B.safetensors"))),
        ("prompt", redrawn("Remove the hat")),
        ("parameters", a1111("no hat", 1, ", Image CFG scale: 1.5")),
        ("parameters", a1111("no hat", 1, ", Model: flux1-kontext-dev")),
        ("parameters", a1111("remove the hat", 1, ", Denoising strength: 1")),
        ("parameters", {"sui_image_params": {"prompt": "no hat", "model": "qwen_image_edit_2509"}}),
        ("parameters", {"c": "no hat", "model": "flux_1_kontext_dev_q8p.ckpt"}),
        ("invokeai_metadata", {"positive_prompt": "no hat", "model": {"name": "FLUX.1 Kontext dev"}}),
    ],
)
def test_an_instruction_is_shown_and_grouped_by_but_describes_nothing(key, record):
    found = origin_of({key: record if isinstance(record, str) else json.dumps(record)}, "a.png")
    assert found.prompt.endswith(" hat") and found.topic.endswith(" hat") and not found.description


def test_descriptions_are_not_taken_for_instructions():
    records = [
        a1111("change the world, a poster", 1, ", Denoising strength: 0.4, Hires upscale: 2"),
        a1111("a fox", 1, ", Denoising strength: 0.6, Model: editorial_edition"),
        a1111("a fox", 1, ", App: SD.Next, Image CFG scale: 6"),
    ]
    assert all(origin_of({"parameters": record}, "a.png").description for record in records)
    assert origin(redrawn("a fox")).description and origin(comfy_graph("change the world")).description


def test_a_query_on_a_photo_is_no_prompt():
    assert origin(on_a_photo("FindThings", prompt="face", threshold=0.3)).topic == ""


def test_prompts_that_ask_for_different_things_are_different_groups():
    def topic(prompt):
        return origin_of({"parameters": a1111(prompt)}, "a.png").topic

    long = "a photo " * 3000
    prompts = [
        "a photo",
        "a photo, cat",
        "a photo --no cat",
        "a photo --no dog",
        "a photo (hen:-1)",
        "--no cat",
    ]
    prompts += ["[fox:a photo:0.5]", f"{long} of a cat", f"{long} of a dog"]
    assert len(set(map(topic, prompts))) == len(prompts)
    assert topic("A photo --no cat --style raw") == topic("a photo, -1::cat::")
    encoders = (node("CLIPTextEncodeSDXL", text_g=each, text_l="an oil painting") for each in ("fox", "hen"))
    assert len({origin(FOX | {"good": encoder}).topic for encoder in encoders}) == 2


def chain(count, link):
    """The default workflow, whose prompt comes through `count` nodes, each made from the one before."""
    nodes = {f"n{at + 1}": link([f"n{at}", 0]) for at in range(count)}
    return comfy_graph([f"n{count}", 0], n0=node("PrimitiveString", value="a" * 10_000), **nodes)


def many_passes(count, graph, positive):
    passes = {f"s{at + 1}": sampler([positive, 0], at, (f"s{at}", 0)) for at in range(count)}
    return graph | passes | {"decode": node("VAEDecode", samples=[f"s{count}", 0])}


@pytest.mark.parametrize(
    "graph",
    [
        chain(3, lambda last: node("StringReplace", string=last, find="a", replace=["n0", 0])),
        chain(3, lambda last: node("StringReplace", string=last, find="", replace=["n0", 0])),
        chain(60, lambda last: node("StringConcatenate", string_a=last, delimiter="", string_b=last)),
        chain(2000, lambda last: node("PrimitiveString", value=last)),
        many_passes(1000, chain(1000, lambda last: node("ConditioningSetArea", conditioning=last)), "n1000"),
        many_passes(1000, comfy_graph(" a" * 100_000), "good"),
    ],
    ids=["replace", "replace nothing", "double", "deep", "many paths", "many copies"],
)
def test_a_graph_that_blows_up_has_no_prompt_and_costs_little(graph):
    text, began = json.dumps(graph), time.process_time()
    tracemalloc.start()
    try:
        found = origin_of({"prompt": text}, "a.png")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found.prompt is None and peak < 20e6 and time.process_time() - began < 5


def test_what_is_kept_of_a_huge_record_is_small():
    huge = "a fox " * 200_000
    graphs = [comfy_graph(huge), comfy_graph(["mix", 0], mix=node("Mix", text=huge)), edit_graph("x", huge)]
    assert all(len(repr(origin(graph))) < 21_000 and not origin(graph).description for graph in graphs)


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
        assert isinstance(found.topic, str)
