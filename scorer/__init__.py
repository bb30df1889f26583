"""Picks the best of a batch of generated images."""

from .clips import rank_clips
from .errors import AestheticError, FailedImageWarning, ImageError, InputError, ModelError, StorageError
from .images import EncodedImage, ImageArray
from .integrations.diffusers import best_of_n, rerank
from .ranking import Ranking
from .scorer import Scorer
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
