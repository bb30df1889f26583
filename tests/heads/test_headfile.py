"""A head's file holds all that its scores depend on."""

from dataclasses import replace

import pytest
import torch
from fake_host import ROOT
from material import drawing

from dino_aesthetic import ModelError, Scorer, Taste
from dino_aesthetic.backbones import families
from dino_aesthetic.backbones.dino import DINOV2_SMALL, DINOV3_BASE
from dino_aesthetic.heads.headfile import write_head
from dino_aesthetic.scoring.loader import read_head
from dino_aesthetic.taste import head as taste_head

FORMAT_1 = ROOT / "tests" / "formats" / "1"
WIDE = [drawing(number, size=(160, 96)) for number in range(3)]


@pytest.mark.parametrize("path", sorted(FORMAT_1.glob("head-*")), ids=lambda path: path.name)
def test_a_released_head_survives_saving_with_another_framing(path, tmp_path):
    scorer = Scorer.load(path).with_framing("full")
    scorer.save(tmp_path / path.name)
    assert torch.allclose(Scorer.load(tmp_path / path.name).score(WIDE), scorer.score(WIDE), atol=1e-5)


def test_tuning_a_constant_changes_no_stored_head(scorer, tmp_path, monkeypatch):
    scorer.with_taste(scorer.learn_taste(liked=WIDE[0])).save(tmp_path / "new.safetensors")
    paths = (tmp_path / "new.safetensors", FORMAT_1 / "head-taste.safetensors")
    before = [Scorer.load(path).score(WIDE).tolist() for path in paths]
    monkeypatch.setattr(taste_head, "DECAY", 2.0)
    Scorer.unload()
    assert [Scorer.load(path).score(WIDE).tolist() for path in paths] == before


@pytest.mark.parametrize("name", ["head-linear.safetensors", "head-published.pt", "taste.safetensors"])
def test_a_file_for_another_input_size_is_refused(name, tmp_path, monkeypatch):
    read, write = (Taste.load, Taste.save) if "taste" in name else (read_head, write_head)
    larger = replace(DINOV2_SMALL, size=448)
    write(replace(read(FORMAT_1 / name), backbone=larger), tmp_path / name)
    with pytest.raises(ModelError, match=f"{name} was made on images of 448 px.*dinov2-small at 224 px"):
        read(tmp_path / name)
    monkeypatch.setitem(families.BACKBONES, larger.name, larger)
    assert read(tmp_path / name).backbone == larger
    with pytest.raises(ModelError, match="images of 224 px"):  # it states no size
        read(FORMAT_1 / name)


def test_another_backbone_of_the_same_width_does_not_claim_a_published_head(dinov3_weights, monkeypatch):
    monkeypatch.setitem(families.BACKBONES, "other", replace(DINOV3_BASE, name="other"))
    assert read_head(dinov3_weights / "v1_dinov3_vitb.pt").backbone is DINOV3_BASE
