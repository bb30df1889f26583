"""Saved images and routes' answers get passed on, so they name nothing that the user didn't type."""

import json
import re
import shutil

import pytest
from fake_host import ROOT, ask, load_pack, module
from material import drawings

TYPED = {"use_taste": True, "name": "typed", "model": "typed.safetensors"}
TYPED |= dict.fromkeys(("folder", "liked_folder", "disliked_folder"), "typed")


@pytest.fixture
def private(host, node, click):
    """A host with a chosen taste, a head and a folder of images. It gives the taste's file."""
    shutil.copytree(ROOT / "examples" / "images", host.input / "typed")
    shutil.copy(
        ROOT / "tests" / "formats" / "1" / "head-linear.safetensors", host.models / "typed.safetensors"
    )
    ask("choose", taste="secret")
    click(node("Score", images=drawings(2)), 0)
    return host.models / "tastes" / "secret.safetensors"


def fingerprints():
    return {
        name: kind.IS_CHANGED(
            **{
                key: [value] if getattr(kind, "INPUT_IS_LIST", False) else value
                for key, value in TYPED.items()
            }
        )
        for name, kind in load_pack().NODE_CLASS_MAPPINGS.items()
        if hasattr(kind, "IS_CHANGED")
    }


def test_what_the_host_writes_into_saved_images_is_opaque(private):
    found = fingerprints()
    assert len(found) == 11 and found == fingerprints()
    assert all(re.fullmatch("[0-9a-f]{16}", value) for value in found.values()), found


def test_a_guess_at_a_path_cannot_be_checked_against_a_saved_image(private, monkeypatch):
    found = fingerprints()
    monkeypatch.setattr(module("nodes.names"), "_SECRET", b"that of another start")
    assert set(found.values()).isdisjoint(fingerprints().values())


def test_routes_name_a_damaged_taste_without_its_path(private, host, node):
    batch = node("Score", images=drawings(2), use_taste=False)["ui"]["gallery"][0]
    private.write_bytes(b"damaged")
    with pytest.raises(module("scorer.errors").ModelError) as refusal:
        ask("mark", batch=batch, image=0, value=1)
    for answer in (str(refusal.value), json.dumps(ask("state"))):
        assert "secret.safetensors" in answer and str(host.base) not in answer


def test_a_report_names_an_unread_file_without_its_path(private, host, node):
    (host.input / "typed" / "away.png").symlink_to(ROOT / "examples" / "images" / "cat.jpg")
    (host.input / "typed" / "gone.png").symlink_to(host.input / "nothing.png")
    report = node("LearnTaste", liked_folder="typed")["report"]
    assert "away.png" in report and "gone.png" in report and str(host.base) not in report
