"""Tells a prompt that describes the picture from one that may be an instruction to edit another.

Scored as a description, "remove the cat" would favour the edits that failed.
"""

import re
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from PIL import Image

from ...scoring.formula import Formula
from ...scoring.prompt import Prompts, for_generations
from .arguments import names_taken

# Pipelines that take a description even with a picture. Some editors have one of these words too.
_DESCRIBED = re.compile(
    "Img2Img|Depth2Img|Inpaint|Fill|Control|Adapter|Upscale|SuperResolution|Refiner|Emb2Emb|GLIGEN|Cascade"
    "|CycleDiffusion|DiffEdit|(Image|Video)(To|2)(Video|World)|I2V|Framepack|ConsisID|Helios|AnyFlow|PIA"
    "|SkyReels|SanaWM|^Wan|LTX2?(Condition|DFR)|Cosmos2_5"
    "|^(StableDiffusion(3|XL)|Flux|QwenImage|ZImage|LTX2?)Modular"
)
_EDITORS = re.compile("(?<!Diff)Edit|Instruct|Kontext|Flux2")
# An IP-Adapter's picture lends a look, and the prompt still describes.
_PICTURE = re.compile(
    r"(?!(negative_)?ip_adapter|num_)(\w+_)?(image|img|picture|photo|video|reference|condition)s?(_latents)?"
)
_COMMAND = re.compile(
    r"\W*(please\W+)?(add|adjust|alter|apply|blur|brighten|change|colou?rize|convert|crop|darken|delete"
    r"|edit|enhance|erase|extend|fix|flip|get rid|give|insert|keep|let|make|modify|move|place|put|recolou?r"
    r"|relight|remove|replace|restore|rotate|swap|take|transform|turn|zoom)\s",
    re.IGNORECASE,
)


def with_own_prompts(
    formula: Formula,
    prompts: Prompts | None,
    weight: float | None,
    pipe: Any,
    arguments: Mapping[str, Any] | None = None,
) -> Formula:
    """The formula with the prompts of a call, which count by default only if they describe the picture."""
    if prompts is not None and weight is None and formula.prompts is None:
        texts = [prompts] if isinstance(prompts, str) else prompts
        if formula.main.backbone.spec.prompt_weight and (doubt := doubt_about(texts, pipe, arguments)):
            weight = 0.0
            warnings.warn(
                f"The prompt was not scored against, since {doubt}. If it describes the picture, pass "
                "prompt_weight=1; prompt_weight=0 leaves it out without this warning.",
                stacklevel=3,
            )
    return for_generations(formula, prompts, weight)


def doubt_about(texts: Sequence[str], pipe: Any, arguments: Mapping[str, Any] | None) -> str:
    """Why these prompts may not describe the picture, or "". `arguments` are the call's, if known."""
    while isinstance(pipe, partial):
        pipe, arguments = pipe.func, None if arguments is None else {**pipe.keywords, **arguments}
    # A subclass reads its prompt as its parent does.
    parents = (each for each in type(pipe).__mro__ if each.__module__.startswith("diffusers."))
    kind = next((each.__name__ for each in parents if "__call__" in dir(each)), "")
    if _DESCRIBED.search(kind) and not _EDITORS.search(kind):
        return ""
    if arguments is None:
        pictured = callable(pipe) and any(map(_PICTURE.fullmatch, names_taken(pipe)[0]))
    else:
        pictured = any(_is_picture(name, value) for name, value in arguments.items())
    if pictured:
        label = getattr(pipe, "__name__", type(pipe).__name__)
        return f"{label} may read it as an instruction to edit a picture"
    # With no pipeline to look at, or one inside the user's own code, only the words can tell.
    if not kind and any(map(_COMMAND.match, texts)):
        return "it reads like an instruction to edit a picture"
    return ""


def _is_picture(name: str, value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any(_is_picture(name, each) for each in value)
    if _PICTURE.fullmatch(name):
        return value is not None and not isinstance(value, (int, float))
    has_pixels = isinstance(value, Image.Image) or getattr(value, "ndim", 0) >= 3
    return has_pixels and "ip_adapter" not in name and "embed" not in name
