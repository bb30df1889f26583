"""Reads a weight file into memory of our own, checks it, and tells it from any other."""

from collections.abc import Callable
from pathlib import Path

import torch
import xxhash
from safetensors import SafetensorError, safe_open
from torch import Tensor

from ..errors import CorruptFileError, ModelError
from ..storage.files import version_stamp

_MAPPED = 16  # tensors at a time. What has been read through a map counts as memory until it is closed.


def read_state(path: Path, wanted: Callable[[str], bool]) -> dict[str, Tensor]:
    """The tensors, copied in float32: mapped weights would change, or crash, when the file is overwritten."""
    state, before = {}, version_stamp(path)
    try:
        with safe_open(path, framework="pt") as file:
            names = list(filter(wanted, file.keys()))
        for start in range(0, len(names), _MAPPED):
            with safe_open(path, framework="pt") as file:
                for name in names[start : start + _MAPPED]:
                    state[name] = file.get_tensor(name).to(torch.float32, copy=True)
    except SafetensorError as error:
        raise _damaged(path, str(error)) from error
    if version_stamp(path) != before:
        raise ModelError(f"{path} changed while it was being read. Load it again.")
    for name, tensor in state.items():
        total = tensor.sum()
        # A download that stopped in a preallocated file leaves whole matrices at zero.
        if not total.isfinite() or (tensor.squeeze().ndim > 1 and not total and not tensor.any()):
            raise _damaged(path, f"{name} is empty or not finite")
    return state


def fingerprint(state: dict[str, Tensor]) -> str:
    digest = xxhash.xxh3_64()
    for name in sorted(state):
        digest.update(state[name].flatten().numpy().data)
    return digest.hexdigest()


def _damaged(path: Path, reason: str) -> CorruptFileError:
    return CorruptFileError(
        f"{path} is damaged or only partly downloaded ({reason}). Delete it and download it again."
    )
