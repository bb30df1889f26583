"""What the nodes share: their scorer, and their common inputs."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from torch import Tensor

from ..scorer import ImageArray, InputError, Scorer, Selection, Taste
from ..scorer.heads.models import default_model
from ..scorer.scoring.loader import model_on
from . import host
from .privacy import without_paths

Inputs = dict[str, dict[str, Any]]
SCORER = "DINO_AESTHETIC_SCORER"
NO_MINIMUM = -1000.0
# The widget's choices, which saved workflows hold, and the library's names for them.
IF_NONE_PASS = {"skip what follows": "skip", "keep the best": "best", "fill up to keep": "fill"}

IMAGES = {"images": ("IMAGE", {"tooltip": "A batch, or a list of batches of any sizes."})}
OPTIONAL_SCORER = {
    "scorer": (SCORER, {"tooltip": "From a loader, taste or audience node. Without one: dinov3-base."})
}
KEEP = {"keep": ("INT", {"default": 1, "min": 1, "max": 4096, "tooltip": "How many of the best to keep."})}
MINIMUMS = {
    "min_score": (
        "FLOAT",
        {
            "default": NO_MINIMUM,
            "min": NO_MINIMUM,
            "max": 1000.0,
            "step": 0.01,
            "tooltip": "Only images that score this or more pass. -1000 is no minimum.",
        },
    ),
    "min_percentile": (
        "FLOAT",
        {
            "default": 0.0,
            "min": 0.0,
            "max": 100.0,
            "step": 1.0,
            "tooltip": "Only images at this percentile or above pass; needs a calibrated scorer. 0 "
            "is no minimum.",
        },
    ),
}
DIVERSITY = {
    "diversity": (
        "FLOAT",
        {
            "default": 0.0,
            "min": 0.0,
            "max": 1.0,
            "step": 0.05,
            "tooltip": "0 goes by score alone. Higher passes over near-copies. The best image stays first.",
        },
    )
}


def if_none_pass(default: str) -> dict[str, Any]:
    tooltip = (
        "When too few images pass, you get those that do. If none does: nothing, or the best one. "
        "'fill up to keep' always gives keep images."
    )
    return {"if_none_pass": (list(IF_NONE_PASS), {"default": default, "tooltip": tooltip})}


class Node:
    TITLE: ClassVar[str]
    OUTPUTS: ClassVar[dict[str, tuple[str, str]]]  # by name: the type and the tooltip
    RETURN_NAMES: ClassVar[tuple[str, ...]]
    RETURN_TYPES: ClassVar[tuple[str, ...]]
    OUTPUT_TOOLTIPS: ClassVar[tuple[str, ...]]
    CATEGORY = "aesthetic"
    FUNCTION = "run"
    # The host keeps a node between runs and drops it on "free memory", so this is the right cache.
    _default: tuple[str, Scorer] | None = None

    def __init_subclass__(cls) -> None:
        cls.RETURN_NAMES = tuple(cls.OUTPUTS)
        cls.RETURN_TYPES, cls.OUTPUT_TOOLTIPS = zip(*cls.OUTPUTS.values(), strict=True)

    def scorer(self, connected: Scorer | None, taste: Taste | None = None) -> Scorer:
        """The connected scorer, or else the default model or the one that a `taste` was learned on."""
        if connected is not None:
            self._default = None
            return connected
        model = default_model() if taste is None else model_on(taste.backbone)
        if self._default is None or self._default[0] != model:
            self._default = (model, load(model))
        return self._default[1]


def load(model: Any, device: str = "auto", precision: str = "exact") -> Scorer:
    chosen = host.default_device() if device == "auto" else device
    return Scorer.load(model, chosen, precision, weights=host.model_folders(), placement=host.managed)


class Unread:
    """Collects the files that a node passes over, for its report and the host's log."""

    def __init__(self) -> None:
        self._lines: list[str] = []

    def __call__(self, path: Path, reason: str) -> None:
        self._lines.append(f"Passed over {path.name}. {without_paths(reason)}")
        logging.warning("Passed over %s. %s", path, reason)

    def after(self, report: str) -> str:
        return "\n".join([report, *self._lines])


def one(values: Sequence[Any] | None, name: str, default: Any = None) -> Any:
    """The single value in a list, since a node that takes lists gets even its widgets as lists."""
    if not values:
        return default
    if any(value is not values[0] and value != values[0] for value in values):
        raise InputError(f"{name} got a list of {len(values)} different values. Connect a single one.")
    return values[0]


def frames(batches: Sequence[Tensor] | None) -> list[ImageArray]:
    """Each image, with the layout and range that ComfyUI promises, so that none is refused."""
    return [
        ImageArray(image, "HWC", (0, 1) if batch.is_floating_point() else None)
        for batch in batches or []
        for image in batch
    ]


def selection_of(
    scorer: Scorer, keep: int, diversity: float, min_score: float, min_percentile: float, if_none_pass: str
) -> Selection:
    least = None if min_score <= NO_MINIMUM else min_score
    return scorer.check(Selection(keep, diversity, least, min_percentile or None, IF_NONE_PASS[if_none_pass]))
