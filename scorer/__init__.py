"""Picks the best of a batch of generated images."""

from importlib import import_module
from typing import TYPE_CHECKING

from .errors import AestheticError as AestheticError
from .errors import FailedImageWarning as FailedImageWarning
from .errors import ImageError as ImageError
from .errors import InputError as InputError
from .errors import ModelError as ModelError
from .errors import StorageError as StorageError
from .errors import UnreadImageWarning as UnreadImageWarning

if TYPE_CHECKING:
    from .backbones.devices import PRECISIONS as PRECISIONS
    from .comparison.comparison import compare as compare
    from .heads.head import Head as Head
    from .heads.models import MODELS as MODELS
    from .images.inputs import EncodedImage as EncodedImage
    from .images.inputs import ImageArray as ImageArray
    from .images.pixels import FRAMINGS as FRAMINGS
    from .integrations.clips import rank_clips as rank_clips
    from .integrations.diffusers.helpers import best_of_n as best_of_n
    from .integrations.diffusers.helpers import rerank as rerank
    from .scorer import Scorer as Scorer
    from .scoring.term import Term as Term
    from .selection.policy import Selection as Selection
    from .selection.ranking import Entry as Entry
    from .selection.ranking import Ranking as Ranking
    from .taste.taste import Taste as Taste
else:
    # torch takes seconds to import, and the command must be able to catch Ctrl-C meanwhile.
    _HOMES = {
        "EncodedImage": ".images.inputs",
        "Entry": ".selection.ranking",
        "FRAMINGS": ".images.pixels",
        "Head": ".heads.head",
        "ImageArray": ".images.inputs",
        "MODELS": ".heads.models",
        "PRECISIONS": ".backbones.devices",
        "Ranking": ".selection.ranking",
        "Scorer": ".scorer",
        "Selection": ".selection.policy",
        "Taste": ".taste.taste",
        "Term": ".scoring.term",
        "best_of_n": ".integrations.diffusers.helpers",
        "compare": ".comparison.comparison",
        "rank_clips": ".integrations.clips",
        "rerank": ".integrations.diffusers.helpers",
    }
    __all__ = [*(name for name in dir() if name.endswith(("Error", "Warning"))), *_HOMES]

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)

    def __dir__() -> list[str]:
        return __all__
