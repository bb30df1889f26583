"""A new term shows up in every interface, with no change but itself."""

import csv
import json
import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from fake_host import ask
from material import drawing, drawings
from outputs import a1111, save

from dino_aesthetic import FailedImageWarning, InputError, Scorer, Term
from dino_aesthetic.embedding.reader import Reader
from dino_aesthetic.heads.calibration import Calibration
from dino_aesthetic.scoring.formula import Formula
from dino_aesthetic.scoring.quality import HeadTerm

PICTURES = [drawing(number, number / 3) for number in range(4)]


@dataclass(frozen=True, eq=False)
class Calm(Term):
    """How alike the top and the bottom row of patches are."""

    sight: tuple

    @property
    def reader(self):
        return Reader(*self.sight, patches=True)

    @property
    def calibration(self):
        return Calibration.of(np.linspace(-3, 0, 20))

    def scores(self, images, prompts):
        return np.array(
            [-np.abs(np.diff(each.embedding.patches[:, [0, -1]], axis=1)).mean() for each in images]
        )


@dataclass(frozen=True, eq=False)
class Wordy(HeadTerm):
    """A model that can't judge without a prompt: it adds the number of its words."""

    counts: dict | None = None
    reads_prompts = needs_prompts = True

    def for_prompts(self, prompts):
        return replace(self, counts={prompt: len(prompt.split()) or math.nan for prompt in prompts})

    def scores(self, images, prompts):
        return super().scores(images, prompts) + [self.counts[prompt] for prompt in prompts]


def with_calm(scorer):
    return scorer.with_term(Calm("calm", 2.0, (scorer.backbone, scorer.head.framing)))


@pytest.fixture
def wordy(scorer):
    return replace(scorer, formula=Formula(Wordy("quality", 1.0, scorer.backbone, scorer.head)))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, picture in enumerate(PICTURES):
        save(
            Path("out", f"{number}.png"), picture, {"parameters": a1111("a fox " * number)} if number else {}
        )
    return "out"


def by_input(ranking, name):
    return [part for _, part in sorted(zip(ranking.indices, ranking.terms[name], strict=True))]


def test_it_shows_in_python_and_shares_the_pass(scorer, encoded):
    with encoded(scorer) as sizes:
        ranking = with_calm(scorer).rank(PICTURES)
        plain = scorer.score(PICTURES)
        with_calm(scorer).score(PICTURES)
    assert sum(sizes) == len(PICTURES) and list(ranking.terms) == ["quality", "calm"]
    assert by_input(ranking, "quality") == pytest.approx(plain.tolist())
    assert ranking.scores.tolist() == pytest.approx(np.sum(list(ranking.terms.values()), axis=0))
    assert len(set(ranking.terms["calm"])) == 4
    summed = scorer.head.calibration.plus(Calibration.of(np.linspace(-3, 0, 20)), 2.0)
    assert ranking.percentiles == pytest.approx(summed.percentiles(ranking.scores))


def test_its_patches_are_timms_even_for_an_image_that_is_in_the_store(scorer, tmp_path):
    picture, backbone = PICTURES[1].resize((224, 224)), scorer.backbone
    stored = scorer.with_store(tmp_path / "store")
    stored.score(picture)
    overlay = {"file": str(backbone.path)}
    model = timm.create_model(backbone.spec.name, True, img_size=224, pretrained_cfg_overlay=overlay).eval()
    mean, deviation = (torch.tensor(model.pretrained_cfg[name]) for name in ("mean", "std"))
    with torch.no_grad():
        pixels = ((torch.tensor(np.array(picture)) / 255 - mean) / deviation).permute(2, 0, 1)
        patches = model.forward_features(pixels[None])[0, 1:].view(16, 16, -1)
    expected = -2 * float((patches[0] - patches[-1]).abs().mean())
    assert with_calm(stored).rank(picture).terms["calm"] == pytest.approx([expected], abs=1e-3)


def test_it_shows_in_the_commands_columns_and_gallery(scorer, command, folder, monkeypatch):
    expected = by_input(with_calm(scorer).rank(PICTURES), "calm")
    monkeypatch.setattr(Scorer, "load", lambda *_: with_calm(scorer))
    rows = csv.DictReader(command("score", folder, "--format", "csv", "--gallery", "a.html")[1].splitlines())
    assert [float(row["calm_score"]) for row in rows] == pytest.approx(expected, abs=1e-4)
    assert f'"calm":{expected[0]:.3f}'.rstrip("0") in Path("a.html").read_text()
    for arguments in (["score"], ["pick", "--to", "best", "--keep", 1]):
        assert "calm_score" in command(*arguments, folder)[1].splitlines()[0]


