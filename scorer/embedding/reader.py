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
    patches: bool = False  # they are fifteen times the features, so only the cache keeps them

    @property
    def sight(self) -> tuple[Backbone, str]:
        """What two readers have in common if one pass serves both."""
        return self.backbone, self.framing

    def recall(self, key: bytes) -> Embedding | None:
        cached = cache_of(self.backbone).get(key)
        if self.patches:
            return cached if cached and cached.patches is not None else None
        if self.store is None:
            return cached
        stored = self.store.get(self.backbone.identity, key)
        if cached is not None and stored is None:
            self.remember([cached])
        return cached or stored

    def upgrade(self, key: bytes, state: State) -> Embedding | None:
        """Stores release 0.2's features again, with today's `state`, since it knew fewer failures."""
        earlier = self.backbone.identity_0_2
        if self.patches or not (self.store and earlier and (row := self.store.get(earlier, key))):
            return None
        embedding = Embedding(key, row.views, state)
        self.remember([embedding])
        return embedding

    def remember(self, embeddings: Sequence[Embedding]) -> None:
        for embedding in embeddings:
            cache_of(self.backbone).put(embedding)
        if self.store is not None:
            self.store.put(self.backbone.identity, embeddings, self.backbone.identity_0_2)
