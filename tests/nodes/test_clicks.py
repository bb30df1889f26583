"""Galleries, clicks and tastes, on the fake host. test_browser.py has the front end."""

import errno
import os
import shutil
import threading
from concurrent.futures import Future

import numpy as np
import pytest
import torch
from fake_host import ROOT, Cancelled, ask, load_pack, module
from material import drawings, published_head
from PIL import Image

from dino_aesthetic import Taste

SAMPLER = {"latent_image": {"samples": torch.zeros(1, 4, 8, 8)}, "vae": lambda x: x.permute(0, 2, 3, 1)}


def shown(out):
    return ask("batch", batch=out["ui"]["gallery"][0])


def taste(host, name="my taste"):
    return Taste.load(host.models / "tastes" / f"{name}.safetensors")


@pytest.fixture
def no_settling(monkeypatch):
    """As if the host were killed after each click."""
    monkeypatch.setattr(module("nodes.gallery.clicks"), "settle_later", lambda _: Future())
    monkeypatch.setattr(module("nodes.gallery.clicks"), "_PATIENCE", 0)


def test_clicks_alone_turn_the_next_batch_their_way(node, click, host, gallery):
    paths = list(gallery[1])

    def rank(first):
        images = [torch.from_numpy(np.array(Image.open(p)))[None] for p in paths[first : first + 4]]
        return node("Rank", images=images), [gallery[1][path] for path in paths[first : first + 4]]

    def warmth_of_winners():
        return sum(warmth[out["indices"][0]] for out, warmth in map(rank, range(24, 40, 4))) / 4

    found = {}
    for name, best in (("warm", max), ("cold", min)):
        ask("choose", taste=name)
        for out, warmth in map(rank, range(0, 24, 4)):
            click(out, warmth.index(best(warmth)))
        found[name] = warmth_of_winners()
        assert len(taste(host, name)) == 6
    assert found["warm"] > found["cold"] + 0.3


def test_a_click_needs_no_backbone_counts_once_and_can_be_taken_back(node, click, host, batch, scorer):
    first, loads = node("BestOfN", images=batch), host.loads
    click(first, 2), click(first, 2)
    assert host.loads == loads and str(taste(host).report).startswith("1 pick.")
    again = node("Score", images=batch.flip(0))  # the same images, in another order and on another node
    tile = shown(again)["tiles"][1]
    assert ask("state")["tastes"]["my taste"]["clicks"][0]["picture"] == tile["picture"]
    assert tile["terms"]["quality"] == pytest.approx(float(scorer.score(batch[2])), abs=1e-3)
    assert sum(tile["terms"].values()) == pytest.approx(tile["score"]) and tile["terms"]["taste"] > 0
    click(again, 1, -1)
    assert list(taste(host).picks.values.values()) == [-1]
    click(first, 2, 0)
    assert len(taste(host)) == len(taste(host).picks.features) == 0


def test_a_click_outlasts_a_kill_and_counts_before_it_is_settled(node, host, batch, no_settling):
    clicks = module("nodes.gallery.clicks")
    out = node("Score", images=batch)
    changed = load_pack().NODE_CLASS_MAPPINGS["DinoAestheticScore"].IS_CHANGED
    before = changed(use_taste=[True]), changed(use_taste=[False])
    ask("mark", batch=out["ui"]["gallery"][0], image=0, value=1)
    assert changed(use_taste=[True]) != before[0] and changed(use_taste=[False]) == before[1]
    assert ask("state")["tastes"]["my taste"]["picks"] == 1
    assert node("Score", images=batch)["scores"][0] > out["scores"][0]
    assert node("Score", images=batch, use_taste=False)["scores"] == out["scores"]
    clicks.settle_later = lambda name: clicks._settler.later(
        module("nodes.names").tastes().path(name)
    ).result()
    ask("state")
    assert len(taste(host)) == 1 and not list(host.models.rglob("*.click"))


def test_a_click_goes_to_the_taste_that_is_wired_in(node, click, host, batch):
    recorded = node("RecordPick", images=batch, name="Anna's taste")
    click(recorded, 0)
    click(node("Rank", images=drawings(3), scorer=recorded["scorer"]), 0)
    loaded = node("LoadTaste", name="Anna's taste")["scorer"]
    click(node("BestOfNSampler", n=2, scorer=loaded, **SAMPLER), 1)
    assert len(taste(host, "Anna's taste")) == 3 and ask("state")["tastes"]["my taste"]["picks"] == 0
    unnamed = node("Score", images=batch, scorer=node("LearnTaste", liked=batch[:1])["scorer"])
    assert "Not used here" in shown(unnamed)["ranked_by"]


