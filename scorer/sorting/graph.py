"""Follows a ComfyUI graph back from the node that saved an image, to its prompt and seed.

A saved file holds the graph as it ran: subgraphs are unpacked, and bypassed nodes are gone.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

Graph = dict[str, dict[str, Any]]

# What comes in here doesn't say what the image shows. A dual guider's cond2 is its negative.
_ASIDE = re.compile(r"negative|^(neg|cond2|model|clip|vae|mask|scorer|sigmas)$")
_CONDITIONING = re.compile(r"positive|conditioning|^cond1?$")
_PROMPT = re.compile(r"(.*\.)?((positive_|user_)?prompt|prompt_text)")
# These names hold a prompt only on an encoder. Elsewhere, "text" may be a watermark.
_ENCODED = re.compile(r"text(_[gl])?|clip_[gl]|t5xxl|llama|bert|mt5xl|positive")
_WORDY = re.compile(r"text|prompt|string|value|positive|clip_[gl]|t5xxl")
_FILE = re.compile(r"\.\w{2,11}( \[\w+\])?$")
# The host's nodes for a plain value, and the like in other packs, such as "Text Multiline".
_CONSTANT = re.compile(
    r"(primitive|string|text|seed|int|boolean|multiline|literal|constant|box|cr|easy|[ _]|\(rgthree\))+", re.I
)
_SEARCHES = re.compile(r"DinoAestheticBestOfN.*Sampler")
# Characters of a text that is joined or replaced: many times any prompt. A chain of such nodes
# could otherwise double it without end.
_LONGEST = 20_000


@dataclass
class Trace:
    """What lies upstream of the saved image. None stands for a value that only running would tell."""

    prompts: set[str | None] = field(default_factory=set)
    seeds: set[int | None] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)
    searched: bool = False  # the seed is only where a search began


def trace(graph: Graph, file_name: str) -> Trace:
    found, values = Trace(), _Values(graph)
    savers = _savers(graph, file_name)
    waiting = [(saver, 0, False) for saver in savers]
    seen = set(waiting)
    while waiting:
        name, slot, conditions = waiting.pop()
        kind, inputs = graph[name]["class_type"], graph[name]["inputs"]
        if kind == "ConditioningZeroOut":
            continue
        if conditions and slot == 1 and {"positive", "negative"} <= inputs.keys() and "clip" not in inputs:
            found.prompts.add(None)  # it may be the negative that comes out here
        found.searched |= bool(_SEARCHES.fullmatch(kind))
        for key, value in values.live_inputs(name).items():
            if _ASIDE.search(key):
                continue
            linked = values.is_link(value)
            if key.rpartition(".")[2] in ("seed", "noise_seed"):
                if inputs.get("add_noise") not in ("disable", False):
                    found.seeds.add(_only(int, values.of(value)))
            elif _PROMPT.fullmatch(key) or (
                conditions and _ENCODED.fullmatch(key) and not (key == "positive" and linked)
            ):
                text = _only(str, values.of(value))
                found.prompts.add(text and text.strip())
            elif linked:
                onward = bool(_CONDITIONING.search(key)) or (conditions and key.startswith("on_"))
                step = (str(value[0]), value[1], onward)
                if step not in seen:
                    seen.add(step)
                    waiting.append(step)
    found.prompts.discard("")
    if len(found.prompts) != 1 or None in found.prompts:
        found.texts = _texts_upstream(graph, savers, values)
    return found


def widget_texts(workflow: dict[str, Any]) -> set[str]:
    """Of the editor's form of a graph, whose values have no names."""
    parts = [workflow, *workflow.get("definitions", {}).get("subgraphs", [])]
    return {
        value
        for part in parts
        for node in part["nodes"]
        if "Note" not in node["type"] and isinstance(node.get("widgets_values"), list)
        for value in node["widgets_values"]
        if _is_text("text" if "Text" in node["type"] else "", value)
    }


