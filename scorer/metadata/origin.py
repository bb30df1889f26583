"""Tells an image's prompt and seed from the texts that its generator wrote into the file."""

import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import xxhash

from ..scoring.syntax import MAX_CHARACTERS, split_prompt
from .graph import Trace, trace, widget_texts
from .records import MALFORMED, Record, parsed, record_in

_LONGEST_NAME, _MOST_INPUTS, _MOST_SEEDS = 300, 32, 64


@dataclass(frozen=True, slots=True)
class Origin:
    prompt: str | None = None  # only if it is certain
    seed: int | None = None  # likewise
    texts: tuple[str, ...] = ()  # of the graph: a second encoder's, or all where the prompt is not certain
    seeds: tuple[int, ...] = ()  # those that began the picture; a later pass adds none
    recorded: bool = False  # the file holds a workflow or settings
    edits: bool = False  # the prompt may tell a model how to change a picture
    inputs: tuple[str, ...] = ()  # the names of the pictures that went in, where known
    batch: int = 1  # images that were made at once, and share the seed

    @property
    def topic(self) -> str:
        """The normalised prompt that groups files, whatever their LoRA tags. Empty if nothing is known."""
        return _topic((self.prompt, *self.texts) if self.prompt else self.texts)

    @property
    def description(self) -> str:
        """The prompt, if the picture can be scored against it. Otherwise empty."""
        return self.prompt if self.prompt and not self.edits and len(self.prompt) <= MAX_CHARACTERS else ""

    def differs_in_seed(self, other: "Origin") -> bool:
        """Whether both seeds are known, and differ. An upscale in the same workflow keeps its seed."""
        return bool(self.seeds and other.seeds) and set(self.seeds).isdisjoint(other.seeds)


@lru_cache(maxsize=4096)
def _topic(texts: tuple[str, ...]) -> str:
    lines = []
    for text in texts:
        parts = split_prompt(text) if len(text) <= MAX_CHARACTERS else (text, "")
        wanted, unwanted = (" ".join(part.replace(",", " ").casefold().split()) for part in parts)
        lines.append(f"{wanted}\t{unwanted}" if unwanted else wanted)
    return "\n".join(lines).strip("\n")


def origin_of(texts: Mapping[str, str], file_name: str) -> Origin:
    """What the texts of a file say of its making. A graph is what ran, so it outranks a saver's record."""
    record, graphs = record_in(texts), _graphs_in(texts)
    if "prompt" in graphs:
        with suppress(*MALFORMED):
            found = trace(_nodes_of(graphs["prompt"]), file_name)
            origin = _traced(found, file_name)
            return _with_record(origin, record, found) if record else origin
    origin = _stated(record) if record else Origin()
    if "workflow" in graphs and not origin.prompt:
        with suppress(*MALFORMED):
            return replace(origin, texts=_kept_texts(widget_texts(parsed(graphs["workflow"]))), recorded=True)
    return origin


def _graphs_in(texts: Mapping[str, str]) -> Mapping[str, Any]:
    """ComfyUI's "prompt" and "workflow". Some savers put both in one comment, or only the first."""
    if "prompt" not in texts and "class_type" in texts.get("parameters", ""):
        with suppress(*MALFORMED):
            comment = parsed(texts["parameters"])
            return {"prompt": comment, **comment}
    return texts


def _nodes_of(graph: Any) -> dict[str, dict[str, Any]]:
    nodes = {name: node for name, node in parsed(graph).items() if type(node) is dict and "inputs" in node}
    if not nodes:
        raise ValueError("It is not a graph.")
    return nodes


def _stated(record: Record) -> Origin:
    seeds = () if record.seed is None else (record.seed,)
    return Origin(_kept(record.prompt) or None, record.seed, seeds=seeds, recorded=True, edits=record.edits)


def _traced(found: Trace, file_name: str) -> Origin:
    prompt, seed = _sole(found.prompts), _sole(found.seeds)
    if found.searched:  # our samplers put the winning seed in the name; a batch's has "_image" after it
        named = re.search(r"_seed(\d+)_(?!image\d)", file_name)
        seed = int(named[1]) if named and len(found.seeds) == 1 else None
    return Origin(
        prompt=prompt and _kept(prompt),
        seed=seed,
        texts=_kept_texts(found.texts) if found.texts else (),
        seeds=tuple(sorted([each for each in found.seeds if each is not None])[:_MOST_SEEDS]),
        recorded=True,
        edits=found.edits,
        inputs=tuple([_kept(name, _LONGEST_NAME) for name in sorted(found.inputs)[:_MOST_INPUTS]]),
        batch=found.batch,
    )


def _with_record(origin: Origin, record: Record, found: Trace) -> Origin:
    """Fills in what only running could tell, such as a wildcard's words, from what the saver was handed."""
    if not origin.prompt and record.prompt and record.prompt not in found.captions:
        origin = replace(origin, prompt=_kept(record.prompt), texts=(), edits=origin.edits or record.edits)
    if origin.seed is None and record.seed:  # 0 is what savers write when no seed is wired in
        origin = replace(origin, seed=record.seed, seeds=(record.seed,))
    return origin


def _sole(values: set[Any]) -> Any:
    return next(iter(values)) if len(values) == 1 else None


def _kept_texts(texts: Iterable[str]) -> tuple[str, ...]:
    in_order = sorted(texts)
    if sum(map(len, in_order)) > MAX_CHARACTERS:
        return (_kept("\n".join(in_order)),)
    return tuple(map(_kept, in_order))


def _kept(text: str, longest: int = MAX_CHARACTERS) -> str:
    """A text as it is held for each of thousands of files: shared, and cut short, but still distinct."""
    if len(text) > longest:
        text = f"{text[:longest]}... ({xxhash.xxh3_64_hexdigest(text.encode(errors='replace'))})"
    return sys.intern(text)