def test_saving_does_not_revive_a_click_that_was_taken_back(node, click, host, batch, scorer):
    out = node("Score", images=batch)
    click(out, 0)
    more = scorer.learn_taste(liked=drawings(1), extend=taste(host))
    click(out, 0, 0)
    more.save(host.models / "tastes" / "my taste.safetensors")
    assert (len(taste(host)), taste(host).picks.clicks) == (1, {})


def test_a_correction_reaches_the_copy_that_save_taste_adds_to(node, click, host, batch):
    def run():
        recorded = node("RecordPick", images=batch, name="first")
        node("SaveTaste", scorer=recorded["scorer"], name="copy")
        return recorded, [each.picture for each in taste(host, "copy").picks.clicks.values()]

    out, _ = run()
    pictures = [tile["picture"] for tile in shown(out)["tiles"]]
    click(out, 0)
    assert run()[1] == pictures[:1]
    click(out, 0, 0), click(out, 1)
    assert run()[1] == pictures[1:2]
    ask("undo", taste="copy", picture=pictures[1])
    assert run()[1] == [] and len(taste(host, "first")) == 1


def test_loading_sees_waiting_clicks(node, host, batch, scorer, no_settling):
    scorer.learn_taste(liked=drawings(1)).save(host.models / "tastes" / "mine.safetensors")
    ask("choose", taste="mine")
    ask("mark", batch=node("Score", images=batch)["ui"]["gallery"][0], image=0, value=1)
    assert len(taste(host, "mine")) == 2


def test_another_model_gets_a_counterpart_and_either_can_be_chosen(
    node, click, host, batch, dinov3_weights, monkeypatch
):
    click(node("Score", images=batch), 0)
    monkeypatch.setattr(module("nodes.host"), "model_folders", lambda: (host.models, dinov3_weights))
    monkeypatch.setenv("DINO_AESTHETIC_MODEL", "dinov3-base")
    click(node("Score", images=batch[:2]), 1)
    assert len(taste(host)) == len(taste(host, "my taste (dinov3-base)")) == 1
    for kind, inputs in (("LoadTaste", {}), ("RecordPick", {"images": batch})):
        assert node(kind, name="my taste", **inputs)["scorer"].name == "dinov2-small"

    ask("choose", taste="my taste (dinov3-base)")
    out = node("Score", images=batch, scorer=node("Loader", model="dinov2-small")["scorer"])
    assert shown(out)["ranked_by"] == "Ranked with 1 pick from “my taste”."
    click(out, 1)
    state = ask("state")
    assert len(taste(host)) == 2
    assert state["choices"] == sorted(state["family"]) == ["my taste", "my taste (dinov3-base)"]


def test_a_failed_save_is_tried_again_and_its_error_clears(node, click, host, batch, monkeypatch):
    fsync = os.fsync

    def full_for_tastes(file):
        if threading.current_thread() is not threading.main_thread():
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(file)

    out = node("Score", images=batch)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_for_tastes)
        click(out, 0)
        failed = ask("state")["tastes"]["my taste"]
        module("nodes.gallery.clicks").settle_later("any").result()
    assert failed["picks"] == 1 and "Free some space" in failed["error"]
    assert str(host.base) not in failed["error"]
    ask("state")
    module("nodes.gallery.clicks").settle_later("any").result()
    saved = ask("state")["tastes"]["my taste"]
    assert (saved["picks"], saved["saving"], saved["error"]) == (1, False, "")


def test_a_click_never_breaks_a_minimum_percentile(node, click, host, batch):
    shutil.copy(ROOT / "tests" / "formats" / "1" / "head-linear.safetensors", host.models)
    click(node("Score", images=batch), 0)
    assert "Ranked with 1 pick" in shown(node("BestOfN", images=batch, min_percentile=1))["ranked_by"]
    older = node("Loader", model="head-linear.safetensors")["scorer"]  # its percentiles can't follow a taste
    assert "Not used" in shown(node("BestOfN", images=batch, scorer=older, min_percentile=1))["ranked_by"]


