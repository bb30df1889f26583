"""timm's vision transformers, built without weights and run with fewer and cheaper operations.

Weights are read from the modules on every call, because ComfyUI swaps them.
"""

import sys
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import torch
from packaging.version import Version
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from ..errors import ModelError
from .hub import HubFile

OLDEST_TIMM = "1.0.20"
_GET_TIMM = f'Run: "{sys.executable}" -m pip install -U "timm>={OLDEST_TIMM}", then restart.'


class _WithoutWeights(TorchFunctionMode):
    """Puts layers' weights on the meta device, where initialising them is free.

    `torch.device("meta")` would also catch numbers that timm 1.0.20 needs to read back.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        device = {"device": "meta"} if func in (torch.empty, torch.zeros, torch.randn) else {}
        return func(*args, **{**(kwargs or {}), **device})


def check_timm() -> None:
    """Checks timm's version without importing it, which takes as long as torch does."""
    try:
        found = sys.modules["timm"].__version__ if "timm" in sys.modules else metadata.version("timm")
    except metadata.PackageNotFoundError as error:
        raise ModelError(f"timm is not installed. {_GET_TIMM}") from error
    if Version(found) < Version(OLDEST_TIMM):
        raise ModelError(
            f"timm {found} is too old: DINOv3 arrived in {OLDEST_TIMM}. "
            f"Another node pack or package may have pinned it. {_GET_TIMM}"
        )


def import_timm() -> Any:
    check_timm()
    try:
        import timm
    except ImportError as error:
        raise ModelError(f"timm could not be imported ({error}). {_GET_TIMM}") from error
    return timm


def empty_model(architecture: str, **options: Any) -> Any:
    timm = import_timm()
    with _WithoutWeights():
        return timm.create_model(architecture, num_classes=0, **options)


def fill(model: Any, state: dict[str, Tensor], path: Path, source: HubFile) -> None:
    try:
        missing = model.load_state_dict(state, strict=False, assign=True).missing_keys
    except RuntimeError as error:
        raise wrong_weights(path, source) from error
    if missing:
        raise wrong_weights(path, source)


def wrong_weights(path: Path, source: HubFile) -> ModelError:
    return ModelError(
        f"{path} does not hold the weights of {source.repository}. Use {source.name} from {source.page}."
    )


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Computes `F.linear` by the faster route for the hardware."""
    if x.is_cpu and x.dtype != torch.float64 and torch.backends.mkl.is_available():
        # As a 1x1 convolution it runs in oneDNN, which unlike MKL uses AVX-512 on AMD too.
        # The dilation changes nothing, but keeps torch on that route with a single thread.
        rows = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
        out = F.conv2d(rows, weight[:, :, None, None], bias, dilation=2)
        return out.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)
    return F.linear(x, weight, bias)


def through(layer: Any, x: Tensor) -> Tensor:
    return linear(x, layer.weight, layer.bias)


def normalise(norm: Any, x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], norm.weight, norm.bias, norm.eps)


def embed_patches(projection: Any, pixels: Tensor) -> Tensor:
    """Embeds patches by a matrix product, because cuDNN would run the convolution in TF32 by default."""
    side = projection.kernel_size[0]
    patches = pixels.to(projection.weight.dtype).unfold(2, side, side).unfold(3, side, side)
    rows = patches.permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(1, 2)
    return linear(rows, projection.weight.flatten(1), projection.bias)


def run_blocks(
    model: Any, x: Tensor, gelu: str = "none", turn: Callable[[Tensor], Tensor] | None = None
) -> Iterator[Tensor]:
    """The tokens after each block, through the layer norm that follows it and has to run anyway.

    `x` is overwritten. `turn` rotates the queries and keys, (B, tokens, 2 * heads, width).
    """
    normed = normalise(model.blocks[0].norm1, x)
    norms = [block.norm1 for block in model.blocks[1:]] + [model.norm]
    for block, norm in zip(model.blocks, norms, strict=True):
        _add(x, _attend(block.attn, normed, turn), _layer_scale(block, 1))
        hidden = torch.ops.aten.gelu_(through(block.mlp.fc1, normalise(block.norm2, x)), approximate=gelu)
        _add(x, through(block.mlp.fc2, hidden), _layer_scale(block, 2))
        normed = normalise(norm, x)
        yield normed


def mean_and_deviation(patches: Tensor) -> list[Tensor]:
    mean = patches.mean(dim=1, dtype=torch.float32)
    # torch.std_mean is twenty times slower on the CPU.
    return [mean, (patches - mean[:, None]).square_().mean(dim=1).sqrt_()]


def _layer_scale(block: Any, branch: int) -> Tensor | None:
    """A branch's scale, which timm keeps in one place for DINOv3 and in another for the rest."""
    if hasattr(block, f"gamma_{branch}"):
        return getattr(block, f"gamma_{branch}")
    return getattr(getattr(block, f"ls{branch}"), "gamma", None)


def _add(x: Tensor, branch: Tensor, scale: Tensor | None) -> None:
    if scale is None:
        x.add_(branch)
    else:
        x.addcmul_(branch, scale)


def _attend(attention: Any, x: Tensor, turn: Callable[[Tensor], Tensor] | None) -> Tensor:
    batch, tokens, width = x.shape
    heads = attention.num_heads
    qkv = through(attention.qkv, x).view(batch, tokens, 3 * heads, -1)
    queries_and_keys, values = qkv.split(2 * heads, dim=2)
    if turn is not None:
        queries_and_keys = turn(queries_and_keys)
    queries, keys = queries_and_keys.transpose(1, 2).chunk(2, dim=1)
    mixed = F.scaled_dot_product_attention(queries, keys, values.transpose(1, 2))
    return through(attention.proj, mixed.transpose(1, 2).reshape(batch, tokens, width))
