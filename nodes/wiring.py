"""Where a node stands in the graph that is being run."""

from dataclasses import dataclass
from typing import Any

from ..scorer.metadata.graph import batch_seed, used_outputs
from .base import Node

HIDDEN = {"hidden": {"graph": "PROMPT", "node_id": "UNIQUE_ID", "png_info": "EXTRA_PNGINFO"}}


@dataclass(frozen=True)
class Wiring:
    """A node's place in the running graph.

    The host doesn't run a node again when only its outputs are rewired, so `used` may be stale.
    """

    name: str  # as the user can find it
    used: frozenset[str]  # the outputs that lead somewhere
    node: str  # its id, after those of any subgraphs around it
    workflow: str | None  # the id of its workflow; None if no front end queued it
    seed: int | None  # that began its images, if it and their places in its batch are certain

    @classmethod
    def of(cls, node: Node, inputs: dict[str, Any]) -> "Wiring":
        """Takes the hidden inputs out of a node's inputs, and reads them."""
        number, nodes = inputs.pop("node_id", None), inputs.pop("graph", None) or {}
        used = frozenset(node.RETURN_NAMES[slot] for slot in used_outputs(nodes, number))
        own = nodes.get(number, {})
        title = str(own.get("_meta", {}).get("title") or node.TITLE)[:80]
        workflow = (inputs.pop("png_info", None) or {}).get("workflow")
        return cls(
            title if number is None else f"{title} (#{number})",
            used,
            str(number),
            str(workflow.get("id", "")) if isinstance(workflow, dict) else None,
            batch_seed(nodes, own.get("inputs", {}).get("images")),
        )
