"""One way of seeing images, and where what it has seen is remembered."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..backbones.backbone import Backbone
from ..images.failures import State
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
            self.store.put(self.backbone.identity, [cached])
        return cached or stored

    def recall_released(self, key: bytes, state: State) -> Embedding | None:
        """From a row of release 0.1, which knew fewer failures; so the state comes from the pixels."""
        identity = self.backbone.released_identity
        if self.store is None or identity is None:
            return None
        views = self.store.released_views(identity, key, self.backbone.spec.layout.size)
        return None if views is None else Embedding(key, views, state)

    def remember(self, embeddings: Sequence[Embedding]) -> None:
        for embedding in embeddings:
            cache_of(self.backbone).put(embedding)
        if self.store is not None:
            self.store.put(self.backbone.identity, embeddings, self.backbone.released_identity)
