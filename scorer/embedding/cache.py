"""What the backbone makes of an image, and a bounded cache of it."""

import threading
from collections import OrderedDict
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

CACHE_BYTES = 128 << 20


class State(IntEnum):
    """Whether an image is a real picture. The numbers are stored."""

    OK = 0
    BLACK = 1
    NOT_FINITE = 2

    @property
    def problem(self) -> str:
        return ("", "all black", "non-finite pixels")[self]


@dataclass(frozen=True)
class Embedding:
    key: bytes  # of the image's content
    views: NDArray[np.float32]  # (crops or frames, features)
    state: State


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
            if embedding.key not in self._entries:
                self._entries[embedding.key] = embedding
                self.size += embedding.views.nbytes
            while self.size > self.limit:
                self.size -= self._entries.popitem(last=False)[1].views.nbytes

    def clear(self) -> None:
        with self._lock:
            self._entries.clear()
            self.size = 0
