"""Checks the arguments that best_of_n hands on, since many pipelines ignore names they don't know."""

import inspect
import re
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
    for name in names:
        if name in taken:
            continue
        others = {*taken, *options} - {name}
        if complete:
            close = get_close_matches(name, others, n=1)
        else:
            # The user's own code may read any name, so only a slip of the pen is refused.
            # `prompt_2` is no slip for `prompt`.
            others = {other for other in others if not name.startswith(f"{other}_")}
            close = get_close_matches(name, others, n=1, cutoff=0.88)
        if complete or close:
            label = getattr(pipe, "__name__", type(pipe).__name__)
            fix = f"Did you mean {close[0]}?" if close else "Leave it out."
            raise InputError(f"Neither best_of_n nor {label} takes {name}=. {fix}")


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
    if not kind_of(pipe):
        # A subclass's call usually ends in its parent's.
        calls = [vars(each)["__call__"] for each in type(pipe).__mro__ if "__call__" in vars(each)]
        inherited = [inspect.signature(call).parameters for call in calls if inspect.isfunction(call)]
        return taken.union(*inherited), False
    try:
        source = inspect.getsource(type(pipe).__call__)
    except OSError:  # a frozen application
        return taken, False
    # diffusers keeps **kwargs for deprecated names, which it takes out one by one.
    return taken | set(re.findall(r'\bkwargs\.(?:pop|get)\("(\w+)"', source)), True
