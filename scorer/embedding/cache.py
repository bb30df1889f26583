"""What the backbone makes of an image, and a bounded cache of it."""

import threading
import weakref
from collections import OrderedDict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..backbones.backbone import Backbone
from ..images.failures import State

CACHE_BYTES = 128 << 20  # a few thousand images: many batches, and a small part of a host's memory


@dataclass(frozen=True)
class Embedding:
    key: bytes  # of the image's content
    views: NDArray[np.float32]  # (crops or frames, features)
    state: State
    patches: NDArray[np.float32] | None = None  # (crops, rows, columns, width), for a reader that asks

    @property
    def size(self) -> int:
        return self.views.nbytes + (0 if self.patches is None else self.patches.nbytes)


class FeatureCache:
    """Keeps the most recently used embeddings. A `limit` of 0 bytes turns it off."""

    def __init__(self, limit: int = CACHE_BYTES) -> None:
        self.limit = limit
        self.size = 0
        self._entries: OrderedDict[bytes, Embedding] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: bytes) -> Embedding | None:
        with self._lock:
            if key not in self._entries or not self.limit:
                return None
            self._entries.move_to_end(key)
            return self._entries[key]

    def put(self, embedding: Embedding) -> None:
        with self._lock:
            if earlier := self._entries.pop(embedding.key, None):
                self.size -= earlier.size
            self._entries[embedding.key] = embedding
            self.size += embedding.size
            while self.size > self.limit:
                self.size -= self._entries.popitem(last=False)[1].size

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self.size = 0


# Weak, so that a cache is freed with its backbone.
_caches: "weakref.WeakKeyDictionary[Backbone, FeatureCache]" = weakref.WeakKeyDictionary()


def cache_of(backbone: Backbone) -> FeatureCache:
    return _caches.get(backbone) or _caches.setdefault(backbone, FeatureCache())
