"""Where a node stands in the graph that is being run."""

from dataclasses import dataclass
from typing import Any

from .base import Node, one

Graph = dict[str, dict[str, Any]]
HIDDEN = {"hidden": {"graph": "PROMPT", "node_id": "UNIQUE_ID", "png_info": "EXTRA_PNGINFO"}}
# For the nodes whose first output has a sampler's images or noise: the input that leads on to its seed.
_TOWARDS_SEED = {
    "DinoAestheticScore": "images",
    "DinoAestheticRank": "images",
    "DinoAestheticBestOfN": "images",
    "VAEDecode": "samples",
    "VAEDecodeTiled": "samples",
    "KSampler": "seed",
    "KSamplerAdvanced": "noise_seed",
    "SamplerCustom": "noise_seed",
    "SamplerCustomAdvanced": "noise",
    "RandomNoise": "noise_seed",
    "PrimitiveInt": "value",
}


@dataclass(frozen=True)
class Wiring:
    """The host doesn't run a node again when only its outputs are rewired, so `used` may be stale."""

    name: str  # as the user can find it
    used: frozenset[str]  # the outputs that lead somewhere
    node: str  # its id, after those of any subgraphs around it
    workflow: str | None  # the id of its workflow; None if no front end queued it
    seed: int | None  # of the sampler that made its images, where that is certain

    @classmethod
    def of(
        cls,
        node: Node,
        graph: list[Graph] | None = None,
        node_id: list[str | None] | None = None,
        png_info: list[Any] | None = None,
    ) -> "Wiring":
        number, nodes = one(node_id, "node_id"), one(graph, "graph") or {}
        links = (value for other in nodes.values() for value in other["inputs"].values() if _is_link(value))
        used = frozenset(node.RETURN_NAMES[slot] for source, slot in links if source == number)
        own = nodes.get(number, {})
        title = str(own.get("_meta", {}).get("title") or node.TITLE)[:80]
        workflow = (one(png_info, "png_info") or {}).get("workflow")
        return cls(
            title if number is None else f"{title} (#{number})",
            used,
            str(number),
            str(workflow.get("id", "")) if isinstance(workflow, dict) else None,
            _seed_behind(own.get("inputs", {}).get("images"), nodes),
        )


def _is_link(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2


def _seed_behind(value: Any, nodes: Graph) -> int | None:
    while _is_link(value):
        source = nodes.get(value[0], {})
        inputs = source.get("inputs", {})
        if inputs.get("add_noise") in ("disable", False):  # it only finishes what another sampler began
            value = inputs.get("latent_image")
        else:
            value = inputs.get(_TOWARDS_SEED.get(source.get("class_type", "")))
    return value if isinstance(value, int) else None
