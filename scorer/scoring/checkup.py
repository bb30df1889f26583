"""Tries a named model on this machine, against the CPU and against the published recipe."""

import time
from collections.abc import Iterator

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from ..backbones.transformer import import_timm
from ..embedding.cache import cache_of
from ..heads.modules import PublishedHead
from .formula import Formula
from .loader import formula_of, read_head, runtime_of
from .verdicts import judge_batch

_SIZES = [(1024, 1024), (1344, 768), (832, 1216), (512, 512)] * 2
_EXACT = 0.02  # deviations of the scores: what `exact` promises
_FAST = 0.25  # the same; past this, bfloat16 would change the order of many batches


def check_model(name: str, device: torch.device) -> Iterator[tuple[str, bool]]:
    """Findings in words, each with whether it is as it should be."""
    pictures, cpu = _pictures(), torch.device("cpu")
    plain = runtime_of(cpu, "exact")
    head = read_head(name, plain.folders)
    on_cpu = formula_of(head, plain)
    expected = _scores(on_cpu, pictures)
    yield "it gives finite scores that differ", bool(expected.isfinite().all() and expected.std() > 0)

    def beside(scores: Tensor, reference: Tensor, limit: float) -> tuple[str, bool]:
        error = float((scores - reference).abs().max() / reference.std())
        return f"{error:.4f} deviations (limit {limit})", error < limit

    if isinstance(head.module, PublishedHead):
        text, passed = beside(expected, _recipe(on_cpu, pictures), _EXACT)
        yield f"the CPU differs from the published recipe by {text}", passed
    tensors = [(torch.from_numpy(np.array(picture)) / 255).to(device) for picture in pictures]
    for precision, limit in (("exact", _EXACT), ("fast", _FAST)):
        formula = formula_of(head, runtime_of(device, precision))
        text, passed = beside(_scores(formula, tensors), expected, limit)
        start = time.perf_counter()
        _scores(formula, tensors)
        each = (time.perf_counter() - start) * 1000 / len(tensors)
        yield (
            f"{precision} on {device} takes {each:.1f} ms an image, and differs from the CPU by {text}",
            passed,
        )


def _scores(formula: Formula, images: object) -> Tensor:
    cache_of(formula.main.backbone).clear()
    return torch.tensor([verdict.score for verdict in judge_batch(formula, images, False)])


@torch.no_grad()
def _recipe(formula: Formula, pictures: list[Image.Image]) -> Tensor:
    """Through Pillow and timm's own forward pass, which share no code with ours."""
    timm, backbone, module = import_timm(), formula.main.backbone, formula.main.head.module
    assert isinstance(module, PublishedHead)
    overlay = {"file": str(backbone.path)}
    model = timm.create_model(
        backbone.spec.name, pretrained=True, num_classes=0, pretrained_cfg_overlay=overlay
    ).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    pooled = torch.cat([model(transform(picture)[None]) for picture in pictures])
    return module.net(F.normalize(pooled.double(), dim=1))[:, 0].float()


def _pictures() -> list[Image.Image]:
    """Parts of the Mandelbrot set in several colours and sizes: detail at every scale, and no download."""
    random, pictures = np.random.default_rng(0), []
    for number, size in enumerate(_SIZES):
        reach = 1.5 / 2**number
        box = (-0.745 - reach, 0.113 - reach, -0.745 + reach, 0.113 + reach)
        picture = Image.effect_mandelbrot(size, box, 80)
        colours = np.linspace(random.uniform(0, 90, 3), random.uniform(150, 255, 3) * 8, 256) % 256
        picture.putpalette(colours.astype(np.uint8).tobytes())
        pictures.append(picture.convert("RGB"))
    return pictures
