"""Picks the best of a batch of generated images."""

from .errors import AestheticError, FailedImageWarning, ImageError, InputError, ModelError, StorageError
from .images.inputs import EncodedImage, ImageArray
from .integrations.clips import rank_clips
from .integrations.diffusers import best_of_n, rerank
from .scorer import Scorer
from .selection.ranking import Ranking
from .taste import Taste

__all__ = [
    "AestheticError",
    "EncodedImage",
    "FailedImageWarning",
    "ImageArray",
    "ImageError",
    "InputError",
    "ModelError",
    "Ranking",
    "Scorer",
    "StorageError",
    "Taste",
    "best_of_n",
    "rank_clips",
    "rerank",
]
