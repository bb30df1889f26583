"""Checks the arguments that best_of_n hands on, since many pipelines ignore names they don't know."""

import inspect
import warnings
from collections.abc import Collection
from difflib import get_close_matches
from typing import Any

from ...errors import InputError
from .kinds import kind_of
from .outputs import LATENT_ERROR

_OURS = {
    "generator": "Give the first seed as seed=.",
    "latents": "Each seed makes its own; leave them out.",
    "num_images_per_prompt": "Use n= for the number of candidates, and batch_size= for throughput.",
    "num_videos_per_prompt": "Use n= for the number of candidates, and batch_size= for throughput.",
}


def checked_arguments(
    pipe: Any, prompt: Any, arguments: dict[str, Any], options: Collection[str]
) -> dict[str, Any]:
    """The pipeline's arguments, with the prompt among them. `options` are best_of_n's own names."""
    for name, fix in _OURS.items():
        if arguments.get(name) is not None:
            raise InputError(f"best_of_n sets {name} itself. {fix}")
    if arguments.get("output_type") == "latent":
        raise InputError(LATENT_ERROR)
    arguments = {name: value for name, value in arguments.items() if name not in _OURS}
    if prompt is not None:
        arguments["prompt"] = list(prompt) if isinstance(prompt, tuple) else prompt
    _check_names(pipe, arguments, options)
    return arguments


def _check_names(pipe: Any, names: Collection[str], options: Collection[str]) -> None:
    taken, complete = names_taken(pipe)
    label = getattr(pipe, "__name__", type(pipe).__name__)
    known = {*taken, *options}
    for name in (name for name in names if name not in taken):
        if complete:
            close = get_close_matches(name, known - {name}, n=1)
        else:  # **kwargs may read any name, so only a slip of the pen is refused
            others = [other for other in known if not _are_relatives(name, other)]
            close = get_close_matches(name, others, n=1, cutoff=0.88)
        if complete or close:
            fix = f"Did you mean {close[0]}?" if close else "Leave it out."
            raise InputError(f"Neither best_of_n nor {label} takes {name}=. {fix}")
        if kind_of(pipe):  # diffusers keeps **kwargs for a few deprecated names, and drops the rest
            warnings.warn(f"{label} doesn't list {name}=, and may ignore it. Check the name.", stacklevel=4)


def _are_relatives(name: str, other: str) -> bool:
    """Whether two names differ only by a number or by last words, as `prompt_2` and `prompt` do."""
    shorter, longer = sorted((each.rstrip("_0123456789") + "_" for each in (name, other)), key=len)
    return longer.startswith(shorter)


def names_taken(pipe: Any) -> tuple[set[str], bool]:
    """The names that a pipeline is known to read, and whether it is known to read no others."""
    if isinstance(pipe, type) or not callable(pipe):
        raise InputError(f"pipe must be a loaded pipeline, not {pipe!r}. Pass the pipeline first.")
    parameters = inspect.signature(pipe).parameters.values()
    taken = {each.name for each in parameters if each.kind is not each.VAR_KEYWORD}
    if len(taken) == len(parameters):
        return taken, True
    if kind_of(pipe) == "ModularPipeline":
        inputs = pipe.blocks.inputs
        return taken | {name for each in inputs for name in (each.name, each.kwargs_type) if name}, True
    # A subclass's call usually ends in its parent's.
    calls = [vars(each)["__call__"] for each in type(pipe).__mro__ if "__call__" in vars(each)]
    inherited = [inspect.signature(call).parameters for call in calls if inspect.isfunction(call)]
    return taken.union(*inherited), False
