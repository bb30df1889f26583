"""Where a node stands in the graph that is being run."""

from dataclasses import dataclass
from typing import Any

from .base import Node, one

HIDDEN = {"hidden": {"graph": "PROMPT", "node_id": "UNIQUE_ID"}}


@dataclass(frozen=True)
class Wiring:
    """The host doesn't run a node again when only its outputs are rewired, so this may be stale."""

    name: str  # as the user can find it
    used: frozenset[str]  # the outputs that lead somewhere

    @classmethod
    def of(cls, node: Node, graph: list[dict[str, Any]] | None, node_id: list[str] | None) -> "Wiring":
        number = one(node_id, "node_id")
        inputs = (value for other in one(graph, "graph", {}).values() for value in other["inputs"].values())
        links = (value for value in inputs if isinstance(value, list) and len(value) == 2)
        used = frozenset(node.RETURN_NAMES[slot] for source, slot in links if source == number)
        return cls(node.TITLE if number is None else f"{node.TITLE} (#{number})", used)
