"""Picks the best of a batch of generated images."""

from importlib import import_module
from typing import TYPE_CHECKING

from .errors import (
    AestheticError,
    FailedImageWarning,
    ImageError,
    InputError,
    ModelError,
    StorageError,
    UnreadImageWarning,
)

__all__ = [
    "AestheticError",
    "EncodedImage",
    "Entry",
    "FailedImageWarning",
    "ImageArray",
    "ImageError",
    "InputError",
    "ModelError",
    "Ranking",
    "Scorer",
    "Selection",
    "StorageError",
    "Taste",
    "Term",
    "UnreadImageWarning",
    "best_of_n",
    "compare",
    "rank_clips",
    "rerank",
]

if TYPE_CHECKING:
    from .comparison.comparison import compare
    from .images.inputs import EncodedImage, ImageArray
    from .integrations.clips import rank_clips
    from .integrations.diffusers.helpers import best_of_n, rerank
    from .scorer import Scorer
    from .scoring.term import Term
    from .selection.policy import Selection
    from .selection.ranking import Entry, Ranking
    from .taste.taste import Taste
else:
    # torch takes seconds to import, and the command must be able to catch Ctrl-C meanwhile.
    _HOMES = {
        "EncodedImage": ".images.inputs",
        "ImageArray": ".images.inputs",
        "Entry": ".selection.ranking",
        "Selection": ".selection.policy",
        "Term": ".scoring.term",
        "Ranking": ".selection.ranking",
        "Scorer": ".scorer",
        "Taste": ".taste.taste",
        "best_of_n": ".integrations.diffusers.helpers",
        "compare": ".comparison.comparison",
        "rank_clips": ".integrations.clips",
        "rerank": ".integrations.diffusers.helpers",
    }

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)

    def __dir__() -> list[str]:
        return __all__
