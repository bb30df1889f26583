"""The nodes under people's ordinary habits, and on hosts with other settings."""

import json
import shutil
import sys
from types import SimpleNamespace

import pytest
import torch
from fake_host import ROOT, load_pack
from material import drawings
from PIL import ImageDraw

from dino_aesthetic import Taste

SAMPLER = {"latent_image": {"samples": torch.zeros(1, 4, 8, 8)}, "vae": lambda x: x.permute(0, 2, 3, 1)}


def wired(slot):
    return {"graph": {"9": {"inputs": {"any": ["7", slot]}}}, "node_id": "7"}


@pytest.mark.parametrize("more", [{}, {"one_by_one": False, **wired(6)}], ids=["default", "saved workflow"])
def test_each_image_has_its_own_name_and_score(node, batch, more):
    out = node("BestOfN", images=batch, keep=2, **more)
    for images, prefix in ((out["images"], ""), (out["rejected"], "rejected_")):
        assert [len(each) for each in images] == [1, 1]
        assert [name.split("_")[0] for name in out[f"{prefix}filename"]] == [
            f"score{score:.3f}" for score in out[f"{prefix}scores"]
        ]


def test_a_batchs_name_claims_no_score_and_leaves_the_counter_alone(node, batch):
    assert node("Rank", images=batch, one_by_one=False)["filename"] == ["ranked"]


def test_replacing_a_taste_keeps_the_picks_that_were_recorded(node, host, batch):
    def run(liked, preferred):
        learned = node("LearnTaste", liked=liked)["scorer"]
        saved = node("SaveTaste", scorer=learned, if_exists="replace it")["scorer"]
        node("RecordPick", images=batch, scorer=saved, preferred=preferred)
        return len(Taste.load(host.models / "tastes" / "my taste.safetensors"))

    assert [run(drawings(2), 0), run(drawings(2), -1), run(drawings(1, 9), -1)] == [5, 5, 4]
    for source, count in (
        (node("LoadTaste", name="my taste"), 4),
        (node("LearnTaste", liked=drawings(2)), 2),
    ):
        node("SaveTaste", scorer=source["scorer"], name="copy", if_exists="replace it")
        assert len(Taste.load(host.models / "tastes" / "copy.safetensors")) == count


def test_a_truncated_file_is_named_and_passed_over(node, host, gallery):
    folder = host.input / "mine"
    folder.mkdir()
    for path in list(gallery[1])[:11]:
        shutil.copy(path, folder)
    (folder / "cut.png").write_bytes((folder / "00.png").read_bytes()[:200])
    for name in ("mine", str(folder)):
        learned, calibrated = node("LearnTaste", liked_folder=name), node("Calibrate", folder=name)
        assert learned["report"].startswith("11 picks") and "cut.png" in learned["report"]
        assert "cut.png" in calibrated["report"]


@pytest.mark.parametrize(
    ("kind", "inputs", "words"),
    [
        ("BestOfN", {"images": drawings(6)}, "Kept 0 of 6: none reached 50.00."),
        ("BestOfNSampler", SAMPLER | {"n": 6}, "Kept 1 of 6, although none reached 50.00."),
    ],
)
def test_the_node_says_when_none_pass_and_frames_nothing_in_green(node, monkeypatch, kind, inputs, words):
    texts, frames = [], []
    monkeypatch.setattr(ImageDraw.ImageDraw, "text", lambda _, place, text, *a, **k: texts.append(text))
    monkeypatch.setattr(
        ImageDraw.ImageDraw, "rectangle", lambda _, box, outline, width: frames.append(outline)
    )
    assert words in node(kind, min_score=50, **inputs)["report"] and words in " ".join(texts)
    assert "#5fd38d" not in frames


def test_weights_that_the_host_unloaded_come_back(node, host, scorer):
    out = node("BestOfNSampler", n=3, keep=3, **SAMPLER)
    assert host.loads == 3 and out["scores"] == pytest.approx(scorer.score(out["images"]).tolist(), abs=1e-3)


def test_with_novram_the_weights_are_brought_up_for_the_call(node, host, batch):
    host.novram, host.device, seen = True, torch.device("meta"), []
    scorer = node("Loader")["scorer"]

    def stop(encoder, _):
        seen.append({weight.device.type for weight in encoder.parameters()})
        raise InterruptedError

    with scorer.backbone.encoder.register_forward_pre_hook(stop), pytest.raises(InterruptedError):
        node("Score", images=batch, scorer=scorer)
    assert seen == [{"meta"}] and all(weight.is_cpu for weight in scorer.backbone.encoder.parameters())


def test_dynamic_vram_is_tidied_between_steps_and_not_used_for_our_weights(node, host, monkeypatch):
    tidied = []
    monkeypatch.setitem(sys.modules, "comfy.memory_management", SimpleNamespace(aimdo_enabled=True))
    monkeypatch.setitem(
        sys.modules,
        "comfy_aimdo.model_vbar",
        SimpleNamespace(vbars_reset_watermark_limits=lambda: tidied.append("limits")),
    )
    sys.modules["comfy.model_management"].reset_cast_buffers = lambda: tidied.append("buffers")
    sys.modules["comfy.model_patcher"].CoreModelPatcher = lambda *_, **__: pytest.fail("the dynamic patcher")
    node("BestOfNSampler", n=2, **SAMPLER)
    assert tidied == ["buffers", "limits"] * 4


class Nested:
    """The parts of ComfyUI's NestedTensor that matter: it has a shape, and no length."""

    is_nested = True

    def __init__(self, tensors):
        self.tensors, self.shape = tensors, tensors[0].shape

    def unbind(self):
        return self.tensors


def test_a_nested_latent_follows_its_images(node, batch):
    tags = torch.arange(4.0)
    nested = Nested([tags.view(4, 1, 1, 1, 1), tags.view(4, 1, 1) + 10])
    out = node(
        "BestOfN", images=batch, keep=3, latents={"samples": nested, "noise_mask": nested}, one_by_one=False
    )
    for name in ("samples", "noise_mask"):
        picture, sound = out["latents"][0][name].unbind()
        assert picture.flatten().tolist() == (sound.flatten() - 10).tolist() == out["indices"]


def test_missing_latents_are_blamed_on_the_node_that_lacks_them(node, batch):
    with pytest.raises(ValueError, match=r"Best of N \(#7\) was given no latents"):
        node("BestOfN", images=batch, **wired(2))


def test_a_search_has_one_bar_that_only_rises(node, host):
    hook = sys.modules["comfy.utils"].PROGRESS_BAR_HOOK
    node("BestOfNSampler", n=5, **SAMPLER)
    assert host.shares == sorted(host.shares) and len(set(host.shares)) > 15
    assert (
        host.shares.index(1.0) == len(host.shares) - 1
        and sys.modules["comfy.utils"].PROGRESS_BAR_HOOK is hook
    )


def test_the_folder_that_messages_name_exists(node, host):
    host.models.rmdir()
    load_pack().NODE_CLASS_MAPPINGS["DinoAestheticLoader"].INPUT_TYPES()
    assert host.models.is_dir()


@pytest.mark.parametrize(
    "path", sorted((ROOT / "example_workflows").glob("*.json")), ids=lambda path: path.stem
)
def test_templates_need_no_deprecated_node_or_input_file(path):
    assert not {"ImageBatch", "LoadImage"} & {node["type"] for node in json.loads(path.read_text())["nodes"]}
