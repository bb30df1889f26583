"""A picture in 24 x 24 pixels: what stays the same when it is saved again, or at another size."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from torch import Tensor

from ..backbones.settings import plain_torch
from ..embedding.cache import Embedding
from ..embedding.store import Store
from ..images.failures import State
from ..images.inputs import Item
from ..images.pixels import resize, to_bytes

# A larger one would see smaller retouches, but also the damage in a thumbnail, and costs memory
# for every file: this is 170 MB for 100,000.
SIDE = 24
_STORED_AS = f"miniature {SIDE}"


def miniature_of(levels: Tensor) -> bytes:
    """The miniature of a uint8 frame (1, 3, H, W), as bytes with the channels first."""
    return resize(levels, SIDE, SIDE, "bilinear").contiguous().numpy().tobytes()


def read_miniature(path: Path) -> bytes:
    with plain_torch():
        return miniature_of(to_bytes(Item(path, path).pixels()[None], None)[0])


def save_miniatures(store: Store | None, by_key: Mapping[bytes, bytes]) -> None:
    """Stores miniatures, so that no later run decodes the files. Four bytes pass for a float."""
    if store is not None:
        rows = [Embedding(key, np.frombuffer(data, "<f4")[None], State.OK) for key, data in by_key.items()]
        store.put(_STORED_AS, rows)


def stored_miniature(store: Store | None, key: bytes) -> bytes | None:
    row = store.get(_STORED_AS, key) if store is not None else None
    return None if row is None else row.views.astype("<f4").tobytes()
