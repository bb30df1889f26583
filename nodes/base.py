"""What every node has: its outputs, its default scorer, and a report of unread files."""

import logging
from pathlib import Path
from typing import Any, ClassVar

from ..scorer import Scorer, Taste
from ..scorer.scoring.loader import model_on
from . import host
from .privacy import without_paths


class Node:
    TITLE: ClassVar[str]
    OUTPUTS: ClassVar[dict[str, tuple[str, str]]] = {}  # by name: the type and the tooltip
    RETURN_NAMES: ClassVar[tuple[str, ...]]
    RETURN_TYPES: ClassVar[tuple[str, ...]]
    OUTPUT_TOOLTIPS: ClassVar[tuple[str, ...]]
    CATEGORY = "aesthetic"
    FUNCTION = "run"
    # The host keeps a node between runs and drops it on "free memory", so this is the right cache.
    _default: tuple[str, Scorer] | None = None

    def __init_subclass__(cls) -> None:
        cls.RETURN_NAMES = tuple(cls.OUTPUTS)
        cls.RETURN_TYPES = tuple(kind for kind, _ in cls.OUTPUTS.values())
        cls.OUTPUT_TOOLTIPS = tuple(tooltip for _, tooltip in cls.OUTPUTS.values())

    def scorer(self, connected: Scorer | None, taste: Taste | None = None) -> Scorer:
        """The connected scorer, or else the default model or the one that a `taste` was learned on."""
        if connected is not None:
            self._default = None
            return connected
        model = model_on(None if taste is None else taste.backbone)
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
