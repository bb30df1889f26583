import pytest
import torch

from dino_aesthetic.backbones import dino, hub
from dino_aesthetic.backbones.backbone import _networks
from dino_aesthetic.embedding.cache import cache_of
from dino_aesthetic.heads import models
from dino_aesthetic.scoring import checkup

pytestmark = pytest.mark.every_pass


@pytest.fixture
def only_the_default(monkeypatch):
    monkeypatch.setattr(models, "MODELS", {"dinov3-base": models.MODELS["dinov3-base"]})
    monkeypatch.setattr(checkup, "_SIZES", [(300, 200)] * 3)


@pytest.mark.parametrize("broken", [False, True])
def test_it_holds_the_default_model_to_the_published_recipe(
    command, only_the_default, dinov3_weights, monkeypatch, broken
):
    monkeypatch.setenv("DINO_AESTHETIC_WEIGHTS", str(dinov3_weights))
    if broken:
        monkeypatch.setattr(dino, "_turned", lambda first, second, vectors: vectors)
    status, out, _ = command("doctor")
    assert f"torch {torch.__version__.partition('+')[0]}" in out and "ms an image" in out
    assert status == broken and f"{'WRONG' if broken else 'ok   '} the CPU differs from the published" in out
    for backbone in list(_networks.values()):
        cache_of(backbone).clear()


def test_it_downloads_nothing_unasked(command, only_the_default, monkeypatch):
    monkeypatch.setattr(hub, "_cached", lambda _: None)
    monkeypatch.setattr(hub, "_download", lambda *_, **__: pytest.fail("a download"))
    status, out, _ = command("doctor")
    assert status == 0 and "dinov3-base: not here. --download fetches its 341 MB" in out
