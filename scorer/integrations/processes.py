"""Shares work among the processes that `accelerate launch` or torchrun started."""

import os
from typing import TypeVar

T = TypeVar("T")


class Processes:
    """With `shared` false, or outside a launcher, there is one process and nothing is imported."""

    def __init__(self, shared: bool) -> None:
        self.count, self.index = 1, 0
        if shared and int(os.environ.get("WORLD_SIZE", "1")) > 1:
            import torch
            from accelerate import PartialState

            started = torch.distributed.is_initialized()
            cpu = torch.distributed.get_backend() == "gloo" if started else not torch.cuda.is_available()
            state = PartialState(cpu=cpu)
            self.count, self.index = state.num_processes, state.process_index

    def gather(self, values: list[T]) -> list[T]:
        """Every process's values, joined in order of process."""
        if self.count == 1:
            return values
        from accelerate.utils import gather_object

        return list(gather_object(values))
