"""Works out the values that travel along the links of a ComfyUI graph, without running it."""

import re
from typing import Any

from ..scoring.syntax import MAX_CHARACTERS

Graph = dict[str, dict[str, Any]]

# The host's nodes for a plain value, and the like in other packs, such as "Text Multiline".
_CONSTANT = re.compile(
    r"(primitive|string|text|seed|int|boolean|multiline|literal|constant|box|cr|easy|[ _]|\(rgthree\)){1,12}",
    re.I,
)
_DEEPEST = 100  # nodes that one value may pass through
_MOST_READ = 10_000_000  # characters, in all: thousands of nodes could each copy one long text


class Values:
    """What arrives at each input, through the nodes whose effect is certain. The rest is None."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._known: dict[str, Any] = {}
        self._depth = self._read = 0

    def is_link(self, value: Any) -> bool:
        if not isinstance(value, list) or len(value) != 2:
            return False
        return isinstance(value[0], (str, int)) and str(value[0]) in self._graph

    def live_inputs(self, name: str) -> dict[str, Any]:
        """The inputs of a node, without the side of a switch that is off."""
        node = self._graph[name]
        if node["class_type"] == "ComfySwitchNode":
            state = self.of(node["inputs"].get("switch"))
            if isinstance(state, bool):
                side = "on_true" if state else "on_false"
                return {side: node["inputs"].get(side)}
        return node["inputs"]

    def text(self, value: Any) -> str | None:
        value = self.of(value)
        if not isinstance(value, str):
            return None
        self._read += len(value)
        return value if self._read <= _MOST_READ else None

    def integer(self, value: Any) -> int | None:
        value = self.of(value)
        return value if type(value) is int else None

    def of(self, value: Any) -> Any:
        if not self.is_link(value):
            return value
        name = str(value[0])
        if name not in self._known and self._depth < _DEEPEST:
            self._known[name] = None  # ends a circle
            self._depth += 1
            self._known[name] = self._output(name)
            self._depth -= 1
        return self._known.get(name) if value[1] == 0 else None

    def _output(self, name: str) -> Any:
        kind, inputs = self._graph[name]["class_type"], self.live_inputs(name)
        if kind == "PreviewAny":
            return self.text(inputs.get("source"))
        if kind == "StringConcatenate":
            parts = self._parts(inputs, "string_a", "delimiter", "string_b")
            return "".join(parts) if parts and sum(map(len, parts)) <= MAX_CHARACTERS else None
        if kind == "StringReplace" and (parts := self._parts(inputs, "string", "find", "replace")):
            text, old, new = parts
            # Before building it: one step can square a text's length.
            length = len(text) + text.count(old) * (len(new) - len(old))
            return text.replace(old, new) if length <= MAX_CHARACTERS else None
        if len(inputs) == 1:
            (value,) = inputs.values()
            if kind == "ComfySwitchNode" or _CONSTANT.fullmatch(kind):
                return self.of(value)
        return None

    def _parts(self, inputs: dict[str, Any], *keys: str) -> list[str]:
        """The texts at these inputs, or none of them if any is unknown or too long."""
        parts = [text for key in keys if (text := self.text(inputs.get(key))) is not None]
        return parts if len(parts) == len(keys) and max(map(len, parts)) <= MAX_CHARACTERS else []
