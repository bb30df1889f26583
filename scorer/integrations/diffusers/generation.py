"""Calls a diffusers pipeline so that each seed gives the image that it would give alone."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from ...errors import InputError
from .batches import batched, obstacle
from .outputs import Output, read_output

# All threads share torch's global generators, so one search at a time may seed them.
_global_generators = threading.RLock()


class Generation:
    """One prompt on one pipeline."""

    def __init__(self, pipe: Any, arguments: dict[str, Any]) -> None:
        self.pipe, self.arguments = pipe, arguments
        self._batches = True
        self._draws_globally = True  # until a call shows otherwise

    def outputs(self, seeds: Sequence[int]) -> Iterator[Output]:
        if len(seeds) > 1 and self._batches:
            reason = obstacle(self.pipe, self.arguments)
            if reason is None:
                output = self._call(seeds, batched(self.pipe, self.arguments, len(seeds)))
                if not self._draws_globally:
                    yield output
                    return
                reason = (
                    "This scheduler or pipeline draws noise that ignores the generator, so a batch's "
                    "rows could not be reproduced from their seeds."
                )
            self._batches = False
            warnings.warn(f"{reason} Generating one seed at a time, whatever batch_size says.", stacklevel=2)
        for seed in seeds:
            yield self._call([seed], self.arguments)

    def _call(self, seeds: Sequence[int], arguments: dict[str, Any]) -> Output:
        generators = [torch.Generator("cpu").manual_seed(seed) for seed in seeds]
        with self._global_seed(seeds[0]):
            made = self.pipe(**arguments, generator=generators if len(seeds) > 1 else generators[0])
        output = read_output(made, self.pipe)
        if len(output.images) != len(seeds):
            raise InputError(
                f"The pipeline made {len(output.images)} images for {len(seeds)} seeds. "
                "Call best_of_n once for each prompt, with that prompt's inputs alone."
            )
        return output

    @contextmanager
    def _global_seed(self, seed: int) -> Iterator[None]:
        """Seeds the global generators, in turn with other threads, unless the pipeline ignores them."""
        if not self._draws_globally:
            yield
            return
        with _global_generators, _seeded(seed, self.pipe) as default:
            before = [generator.get_state() for generator in default]
            yield
            self._draws_globally = any(
                not torch.equal(one.get_state(), old) for one, old in zip(default, before, strict=True)
            )


@contextmanager
def _seeded(seed: int, pipe: Any) -> Iterator[list[Any]]:
    """Seeds the global generators, which some schedulers use, and puts them back afterwards."""
    device = execution_device(pipe)
    default: list[Any] = [torch.default_generator]
    if device is not None and device.type == "cuda":
        torch.cuda.init()
        index = torch.cuda.current_device() if device.index is None else device.index
        default.append(torch.cuda.default_generators[index])
    elif device is not None and device.type == "mps":
        default.append(torch.mps._get_default_mps_generator())
    states = [generator.get_state() for generator in default]
    try:
        yield [generator.manual_seed(seed) for generator in default]
    finally:
        for generator, state in zip(default, states, strict=True):
            generator.set_state(state)


def execution_device(pipe: Any) -> torch.device | None:
    # `.device` says cpu or meta while a pipeline is offloaded.
    device = getattr(pipe, "_execution_device", None)
    return None if device is None else torch.device(device)


def is_offloaded(pipe: Any) -> bool:
    device = execution_device(pipe)
    return any(
        hasattr(module, "_hf_hook")
        or any(device and p.device.type != device.type for p in module.parameters())
        for module in _modules(pipe)
    )


def spans_processes(pipe: Any) -> bool:
    """Whether several processes run each forward pass together, as in context or tensor parallelism."""
    return any(
        getattr(module, "_parallel_config", None) is not None
        or any(hasattr(p, "device_mesh") for p in module.parameters())  # sharded by torch itself
        for module in _modules(pipe)
    )


def _modules(pipe: Any) -> list[torch.nn.Module]:
    return [part for part in getattr(pipe, "components", {}).values() if isinstance(part, torch.nn.Module)]
