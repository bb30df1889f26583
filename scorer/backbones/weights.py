"""Builds an encoder from a backbone's weight file, without initialising anything twice."""

import sys
from pathlib import Path
from typing import Any

import torch
import xxhash
from packaging.version import Version
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..errors import ModelError
from ..heads.models import ModelSpec
from .dino import Encoder
from .hub import CorruptFileError

OLDEST_TIMM = "1.0.20"


class _WithoutWeights(TorchFunctionMode):
    """Puts layers' weights on the meta device, where initialising them is free.

    `torch.device("meta")` would also catch numbers that timm 1.0.20 needs to read back.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        device = {"device": "meta"} if func in (torch.empty, torch.zeros, torch.randn) else {}
        return func(*args, **{**(kwargs or {}), **device})


def import_timm() -> Any:
    fix = f'Run: "{sys.executable}" -m pip install -U "timm>={OLDEST_TIMM}", then restart.'
    try:
        import timm
    except ImportError as error:
        raise ModelError(f"timm could not be imported ({error}). {fix}") from error
    if Version(timm.__version__) < Version(OLDEST_TIMM):
        raise ModelError(
            f"timm {timm.__version__} is too old: DINOv3 arrived in {OLDEST_TIMM}. "
            f"Another node pack or package may have pinned it. {fix}"
        )
    return timm


def read_encoder(spec: ModelSpec, dtype: torch.dtype, path: Path) -> tuple[Encoder, str]:
    """The encoder, on the CPU, and a fingerprint that tells its weights from any others."""
    timm = import_timm()
    try:
        state = load_file(path)
    except SafetensorError as error:
        raise _damaged(path, str(error)) from error
    fingerprint = _fingerprint(state, path)
    state = {name: tensor.float() for name, tensor in state.items()}
    with _WithoutWeights():
        model = timm.create_model(spec.backbone, num_classes=0, img_size=spec.size)
    grid = list(model.patch_embed.grid_size)
    try:
        if "pos_embed" in state:
            state["pos_embed"] = timm.layers.resample_abs_pos_embed(state["pos_embed"], grid)
        model.load_state_dict(state, assign=True)
    except RuntimeError as error:
        raise ModelError(
            f"{path} does not hold the weights of {spec.backbone}. "
            f"Use model.safetensors from https://huggingface.co/timm/{spec.backbone}."
        ) from error
    table = None
    if getattr(model, "rope", None) is not None:
        # The table is not in the weight file, and the model's own may be on the meta device.
        rope = type(model.rope)(model.rope.dim, temperature=model.rope.temperature)
        table, model.rope = rope.eval().get_embed(grid), None
    return Encoder(model, table, dtype), fingerprint


def _fingerprint(state: dict[str, Tensor], path: Path) -> str:
    digest = xxhash.xxh3_64()
    for name in sorted(state):
        # The end of each tensor, which also shows where a preallocated download stopped.
        sample = state[name].flatten()[-1024:].float()
        if not sample.isfinite().all() or (state[name].ndim == 2 and not sample.any()):
            raise _damaged(path, f"{name} is empty or not finite")
        digest.update(sample.numpy().tobytes())
    return digest.hexdigest()


def _damaged(path: Path, reason: str) -> CorruptFileError:
    return CorruptFileError(
        f"{path} is damaged or only partly downloaded ({reason}). Delete it and download it again."
    )
