"""Tells prompts apart: which images of an output, and which arguments of a call, belong to each."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import InputError
from ...selection.policy import check_count
from .kinds import has_several_controls, kind_of, pairs_pictures_with_prompts

# Not every name with "prompt" in it: a `system_prompt`, for one, is the same for the whole batch.
_TEXT = re.compile(
    r"(negative_)?(pooled_)?prompt(_embeds|_attention_mask)?(_mask|_pooled|_t5|_llama3)?(_\d)?"
)
_LEADS = ("prompt", "prompt_embeds", "prompt_embeds_t5")
PICTURES = ("image", "mask_image", "control_image", "last_image")


@dataclass(frozen=True)
class Group:
    """The images that one prompt made."""

    text: str | None  # None when only the number of prompts was given
    positions: Sequence[int]


def group_images(prompts: int | Sequence[str], count: int) -> list[Group]:
    """Groups images by `prompts`: a text for each image or each run of equal length, or a count."""
    if isinstance(prompts, Iterable):
        texts: list[str | None] = [prompts] if isinstance(prompts, str) else list(prompts)
        if not texts or not all(isinstance(text, str) for text in texts):
            raise InputError(f"prompts must be one or more texts, or their number, not {prompts!r}.")
        if len(texts) == count:
            return [
                Group(text, [position for position in range(count) if texts[position] == text])
                for text in dict.fromkeys(texts)
            ]
    else:
        check_count("prompts", prompts)
        texts = [None] * int(prompts)
    size, left_over = divmod(count, len(texts))
    if left_over:
        raise InputError(
            f"{count} images don't divide among {len(texts)} prompts. "
            "Give prompts= as the pipeline got them, or one for each image."
        )
    return [Group(text, range(run * size, (run + 1) * size)) for run, text in enumerate(texts)]


def text_of(arguments: dict[str, Any]) -> str | None:
    """The words of a call for one prompt, unless it came as an embedding."""
    prompt = arguments.get("prompt")
    text = prompt[0] if isinstance(prompt, (list, tuple)) else prompt
    return text if isinstance(text, str) else None


def is_text(name: str) -> bool:
    """Whether an argument holds a text, or its embedding, for each prompt."""
    return bool(_TEXT.fullmatch(name))


def split_prompts(pipe: Any, arguments: dict[str, Any]) -> list[dict[str, Any]]:
    """The pipeline's arguments for each prompt alone."""
    lead = next((arguments[name] for name in _LEADS if arguments.get(name) is not None), "")
    count = 1 if isinstance(lead, str) or not hasattr(lead, "__len__") else len(lead)
    if count == 0:
        raise InputError("The list of prompts is empty. Give at least one.")
    if count == 1:
        return [arguments]
    control = "control_image" if "control_image" in arguments else "image"

    def share(name: str, value: Any, index: int) -> Any:
        if is_text(name):
            return _text_of(name, value, index, count)
        if name not in PICTURES or not pairs_pictures_with_prompts(pipe):
            return value
        if name == control and isinstance(value, list) and has_several_controls(pipe):
            # Nested lists go prompt by prompt in Stable Diffusion 1, and control by control elsewhere.
            by_prompt = isinstance(value[0], list) and kind_of(pipe).startswith("StableDiffusionControlNet")
            if not by_prompt:
                return [_picture_of(each, index, count) for each in value]
        return _picture_of(value, index, count)

    return [{name: share(name, value, index) for name, value in arguments.items()} for index in range(count)]


def _text_of(name: str, value: Any, index: int, count: int) -> Any:
    if name.endswith("_llama3") and value is not None:  # HiDream puts the encoder's layers first
        return value[:, index : index + 1] if value.shape[1] == count else value
    batch = isinstance(value, list) or getattr(value, "ndim", 0) >= 2
    return value[index : index + 1] if batch and len(value) == count else value


def _picture_of(value: Any, index: int, count: int) -> Any:
    if isinstance(value, list) and len(value) == count:
        return value[index]
    if getattr(value, "ndim", 0) == 4 and len(value) == count:
        return value[index : index + 1]
    return value
