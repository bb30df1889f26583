"""A score is a weighted sum of terms."""

from dataclasses import replace

import torch
from fake_host import ROOT

from dino_aesthetic import Scorer
from dino_aesthetic.images import inputs
from dino_aesthetic.scoring.formula import Formula


def test_terms_on_two_backbones_add_up_and_decode_each_image_once(
    scorer, dinov3_weights, encoded, monkeypatch
):
    paths = sorted((ROOT / "examples" / "images").iterdir())[:3]
    other = Scorer.load("dinov3-base", "cpu", weights=dinov3_weights)
    expected = scorer.score(paths) * 1.25 + other.score(paths) * 0.5
    terms = (
        scorer.formula.main,
        replace(other.formula.main, weight=0.5),
        replace(scorer.formula.main, weight=0.25),
    )
    decoded, read = [], inputs.read_pil
    monkeypatch.setattr(inputs, "read_pil", lambda image: decoded.append(image) or read(image))
    with encoded(scorer), encoded(other) as sizes:
        assert torch.allclose(Scorer(Formula(terms[0], terms[1:]), "sum").score(paths), expected, atol=1e-3)
    assert len(decoded) == sum(sizes) == 3
