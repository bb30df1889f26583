"""Tells an image's prompt and seed from the texts that its generator wrote into the file."""

import json
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from sd_parsers.exceptions import ParserError
from sd_parsers.parsers import AUTOMATIC1111Parser, InvokeAIParser

from ..scoring.prompts import MAX_CHARACTERS, plain_prompt
from .graph import trace, widget_texts

# Any program may have written these texts, so they can have any shape.
_MALFORMED = (ParserError, ValueError, TypeError, LookupError, AttributeError, RecursionError)
_RAW_PROMPT = re.compile(r', Raw prompt: ("(?:[^"\\]|\\.)*"|[^,\n]*)')
_A1111, _INVOKEAI = AUTOMATIC1111Parser(), InvokeAIParser()


@dataclass(frozen=True, slots=True)
class Origin:
    prompt: str | None = None  # only if it is certain
    seed: int | None = None  # likewise
    texts: tuple[str, ...] = ()  # of the graph, where the prompt is not certain
    seeds: tuple[int, ...] = ()  # all that went into it, as in a second pass
    recorded: bool = False  # the file holds a workflow or settings

    @property
    def subject(self) -> str:
        """The same for all images of one prompt, whatever their LoRA tags. Empty if nothing is known."""
        return _subject((self.prompt,) if self.prompt else self.texts)

    def differs_in_seed(self, other: "Origin") -> bool:
        """Only if both are known. An upscale that adds a second seed still shares the first."""
        return bool(self.seeds and other.seeds) and set(self.seeds).isdisjoint(other.seeds)


@lru_cache(maxsize=4096)
def _subject(texts: tuple[str, ...]) -> str:
    words = (plain_prompt(text[:MAX_CHARACTERS]).replace(",", " ").casefold().split() for text in texts)
    return "\n".join(map(" ".join, words)).strip()


def origin_of(texts: Mapping[str, str], file_name: str) -> Origin:
    """From the first record that gives a prompt, or else the first that can be read."""
    found = []
    for key, read in _READERS:
        if key in texts:
            with suppress(*_MALFORMED):
                found.append(replace(read(texts, key, file_name), recorded=True))
                if found[-1].prompt:
                    return found[-1]
                if found[-1].texts:  # the editor's form of the graph would add nothing
                    break
    return next((origin for origin in found if origin.texts), found[0] if found else Origin())


def _stated(prompt: Any, seed: Any) -> Origin:
    number = int(seed) if re.fullmatch(r"\d{1,20}", str(seed)) else None
    # Thousands of files may share one long prompt.
    return Origin(sys.intern(prompt.strip()) or None, number, seeds=() if number is None else (number,))


def _parameters(texts: Mapping[str, str], key: str, _: str) -> Origin:
    """A1111 and Forge write lines of text. Fooocus writes the same, or JSON."""
    text = texts[key]
    with suppress(json.JSONDecodeError):
        record = json.loads(text)
        return _stated(record["prompt"], record.get("seed"))
    info = _A1111.parse({key: text})
    prompt = info.full_prompt
    # Fooocus expands the prompt anew for each seed, and gives what was typed apart.
    if raw := _RAW_PROMPT.search(text):
        prompt = json.loads(raw[1]) if raw[1].startswith('"') else raw[1]
    return _stated(prompt, info.samplers[0].parameters.get("seed"))


def _invokeai(texts: Mapping[str, str], key: str, _: str) -> Origin:
    record = json.loads(texts[key])
    return _stated(record.get("positive_prompt") or "", record.get("seed"))


def _invokeai_2(texts: Mapping[str, str], key: str, _: str) -> Origin:
    info = _INVOKEAI.parse({key: texts[key]})
    return _stated(info.full_prompt, info.samplers[0].parameters.get("seed"))


def _comfyui(texts: Mapping[str, str], key: str, file_name: str) -> Origin:
    graph = {name: node for name, node in json.loads(texts[key]).items() if "inputs" in node}
    if not graph:
        raise ValueError("not a graph")
    found = trace(graph, file_name)
    prompt, seed = _sole(found.prompts), _sole(found.seeds)
    if found.searched:  # our samplers put the winning seed in the file's name
        named = re.search(r"_seed(\d+)_", file_name)
        seed = int(named[1]) if named else None
    seeds = tuple(sorted(each for each in found.seeds if each is not None))
    return Origin(prompt and sys.intern(prompt), seed, _in_order(found.texts), seeds)


def _workflow(texts: Mapping[str, str], key: str, _: str) -> Origin:
    return Origin(texts=_in_order(widget_texts(json.loads(texts[key]))))


def _sole(values: set[Any]) -> Any:
    return next(iter(values)) if len(values) == 1 else None


def _in_order(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(map(sys.intern, texts)))


_READERS = (
    ("parameters", _parameters),
    ("invokeai_metadata", _invokeai),
    ("sd-metadata", _invokeai_2),
    ("Dream", _invokeai_2),
    ("prompt", _comfyui),
    ("workflow", _workflow),
)
