"""Weights are taken when they are loaded, and whatever the published recipe would load, loads."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from material import drawings, published_head
from safetensors.torch import load_file, save_file

from dino_aesthetic import ModelError, Scorer
from dino_aesthetic.backbones.devices import choose_dtype

pytestmark = pytest.mark.every_pass

NAME = "vit_small_patch14_dinov2.lvd142m"
IMAGES = drawings(2)


def changed_weights(folder, change):
    state = load_file(hf_hub_download(f"timm/{NAME}", "model.safetensors"))
    change(state["blocks.3.mlp.fc1.weight"])
    folder.mkdir()
    save_file(state, folder / f"{NAME}.safetensors")
    return folder


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """Two sets of weights that differ, but not at the end of any tensor."""
    folder = tmp_path_factory.mktemp("twins")
    return [changed_weights(folder / str(gain), lambda x, gain=gain: x[:700].mul_(gain)) for gain in (1, 2)]


def test_overwriting_the_file_changes_no_live_scorer(twins, tmp_path, encoded):
    shutil.copytree(twins[0], tmp_path / "live")
    scorer = Scorer.load("dinov2-small", "cpu", weights=tmp_path / "live")
    before = scorer.score(IMAGES)
    shutil.copyfile(twins[1] / f"{NAME}.safetensors", tmp_path / "live" / f"{NAME}.safetensors")
    with encoded(scorer):
        assert torch.equal(scorer.score(IMAGES), before)


def test_different_weights_share_no_rows_of_a_store(twins, tmp_path):
    first, second = (
        Scorer.load("dinov2-small", "cpu", weights=folder).with_store(tmp_path / "store").score(IMAGES)
        for folder in twins
    )
    assert not torch.allclose(first, second, atol=1e-3)


def test_a_matrix_may_end_in_zeros(tmp_path):
    folder = changed_weights(tmp_path / "pruned", lambda x: x[-8:].zero_())
    assert Scorer.load("dinov2-small", weights=folder).score(IMAGES).isfinite().all()


@pytest.mark.parametrize(
    "more",
    [
        {"backbone": "timm:vit_base_patch16_dinov3.lvd1689m"},
        {"backbone": "DINOv2 ViT-B/14"},
        {"metrics": {"loss": np.float64(0.1), "pairs": np.int64(9)}},
    ],
    ids=["prefix", "the card's slip", "NumPy numbers"],
)
def test_the_published_head_loads_however_it_was_saved(dinov3_weights, tmp_path, more):
    for file in dinov3_weights.glob("*.safetensors"):
        (tmp_path / file.name).hardlink_to(file)
    torch.save(published_head(768) | more, tmp_path / "v1_dinov3_vitb.pt")
    ours, usual = (
        Scorer.load("dinov3-base", weights=folder).score(IMAGES[0]) for folder in (tmp_path, dinov3_weights)
    )
    Scorer.unload()
    assert torch.equal(ours, usual)


def test_a_junk_head_is_named_in_words(tmp_path):
    (tmp_path / "junk.pt").write_bytes(b"junk\n" * 9)
    with pytest.raises(ModelError, match=r"junk\.pt is damaged.*\(it is cut short"):
        Scorer.load(tmp_path / "junk.pt")


@pytest.mark.parametrize(
    ("card", "dtype"),
    [("gfx1030", torch.float32), ("gfx906:xnack-", torch.float32), ("gfx1100", torch.bfloat16)],
)
def test_fast_takes_bfloat16_only_on_amd_cards_that_have_it(monkeypatch, card, dtype):
    monkeypatch.setattr(torch.version, "hip", "6.4")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (10, 3))
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(gcnArchName=card))
    assert choose_dtype("fast", torch.device("cuda", 0)) == dtype


def test_a_device_without_autocast_runs(scorer, monkeypatch):
    """As DirectML's, which torch knows as privateuseone."""
    encode, views = scorer.backbone.encode, [torch.zeros(1, 3, 224, 224, dtype=torch.uint8)]
    expected = encode(views)
    monkeypatch.setattr(scorer.backbone, "device", torch.device("privateuseone", 0))
    monkeypatch.setattr(torch, "stack", lambda part, out: SimpleNamespace(to=lambda *_, **__: part[0][None]))
    assert torch.equal(encode(views), expected)
