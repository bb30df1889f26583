"""The host's torch settings are neither felt nor changed."""

from contextlib import contextmanager, nullcontext

import pytest
import torch
from material import drawings

from dino_aesthetic import Scorer

pytestmark = pytest.mark.every_pass

IMAGES = drawings(4)


@contextmanager
def setting(change, value, usual):
    change(value)
    try:
        yield
    finally:
        change(usual)


def per_backend(value):
    if not hasattr(torch.backends, "fp32_precision"):
        pytest.skip("this torch has one precision for all backends")
    torch.backends.cuda.matmul.fp32_precision = value


SETTINGS = {
    "bfloat16 by default": lambda: setting(torch.set_default_dtype, torch.bfloat16, torch.float32),
    "float64 by default": lambda: setting(torch.set_default_dtype, torch.float64, torch.float32),
    "another device by default": lambda: setting(torch.set_default_device, "meta", None),
    "TF32": lambda: setting(torch.set_float32_matmul_precision, "high", "highest"),
    "bfloat16 products": lambda: setting(torch.set_float32_matmul_precision, "medium", "highest"),
    "TF32 by the newer setting": lambda: setting(per_backend, "tf32", "ieee"),
    "autocast": lambda: torch.autocast("cuda" if torch.cuda.is_available() else "cpu", torch.bfloat16),
}


def current():
    tf32 = getattr(torch.backends.cuda.matmul, "fp32_precision", None) or torch.get_float32_matmul_precision()
    return torch.get_default_dtype(), torch.empty(0).device.type, tf32 in ("tf32", "high", "medium")


def work(encoded, during):
    Scorer.unload()
    scorer = Scorer.load("dinov2-small")
    with (
        encoded(scorer),
        scorer.backbone.encoder.register_forward_pre_hook(lambda *_: during.append(current())),
    ):
        taste = scorer.learn_taste(liked=IMAGES[0], disliked=IMAGES[1])
        return torch.cat([scorer.rank(IMAGES, diversity=0.5).scores, scorer.with_taste(taste).score(IMAGES)])


@pytest.fixture(scope="module")
def expected():
    return work(nullcontext, [])


@pytest.mark.parametrize("name", SETTINGS)
def test_a_hosts_setting(encoded, expected, name):
    during = []
    with SETTINGS[name]():
        before = current()
        found = work(encoded, during)
        assert current() == before
    Scorer.unload()
    assert set(during) == {(torch.float32, "cpu", False)} and torch.allclose(found, expected, atol=1e-5)
