"""Shares work among the processes that `accelerate launch` or torchrun started."""

import atexit
import hashlib
import os
from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

T = TypeVar("T")


class Processes:
    """The processes that share a search: one, needing no accelerate, unless `shared` in a launcher."""

    def __init__(self, shared: bool) -> None:
        self.count, self.index = 1, 0
        if shared and int(os.environ.get("WORLD_SIZE", "1")) > 1:
            from accelerate import PartialState

            started = torch.distributed.is_initialized()
            cpu = torch.distributed.get_backend() == "gloo" if started else not torch.cuda.is_available()
            state = PartialState(cpu=cpu)
            if not started:
                atexit.register(_leave)
            self.count, self.index = state.num_processes, state.process_index

    def gather(self, values: list[T]) -> list[T]:
        """Every process's values, joined in order of process."""
        if self.count == 1:
            return values
        from accelerate.utils import gather_object

        return list(gather_object(values))

    def agree(self, value: Any) -> bool:
        """Whether every process holds an equal value."""
        return self.count == 1 or len(set(self.gather([repr(_summary(value))]))) == 1


def _summary(value: Any) -> Any:
    """A small stand-in that is equal for equal contents, whichever process and device holds them."""
    if isinstance(value, Tensor):
        value = value.detach().cpu().double().numpy()
    if isinstance(value, Image.Image):
        value = np.asarray(value.convert("RGBA") if value.mode == "P" else value)
    if isinstance(value, np.ndarray):
        return value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if is_dataclass(value) and not isinstance(value, type):
        value = vars(value)
    if isinstance(value, Mapping):
        return sorted((str(name), _summary(each)) for name, each in value.items())
    if isinstance(value, (list, tuple)):
        return [_summary(each) for each in value]
    if isinstance(value, (str, bytes, int, float, np.generic, os.PathLike)):
        return value
    return type(value).__name__  # such as a callback, whose address differs in every process


def _leave() -> None:
    """Ends a group that we started. Its threads can abort the process if they outlive Python."""
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
