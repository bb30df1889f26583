"""Shares work among the processes that `accelerate launch` or torchrun started."""

import atexit
import os
from typing import TypeVar

import torch

T = TypeVar("T")


class Processes:
    """With `shared` false, or outside a launcher, there is one process and accelerate isn't needed."""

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


def _leave() -> None:
    """Ends a group that we started. Its threads can abort the process if they outlive Python."""
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