def test_it_shows_in_the_nodes_gallery_and_report(scorer, node):
    images = drawings(4)
    out = node("Score", images=images, scorer=with_calm(node("Loader", model="dinov2-small")["scorer"]))
    tiles = ask("batch", batch=out["ui"]["gallery"][0])["tiles"]
    expected = by_input(with_calm(scorer).rank(images), "calm")
    assert [tile["terms"]["calm"] for tile in tiles] == pytest.approx(expected, abs=1e-3)
    assert out["report"].count("calm -") == 4


def test_a_main_term_may_need_a_prompt(scorer, wordy):
    with pytest.raises(InputError, match=r"needs a prompt.*with_prompt"):
        wordy.score(PICTURES)
    prompted = wordy.with_prompt("a red fox")
    assert prompted.formula.names == ["quality"]
    assert torch.allclose(prompted.score(PICTURES), scorer.score(PICTURES) + 3)
    with pytest.warns(FailedImageWarning):
        ranking = wordy.with_prompt(["a", "", "a", "a"]).rank(PICTURES)
    assert ranking.indices[-1] == 1 and ranking.problems[-1] == "no prompt to judge it by"


def test_it_then_gets_each_files_own(scorer, wordy, command, folder, monkeypatch):
    monkeypatch.setattr(Scorer, "load", lambda *_: wordy)
    _, out, err = command("score", folder, "--format", "jsonl")
    first, *rest = map(json.loads, out.splitlines())
    expected = scorer.score(PICTURES[1:]) + torch.tensor([2, 4, 6])
    assert [row["score"] for row in rest] == pytest.approx(expected.tolist(), abs=1e-3)
    assert first["score"] is None and "1 image had no prompt" in err


def test_a_tastes_part_comes_with_the_verdict(scorer, command, folder):
    taste = scorer.learn_taste(liked=PICTURES[:2], disliked=PICTURES[2:])
    personal, alone = scorer.with_taste(taste), scorer.score(PICTURES)
    ranking = personal.rank(PICTURES)
    whole = personal.head.scores(torch.tensor(np.concatenate(scorer.features(PICTURES)))).float()
    assert torch.equal(personal.score(PICTURES), whole) and not torch.allclose(whole, alone)
    assert by_input(ranking, "quality") == pytest.approx(alone.tolist())
    assert by_input(ranking, "taste") == pytest.approx((whole - alone).tolist(), abs=1e-5)
    assert not scorer.with_taste(taste, strength=0).rank(PICTURES).terms
    taste.save("me.safetensors")
    header = command("score", folder, "--taste", "me.safetensors", "--format", "csv")[1].splitlines()[0]
    assert header.endswith("quality_score,taste_score")


def test_no_term_takes_anothers_name(scorer):
    def taste(images, prompts):
        return [1] * len(images)

    learned = scorer.learn_taste(liked=PICTURES[:2], disliked=PICTURES[2:])
    ranking = scorer.with_reward(taste).with_reward(taste).with_taste(learned).rank(PICTURES)
    assert list(ranking.terms) == ["quality", "taste", "taste 2", "taste 3"]


def test_a_term_that_gives_nan_fails_the_image(scorer):
    class Broken(Term):
        def scores(self, images, prompts):
            return np.array([math.nan if each.position == 2 else 0.0 for each in images])

    with pytest.warns(FailedImageWarning):
        ranking = scorer.with_term(Broken("broken", 1.0)).rank(PICTURES)
    assert ranking.indices[-1] == 2 and ranking.problems[-1] == "a non-finite score"


def test_a_term_may_have_parts_of_its_own_names_and_give_lists(scorer):
    class Pair(Term):
        names = ("left", "right")
        calibration = Calibration.of(np.linspace(0, 6, 20))

        def scores(self, images, prompts):
            return [3] * len(images)

        def parts(self, images, prompts):
            return [[1] * len(images), [2] * len(images)]

    ranking, plain = scorer.with_term(Pair("pair", 2.0)).rank(PICTURES), scorer.rank(PICTURES)
    assert (ranking.terms["left"], ranking.terms["right"]) == ([2] * 4, [4] * 4)
    assert torch.allclose(ranking.scores, plain.scores + 6)
    summed = scorer.head.calibration.plus(Pair.calibration, 2.0)
    assert ranking.percentiles == pytest.approx(summed.percentiles(ranking.scores))