def test_kept_rejected_and_failed_images(node, click, batch):
    with pytest.warns(UserWarning, match="failed"):
        out = node(
            "BestOfN", images=[batch[:1] * torch.nan, batch], keep=2, min_score=-99, batch_seed=2**64 - 1
        )
    tiles = shown(out)["tiles"]
    assert shown(out)["note"] == "Kept 2 of 5. 4 passed the minimum."
    assert [tile["kept"] for tile in tiles] == [True, True, False, False, False]
    assert tiles[4]["problem"] and tiles[4]["score"] is None and tiles[0]["seed"] == str(2**64 - 1)
    with pytest.raises(ValueError, match="failed one"):
        click(out, 0)


def test_the_seed_is_shown_only_where_it_is_certain(node, batch):
    def seed(decoder):
        nodes = {
            "7": ("DinoAestheticScore", {"images": ["3", 0]}),
            "3": (decoder, {"samples": ["2", 0]}),
            "2": ("KSamplerAdvanced", {"add_noise": "disable", "noise_seed": 0, "latent_image": ["1", 0]}),
            "1": ("KSampler", {"seed": 42}),
        }
        graph = {name: {"class_type": kind, "inputs": inputs} for name, (kind, inputs) in nodes.items()}
        return shown(node("Score", images=batch, graph=graph, node_id="7"))["tiles"][0]["seed"]

    assert (seed("VAEDecode"), seed("AnotherPacksNode")) == ("42", None)


def test_cancel_keeps_what_was_tried(node, host):
    def decode(latent):
        if len(host.sampled) == 3:
            raise Cancelled
        return SAMPLER["vae"](latent)

    with pytest.raises(Cancelled):
        node("BestOfNSampler", n=8, **SAMPLER | {"vae": decode})
    left = ask("batch", batch=ask("state")["batches"][0]["id"])
    assert left["note"] == "Stopped after 2 of 8 seeds." and [tile["seed"] for tile in left["tiles"]] == [
        "0",
        "1",
    ]


def test_what_is_kept_is_bounded_and_the_rest_is_refused(node, click, host, batch, monkeypatch):
    monkeypatch.setattr(module("nodes.gallery.batches"), "MAX_IMAGES", 12)
    other = node("Score", images=batch, node_id="other")
    first, *_ = [node("Rank", images=batch) for _ in range(4)]
    assert len(ask("state")["batches"]) == 3 and len(list(host.base.rglob("dino-aesthetic/*"))) == 24
    with pytest.raises(ValueError, match="has expired, so nothing was stored"):
        click(first, 0)
    click(other, 0)  # the latest of its node
    assert len(taste(host)) == 1


def test_a_click_in_a_large_batch_is_compared_with_its_neighbours(node, click, host, scorer):
    images = drawings(12)
    click(node("Score", images=images), 0)
    assert scorer.head.scores(taste(host).picks.features).tolist() == pytest.approx(
        scorer.score(images[:8]).tolist(), abs=1e-3
    )


@pytest.mark.parametrize(
    ("route", "body", "words"),
    [
        ("mark", {"batch": "../x"}, "expired"),
        ("mark", {"batch": []}, "expired"),
        ("mark", {"image": 9}, "not in this batch"),
        ("mark", {"image": "0"}, "whole numbers"),
        ("mark", {"value": 2}, "whole numbers"),
        ("mark", {"among": 3}, "whole numbers"),
        ("mark", {"taste": "chosen before"}, "now go to 'my taste'"),
        ("choose", {"taste": "../x"}, "can't name"),
        ("choose", {"taste": None}, "must be a text"),
        ("undo", {"taste": "/tmp/x", "picture": ""}, "can't name"),
    ],
)
def test_bad_requests_store_nothing(node, host, batch, route, body, words):
    usual = {"batch": node("Score", images=batch)["ui"]["gallery"][0], "image": 0, "value": 1}
    with pytest.raises(ValueError, match=words):
        ask(route, **usual | body)
    assert not list(host.models.iterdir())


def test_a_blend_ranks_but_takes_no_clicks(node, click, host, batch, scorer):
    Taste.blend([scorer.learn_taste(liked=image) for image in batch[:2]]).save(
        host.models / "tastes" / "my taste.safetensors"
    )
    ask("choose", taste="my taste")
    out = node("Score", images=batch)
    assert "2 picks" in shown(out)["ranked_by"]
    with pytest.raises(ValueError, match="blend can't take"):
        click(out, 0)


