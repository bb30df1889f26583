"""The nodes, on a fake host. test_comfyui.py runs them in the real one."""

import ast
import gc
import os
import re
import shutil
import subprocess
import sys
import tracemalloc
import weakref

import pytest
import torch
from fake_host import ROOT, Blocker, Cancelled, load_pack
from material import drawings, published_head
from PIL import Image, ImageDraw

from dino_aesthetic import Taste


def skipped(output):
    return len(output) == 1 and isinstance(output[0], Blocker) and output[0].message is None


def test_loading_the_pack_imports_no_timm_or_hub():
    code = (
        "import sys, fake_host; fake_host.load_pack(); "
        "print({'timm', 'huggingface_hub', 'dino_aesthetic'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=ROOT / "tests", text=True).strip()
        == "set()"
    )


@pytest.mark.parametrize("name", load_pack().NODE_CLASS_MAPPINGS)
def test_every_input_has_a_tooltip_and_a_place_in_the_help_page(host, name):
    kind = load_pack().NODE_CLASS_MAPPINGS[name]
    page = (ROOT / "web" / "docs" / f"{name}.md").read_text(encoding="utf-8")
    for part in ("required", "optional"):
        for field, (sort, options) in kind.INPUT_TYPES().get(part, {}).items():
            assert options["tooltip"] and f"`{field}`" in page and (sort != "INT" or "max" in options)
    assert all(f"`{field}`" in page for field in kind.RETURN_NAMES) and kind.CATEGORY == "aesthetic"


def test_score_rank_and_best_share_one_pass(node, host, batch, scorer, encoded):
    with encoded(node("Loader")["scorer"]) as sizes:
        scored, ranked, best = (
            node("Score", images=batch),
            node("Rank", images=batch, one_by_one=False),
            node("BestOfN", images=batch, keep=1, one_by_one=False),
        )
    assert sum(sizes) == 4 and host.loads == 1 and host.progress == 12
    expected = scorer.rank(batch)
    assert scored["images"][0] is batch and scored["scores"] == pytest.approx(
        scorer.score(batch).tolist(), abs=1e-3
    )
    assert ranked["indices"] == expected.indices and torch.equal(ranked["images"][0], expected.images)
    assert torch.equal(best["images"][0], expected.images[:1]) and torch.equal(
        best["rejected"][0], expected.images[1:]
    )
    assert re.match(r"image 0: [+-]\d\.\d{3}, \d+% chance, percentile \d+\n", scored["report"])
    assert Image.open(host.base / "temp" / scored["ui"]["images"][0]["filename"]).width > 500


def test_latents_and_masks_follow_their_images(node, batch):
    tags = torch.arange(4.0).view(4, 1, 1, 1)
    latent = {
        "samples": tags.expand(4, 4, 8, 8),
        "noise_mask": tags[:2],
        "batch_index": [10, 11, 12, 13],
        "type": "x",
    }
    out = node("BestOfN", images=batch, keep=3, latents=latent, masks=tags[:, 0], one_by_one=False)
    order, (kept,) = out["indices"], out["latents"]
    assert kept["samples"][:, 0, 0, 0].tolist() == out["masks"][0].flatten().tolist() == order
    assert kept["batch_index"] == [10 + index for index in order] and kept["type"] == "x"
    assert kept["noise_mask"].flatten().tolist() == [index % 2 for index in order]
    out = node(
        "Rank",
        images=batch,
        latents={"samples": tags, "noise_mask": tags[:1]},
        masks=torch.ones(8, 8),
        one_by_one=False,
    )
    assert (
        out["latents"][0]["batch_index"] == out["indices"]
        and len(out["latents"][0]["noise_mask"]) == 1
        and len(out["masks"][0]) == 4
    )


