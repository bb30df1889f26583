"""One way of seeing images, and where what it has seen is remembered."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..backbones.backbone import Backbone
from .cache import Embedding, cache_of
from .store import Store


@dataclass(frozen=True)
class Reader:
    backbone: Backbone
    framing: str = "center"
    store: Store | None = None

    def recall(self, key: bytes) -> Embedding | None:
        cached = cache_of(self.backbone).get(key)
        if self.store is None:
            return cached
        stored = self.store.get(self.backbone.identity, key)
        if cached is not None and stored is None:
            self.remember([cached])
        return cached or stored

    def released_views(self, key: bytes, trust_0_1: bool) -> NDArray[np.float32] | None:
        """The features in an earlier release's row. It knew fewer failures, so its state is of no use."""
        backbone = self.backbone
        if self.store is None:
            return None
        if backbone.identity_0_2 and (row := self.store.get(backbone.identity_0_2, key)):
            return row.views
        if backbone.identity_0_1 and trust_0_1:
            return self.store.released_views(backbone.identity_0_1, key, backbone.spec.layout.size)
        return None

    def remember(self, embeddings: Sequence[Embedding]) -> None:
        backbone = self.backbone
        for embedding in embeddings:
            cache_of(backbone).put(embedding)
        if self.store is not None:
            released = [each for each in (backbone.identity_0_1, backbone.identity_0_2) if each]
            self.store.put(backbone.identity, embeddings, released)
