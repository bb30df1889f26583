"""Calls a diffusers pipeline so that each seed gives the image that it would give alone."""

import inspect
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..errors import InputError
from .outputs import LATENT_ERROR, Output, read_output

_OURS = {
    "generator": "Give the first seed as seed=.",
    "latents": "Each seed makes its own; leave them out.",
    "num_images_per_prompt": "Use n= for the number of candidates, and batch_size= for throughput.",
    "num_videos_per_prompt": "Use n= for the number of candidates, and batch_size= for throughput.",
}
_PER_IMAGE = ("image", "mask_image", "control_image", "last_image")


def split_prompts(prompt: Any, arguments: dict[str, Any]) -> list[dict[str, Any]]:
    """The pipeline's arguments for each prompt alone."""
    for name, fix in _OURS.items():
        if arguments.get(name) is not None:
            raise InputError(f"best_of_n sets {name} itself. {fix}")
    if arguments.get("output_type") == "latent":
        raise InputError(LATENT_ERROR)
    arguments = {name: value for name, value in arguments.items() if name not in _OURS}
    if prompt is not None:
        arguments["prompt"] = list(prompt) if isinstance(prompt, tuple) else prompt
    lead = arguments.get("prompt", arguments.get("prompt_embeds"))
    count = len(lead) if isinstance(lead, (list, Tensor)) else 1
    if count == 0:
        raise InputError("The list of prompts is empty. Give at least one.")
    if count == 1:
        return [arguments]

    def share(name: str, value: Any, index: int) -> Any:
        each = _is_text(name) or name in _PER_IMAGE
        batch = isinstance(value, list) or getattr(value, "ndim", 0) >= (2 if _is_text(name) else 4)
        return value[index : index + 1] if each and batch and len(value) == count else value

    return [{name: share(name, value, index) for name, value in arguments.items()} for index in range(count)]


def _is_text(name: str) -> bool:
    return "prompt" in name


class Generation:
    """One prompt on one pipeline."""

    def __init__(self, pipe: Any, arguments: dict[str, Any]) -> None:
        self.pipe, self.arguments = pipe, arguments
        self._batches = True

    def outputs(self, seeds: Sequence[int]) -> Iterator[Output]:
        if len(seeds) > 1 and self._batches:
            output, used_global = self._call(seeds, self._batched(len(seeds)))
            if not used_global:
                yield output
                return
            self._batches = False
            warnings.warn(
                "This scheduler draws noise that ignores the generator, so a batch's rows could "
                "not be reproduced from their seeds. Generating one seed at a time.",
                stacklevel=2,
            )
        for seed in seeds:
            yield self._call([seed], self.arguments)[0]

    def _call(self, seeds: Sequence[int], arguments: dict[str, Any]) -> tuple[Output, bool]:
        generators = [torch.Generator("cpu").manual_seed(seed) for seed in seeds]
        with _seeded(seeds[0], self.pipe) as default:
            before = [generator.get_state() for generator in default]
            output = read_output(
                self.pipe(**arguments, generator=generators if len(seeds) > 1 else generators[0])
            )
            used = any(
                not torch.equal(one.get_state(), old) for one, old in zip(default, before, strict=True)
            )
        if len(output.images) != len(seeds):
            raise InputError(
                f"The pipeline made {len(output.images)} images for {len(seeds)} seeds. "
                "Give it one input image for each prompt, and use batch_size=1."
            )
        return output, used

    def _batched(self, count: int) -> dict[str, Any]:
        """Repeats prompts and images, since several pipelines mishandle num_images_per_prompt."""
        unconditional = "prompt" not in self.arguments and "prompt_embeds" not in self.arguments
        if unconditional and "batch_size" in inspect.signature(self.pipe.__call__).parameters:
            return {**self.arguments, "batch_size": count}
        return {
            name: _repeat(value, count, _is_text(name)) if _is_text(name) or name in _PER_IMAGE else value
            for name, value in self.arguments.items()
        }


def _repeat(value: Any, count: int, text: bool) -> Any:
    if isinstance(value, (Tensor, np.ndarray)):
        rows = [value if text or value.ndim == 4 else value[None]] * count
        return torch.cat(rows) if isinstance(value, Tensor) else np.concatenate(rows)  # type: ignore[arg-type]
    if isinstance(value, (str, Image.Image)):
        return [value] * count
    return value * count if isinstance(value, list) and len(value) == 1 else value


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
    modules = [part for part in getattr(pipe, "components", {}).values() if isinstance(part, torch.nn.Module)]
    device = execution_device(pipe)
    return any(
        hasattr(module, "_hf_hook")
        or any(device and p.device.type != device.type for p in module.parameters())
        for module in modules
    )