def test_lists_of_mixed_sizes(node, batch, scorer):
    batches = [batch[:2], batch[2:3, :128].half(), torch.cat([batch[3:], torch.ones(1, 256, 256, 1)], dim=3)]
    singles = [image for each in batches for image in each]
    latents = [
        {"samples": torch.full((len(each), 4, each.shape[1] // 8, 32), float(n))}
        for n, each in enumerate(batches)
    ]
    out = node("Rank", images=batches, latents=latents, one_by_one=False)
    assert out["indices"] == scorer.rank(singles).indices
    assert all(
        torch.equal(image, singles[index])
        for image, index in zip((i for each in out["images"] for i in each), out["indices"], strict=True)
    )
    assert [len(each["samples"]) for each in out["latents"]] == [len(each) for each in out["images"]]
    assert len(out["filename"]) == len(out["images"])


def test_images_from_other_packs_may_be_bytes_or_far_out_of_range(node, batch):
    plain = node("Score", images=[batch[:1], (batch[:1] * 3).clamp(0, 1)])["scores"]
    odd = node("Score", images=[(batch[:1] * 255).round().byte(), batch[:1] * 3])["scores"]
    assert odd == pytest.approx(plain, abs=1e-3)


def test_when_nothing_passes(node, batch):
    out = node("BestOfN", images=batch, min_score=99, one_by_one=False)
    assert (
        all(skipped(out[name]) for name in ("images", "latents", "masks", "scores", "filename"))
        and len(out["rejected"][0]) == 4
    )
    assert (
        len(node("BestOfN", images=batch, keep=3, min_score=99, if_none_pass="keep the best")["images"][0])
        == 1
    )
    assert skipped(node("BestOfN", images=batch, keep=9)["rejected"])
    with pytest.warns(UserWarning, match="all black"):
        assert node("BestOfN", images=[batch[:1] * 0, batch[:1]], keep=2)["indices"] == [1]


def test_file_names_hold_the_score_and_seed(node, batch):
    out = node("Rank", images=batch, one_by_one=True, batch_seed=7)
    assert out["filename"] == [
        f"score{score:.3f}_seed7_image{index}"
        for score, index in zip(out["scores"], out["indices"], strict=True)
    ]


def test_errors(node, batch):
    with pytest.raises(ValueError, match="4 images but 2 latents"):
        node("Rank", images=batch, latents={"samples": torch.zeros(2, 4, 8, 8)})
    with pytest.raises(ValueError, match="4 images but 3 masks"):
        node("Rank", images=batch, masks=torch.zeros(3, 8, 8))
    with pytest.raises(ValueError, match="no images"):
        node("Score", images=batch[:0])
    assert "Connect its latents" in node("Rank", images=batch)["latents"][0].message


def test_cancel_then_run_again(node, host, gallery, batch):
    images, host.cancel_at = drawings(12), 1
    with pytest.raises(Cancelled):
        node("Score", images=images)
    assert host.progress < 12
    host.cancel_at = None
    assert len(node("Score", images=images)["scores"]) == 12 and host.loads == 2


def test_freeing_the_nodes_frees_the_model(node, batch):
    node("Score", images=batch)
    encoder = weakref.ref(node("Loader")["scorer"].backbone.encoder)
    assert encoder() is not None
    node.instances.clear()
    gc.collect()
    assert encoder() is None


def test_a_thousand_executions_leave_memory_flat(node, batch):
    def used(executions):
        for _ in range(executions):
            node("BestOfN", images=batch[:2, :16, :64].clone())
        gc.collect()
        tensors = sum(type(each) is torch.Tensor for each in gc.get_objects())
        return tensors, tracemalloc.get_traced_memory()[0]

    used(1)
    tracemalloc.start()
    try:
        before, after = used(20), used(1000)
    finally:
        tracemalloc.stop()
    assert after[0] <= before[0] and after[1] - before[1] < 2 << 20


def test_the_sampler_stops_early(node, host):
    inputs = {
        "latent_image": {"samples": torch.zeros(1, 4, 8, 8)},
        "vae": lambda latent: latent.permute(0, 2, 3, 1),
        "seed": 2**64 - 2,
        "n": 6,
    }
    every = node("BestOfNSampler", keep=6, **inputs)
    assert host.sampled == [2**64 - 2, 2**64 - 1, 0, 1, 2, 3] and every["scores"] == sorted(
        every["scores"], reverse=True
    )
    stop = 1 + sorted(host.sampled.index(seed) for seed in every["seeds"][:4])[1]
    host.sampled.clear()
    early = node("BestOfNSampler", keep=2, min_score=every["scores"][3] - 1e-4, **inputs)
    assert len(host.sampled) == stop and len(early["seeds"]) == 2 and early["sheet"].shape[::3] == (1, 3)
    short = node("BestOfNSampler", keep=2, min_score=99, **inputs)
    assert short["seeds"] == every["seeds"][:1] and "none reached 99.00" in short["report"]
    assert skipped(node("BestOfNSampler", min_score=99, if_none_pass="skip what follows", **inputs)["images"])
    with pytest.raises(ValueError, match="batch_size to 1"):
        node("BestOfNSampler", **inputs | {"latent_image": {"samples": torch.zeros(2, 4, 8, 8)}})


@pytest.mark.parametrize("seed", [703963480216164, 2**64 - 1])
def test_the_sheet_shows_a_long_seed_whole(node, monkeypatch, seed):
    drawn = []
    monkeypatch.setattr(ImageDraw.ImageDraw, "text", lambda _, place, text, *a, **k: drawn.append(text))
    latent = {"samples": torch.zeros(1, 4, 8, 8)}
    node("BestOfNSampler", latent_image=latent, vae=lambda x: x.permute(0, 2, 3, 1)[:, :, :5], seed=seed, n=1)
    assert f"seed {seed}" in drawn


def test_head_files_and_calibration(node, host, gallery, batch):
    (host.models / "mine").mkdir()
    torch.save(published_head(384), host.models / "mine" / "head.pt")
    (host.models / "notes.txt").touch()
    scorer = node("Loader", model="mine/head.pt")["scorer"]
    assert node.instances["Loader"].INPUT_TYPES()["required"]["model"][0] == [
        "dinov3-base",
        "siglip2-base",
        "dinov2-small",
        "mine/head.pt",
    ]
    with pytest.raises(ValueError, match="Calibrate Scorer"):
        node("BestOfN", images=batch, scorer=scorer, min_percentile=50)
    images = drawings(12)
    calibrated = node("Calibrate", scorer=scorer, images=images)["scorer"]
    assert len(node("BestOfN", images=images, keep=12, scorer=calibrated, min_percentile=50)["indices"]) == 6


def test_tastes_are_learned_saved_loaded_and_blended(node, host, batch, scorer):
    shutil.copytree(ROOT / "examples" / "images", host.input / "my" / "likes")
    changed = load_pack().NODE_CLASS_MAPPINGS["DinoAestheticLearnTaste"].IS_CHANGED
    before = changed(["my/likes"], [""])
    (host.input / "my" / "likes" / "cat.jpg").unlink()
    assert changed(["my/likes"], [""]) != before
    learned = node("LearnTaste", liked_folder="my\\likes", disliked=batch[:1])
    other = node("LearnTaste", liked=batch[3:])["scorer"]
    for each in (learned["scorer"], learned["scorer"], other):
        node("SaveTaste", scorer=each, name="me")
    path = host.models / "tastes" / "me.safetensors"
    assert learned["report"].startswith("6 picks") and len(Taste.load(path)) == 7
    loaded = node("LoadTaste", name="me")["scorer"]
    assert torch.allclose(loaded.score(batch), scorer.with_taste(path).score(batch), atol=1e-2)
    blend = node("BlendTastes", scorer_a=loaded, scorer_b=other, weight_b=3.0)["scorer"]
    assert node("Score", images=batch, scorer=blend)["scores"] == pytest.approx(
        ((loaded.score(batch) + 3 * other.score(batch)) / 4).tolist(), abs=1e-3
    )
    with pytest.raises(ValueError, match="replace it"):
        node("SaveTaste", scorer=blend, name="me")


@pytest.mark.parametrize(
    "name",
    [
        "../outside",
        "..\\outside",
        "a/../../outside",
        "{outside}",
        "C:\\outside",
        "C:outside",
        "\\\\localhost\\x",
        "link/",
        "nul",
        ".. ",
    ],
)
def test_a_strangers_workflow_stays_inside_comfyuis_folders(node, host, batch, name):
    outside = shutil.copytree(ROOT / "examples" / "images", host.base / "outside")
    if os.name != "nt":
        (host.input / "link").symlink_to(outside)
    name = name.format(outside=outside)
    personal = node("LearnTaste", liked=batch[:1])["scorer"]
    before = set(host.base.rglob("*"))
    for kind, inputs in (
        ("LearnTaste", {"liked_folder": name}),
        ("Calibrate", {"folder": name}),
        ("SaveTaste", {"name": name, "scorer": personal}),
        ("RecordPick", {"name": name, "images": batch}),
        ("LoadTaste", {"name": name}),
        ("Loader", {"model": name}),
    ):
        with pytest.raises(ValueError, match=r"not a folder inside|can't name a taste|There is no"):
            node(kind, **inputs)
    assert set(host.base.rglob("*")) == before


def test_the_nodes_import_few_of_the_librarys_modules():
    modules = set()
    for path in (ROOT / "nodes").rglob("*.py"):
        for statement in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(statement, ast.ImportFrom) and (statement.module or "").startswith("scorer"):
                folder = ROOT / statement.module.replace(".", "/")
                files = {each.name for each in statement.names if (folder / f"{each.name}.py").exists()}
                modules |= {f"{statement.module}.{name}" for name in files} or {statement.module}
    assert "scorer" in modules and len(modules) <= 14, modules