def _savers(graph: Graph, file_name: str) -> list[str]:
    """The nodes that may have written this file. Its name tells them apart, unless it was renamed."""
    prefixes = {
        name: node["inputs"]["filename_prefix"]
        for name, node in graph.items()
        if "filename_prefix" in node["inputs"]
    }
    counted = re.fullmatch(r"(.*)_\d{5,}_?\.\w+", file_name)
    # A prefix that is wired in, or holds a %pattern%, could have become any name.
    possible = [
        name
        for name, prefix in prefixes.items()
        if counted and (not isinstance(prefix, str) or "%" in prefix or _last_part(prefix) == counted[1])
    ]
    if prefixes:
        return possible or list(prefixes)
    used = {source for node in graph.values() for source in _sources(node["inputs"], graph)}
    return [name for name in graph if name not in used]


def _last_part(prefix: str) -> str:
    return re.split(r"[/\\]", prefix)[-1]


def _sources(inputs: dict[str, Any], graph: Graph) -> Iterator[str]:
    return (str(value[0]) for value in inputs.values() if _is_link(value, graph))


def _is_link(value: Any, graph: Graph) -> bool:
    return isinstance(value, list) and len(value) == 2 and str(value[0]) in graph


def _texts_upstream(graph: Graph, savers: list[str], values: "_Values") -> set[str]:
    texts: set[str] = set()
    waiting, seen = list(savers), set(savers)
    while waiting:
        inputs = values.live_inputs(waiting.pop())
        inputs = {key: value for key, value in inputs.items() if not _ASIDE.search(key)}
        texts.update(value for key, value in inputs.items() if _is_text(key, value))
        fresh = set(_sources(inputs, graph)) - seen
        seen |= fresh
        waiting += fresh
    return texts


def _is_text(key: str, value: Any) -> bool:
    """Leaves out names of files and settings, which differ between runs of one prompt."""
    if not isinstance(value, str) or not value.strip() or key == "filename_prefix":
        return False
    return bool(_WORDY.search(key) or (" " in value and not _FILE.search(value[-32:])))


def _only(kind: type, value: Any) -> Any:
    return value if type(value) is kind else None


class _Values:
    """Works out what arrives at an input, through the nodes whose effect is certain."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._known: dict[str, Any] = {}

    def is_link(self, value: Any) -> bool:
        return _is_link(value, self._graph)

    def live_inputs(self, name: str) -> dict[str, Any]:
        """Without the side of a switch that is off."""
        node = self._graph[name]
        if node["class_type"] == "ComfySwitchNode":
            state = self.of(node["inputs"].get("switch"))
            if isinstance(state, bool):
                side = "on_true" if state else "on_false"
                return {side: node["inputs"].get(side)}
        return node["inputs"]

    def of(self, value: Any) -> Any:
        if not self.is_link(value):
            return value
        name = str(value[0])
        if name not in self._known:
            self._known[name] = None  # ends a circle
            self._known[name] = self._output(name)
        return self._known[name] if value[1] == 0 else None

    def _output(self, name: str) -> Any:
        kind, inputs = self._graph[name]["class_type"], self.live_inputs(name)
        if kind == "PreviewAny":
            return _only(str, self.of(inputs.get("source")))
        if kind == "StringConcatenate":
            return self._built(inputs, ("string_a", "delimiter", "string_b"), lambda *parts: "".join(parts))
        if kind == "StringReplace":
            return self._built(inputs, ("string", "find", "replace"), str.replace)
        if len(inputs) == 1:
            (value,) = inputs.values()
            if kind == "ComfySwitchNode" or _CONSTANT.fullmatch(kind):
                return self.of(value)
        return None

    def _built(self, inputs: dict[str, Any], keys: tuple[str, ...], build: Callable[..., str]) -> str | None:
        parts = [self.of(inputs.get(key)) for key in keys]
        if not all(isinstance(part, str) and len(part) <= _LONGEST for part in parts):
            return None
        return build(*parts)