def test_clicks_go_to_my_taste_unless_another_was_chosen(node, click, host, batch):
    (host.models / "tastes").mkdir()
    shutil.copy(ROOT / "tests/formats/1/taste.safetensors", host.models / "tastes" / "my taste.safetensors")
    out = node("Score", images=batch)
    assert "4 picks" in shown(out)["ranked_by"]
    click(out, 0)
    (host.models / "tastes" / ".chosen.json").write_text('{"format": 1, "chosen": ["my clicks"]}')
    click(out, 1)
    assert (len(taste(host)), len(taste(host, "my clicks"))) == (5, 1)


def test_saving_the_same_again_leaves_the_file_alone(node, click, host, batch):
    click(node("RecordPick", images=batch, name="first"), 0)
    learned = node("LearnTaste", liked=drawings(2))["scorer"]
    both = node("RecordPick", images=batch, name="first", scorer=learned)["scorer"]
    for name in ("first", "copy"):
        for if_exists in ("add to it", "replace it"):
            versions = []
            for _ in range(2):
                node("SaveTaste", scorer=both, name=name, if_exists=if_exists)
                versions.append(module("nodes.gallery.clicks").fingerprint([name]))
            assert versions[0] == versions[1] and len(taste(host, name)) == 3


@pytest.mark.parametrize("if_exists", ["add to it", "replace it"])
def test_a_click_taken_back_during_a_run_stays_out(node, click, host, batch, if_exists):
    out = node("Score", images=batch)
    click(out, 0)
    learned = node("LearnTaste", liked=drawings(2), scorer=node("LoadTaste")["scorer"])["scorer"]
    click(out, 0, 0)
    assert (
        len(node("SaveTaste", scorer=learned, if_exists=if_exists)["scorer"].taste) == len(taste(host)) == 2
    )


def test_a_run_straight_after_a_click_is_the_only_one(node, batch):
    out = node("BestOfN", images=batch)
    changed = node.instances["BestOfN"].IS_CHANGED
    before = changed(use_taste=[True])
    ask("mark", batch=out["ui"]["gallery"][0], image=1, value=1)
    at_once = changed(use_taste=[True])
    module("nodes.gallery.clicks").settle_later("any").result()
    assert before != at_once == changed(use_taste=[True])


def test_record_pick_keeps_what_was_learned(node, click, host, batch):
    learned = node("LearnTaste", liked=drawings(2), strength=0.5)["scorer"]
    click(node("RecordPick", images=batch, scorer=learned), 0)
    both = node("RecordPick", images=batch, scorer=learned)["scorer"]
    assert (len(both.taste), both.strength, len(taste(host))) == (3, 0.5, 1)


def test_save_taste_keeps_strength_and_calibration(node, click, host, batch):
    torch.save(published_head(384), host.models / "head.pt")
    click(node("Score", images=batch), 0)
    plain = node("Loader", model="head.pt")["scorer"]
    learned = node("LearnTaste", liked=drawings(2), strength=0.5, scorer=plain)["scorer"]
    calibrated = node("Calibrate", scorer=learned, images=drawings(12))["scorer"]
    saved = node("SaveTaste", scorer=calibrated)["scorer"]
    assert torch.equal(saved.score(batch), calibrated.with_taste(saved.taste, 0.5).score(batch))
    assert len(saved.taste) == 3
    assert float(saved.percentiles(saved.score(drawings(12))).mean()) == pytest.approx(50, abs=5)


def test_an_image_that_leaves_its_folder_leaves_the_taste(node, click, host, batch):
    liked = shutil.copytree(ROOT / "examples" / "images", host.input / "liked")
    (host.input / "disliked").mkdir()
    shutil.copy(liked / "cat.jpg", host.input / "disliked")

    def run(**folders):
        learned = node("LearnTaste", **folders)
        node("SaveTaste", scorer=learned["scorer"])
        return len(taste(host)), learned["report"]

    click(node("Score", images=drawings(3)), 0)
    assert run(liked_folder="liked")[0] == 7
    (liked / "rocket.jpg").unlink()
    assert run(liked_folder="liked")[0] == 6
    count, report = run(liked_folder="liked", disliked_folder="disliked")
    assert count == 5 and "cat.jpg. It is both liked and disliked" in report
