"""Gives each reader what it needs of an image: features that are known already, or views to encode.

An image is decoded once for all readers, and cropped where its pixels lie.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from ..backbones.backbone import halving
from ..backbones.settings import plain_torch
from ..errors import ImageError
from ..images.decoder import opened
from ..images.failures import State, inspected, state_of
from ..images.inputs import Item, content_key, pixels_of
from ..storage.files import version_stamp
from .cache import Embedding
from .reader import Reader

# In all threads together, at about 10 bytes each. It lets two 24-megapixel photographs through at once.
_DECODING_PIXELS = 50_000_000
# With `fast`, a JPEG is decoded at no less than this many times the backbone's size. At 3 the
# ranking keeps a correlation of 0.995 with `exact`.
_DRAFT = 3


@dataclass(frozen=True)
class Unseen:
    """An embedding that still needs the backbone."""

    key: bytes
    views: Tensor
    state: State


@dataclass(frozen=True)
class Prepared:
    item: Item
    by_reader: Sequence[Embedding | Unseen] = ()
    error: str = ""


def prepare_on_host(item: Item, readers: Sequence[Reader]) -> Prepared:
    """Prepares a file, or pixels on the CPU. Any thread may call it."""
    try:
        with plain_torch():
            if item.file is not None:
                return Prepared(item, _from_file(item, readers))
            pixels = item.pixels()
            square = pixels.shape[1] == pixels.shape[2]  # then every framing sees the same
            salts = [f"{'center' if square else reader.framing} {item.value_range}" for reader in readers]
            keys, known = _look_up(pixels, salts, readers)
            return Prepared(item, _completed(known, keys, pixels, item, readers))
    except ImageError as error:
        return Prepared(item, error=str(error))


def prepare_on_device(items: list[Item], readers: Sequence[Reader]) -> list[Prepared]:
    """Prepares tensors of one shape and kind on an accelerator, a few at a time if memory is short."""

    def together(some: list[Item]) -> list[Prepared]:
        value_range = some[0].value_range
        levels, signs = inspected(torch.stack([item.pixels() for item in some]), value_range)
        stacks = [reader.backbone.spec.views(levels, reader.framing).to(levels.device) for reader in readers]
        # Hashing a whole image would bring it back; its views are small. All come in one wait.
        packed = torch.cat([signs.view(torch.uint8), *(stack.flatten(1) for stack in stacks)], dim=1).cpu()
        marks, *on_host = packed.split([4 * signs.shape[1], *(stack[0].numel() for stack in stacks)], dim=1)
        prepared = []
        for row, (item, mark) in enumerate(
            zip(some, marks.contiguous().view(torch.float32).tolist(), strict=True)
        ):
            try:
                state = state_of(mark, value_range)
            except ImageError as error:
                prepared.append(Prepared(item, error=str(error)))
                continue
            found = [
                _from_views(reader, views[row], stack[row], state)
                for reader, views, stack in zip(readers, on_host, stacks, strict=True)
            ]
            prepared.append(Prepared(item, found))
        return prepared

    with plain_torch():
        return [each for part in halving(together, items, len(items)) for each in part]


def _from_views(reader: Reader, on_host: Tensor, views: Tensor, state: State) -> Embedding | Unseen:
    key = content_key(on_host, f"views {state.name}")
    return reader.recall(key) or reader.upgrade(key, state) or Unseen(key, views, state)


def _from_file(item: Item, readers: Sequence[Reader]) -> Sequence[Embedding | Unseen]:
    file = item.file
    assert file is not None
    before = version_stamp(file) if isinstance(file, Path) else None
    keys, known = _look_up(file, [reader.framing for reader in readers], readers)
    if all(known):
        return [each for each in known if each]
    fast = all(reader.backbone.precision == "fast" for reader in readers)
    at_least = _DRAFT * max(reader.backbone.spec.size for reader in readers) if fast else None
    with ExitStack() as stack:
        with opened(file, at_least) as image:
            stack.enter_context(_gate.admit(image.width * image.height))
            pixels = pixels_of(image)
            image.close()  # frees its own copy of the pixels
        # Or features would be stored under the key of what it held before.
        if isinstance(file, Path) and version_stamp(file) != before:
            raise ImageError("It changed while it was being read. Run this again.")
        return _completed(known, keys, pixels, item, readers)


def _look_up(
    content: Path | bytes | Tensor, salts: list[str], readers: Sequence[Reader]
) -> tuple[list[bytes], list[Embedding | None]]:
    by_salt = {salt: content_key(content, salt) for salt in set(salts)}
    keys = [by_salt[salt] for salt in salts]
    return keys, [reader.recall(key) for reader, key in zip(readers, keys, strict=True)]


def _completed(
    known: list[Embedding | None], keys: list[bytes], pixels: Tensor, item: Item, readers: Sequence[Reader]
) -> list[Embedding | Unseen]:
    if all(known):
        return [each for each in known if each]
    levels, signs = inspected(pixels[None], item.value_range)
    state = state_of(signs[0].tolist(), item.value_range)
    if item.on_decoded:
        item.on_decoded(levels)
    found: list[Embedding | Unseen] = []
    for reader, key, embedding in zip(readers, keys, known, strict=True):
        embedding = embedding or reader.upgrade(key, state)
        found.append(embedding or Unseen(key, reader.backbone.spec.views(levels, reader.framing)[0], state))
    return found


class _Gate:
    """Lets threads through while their sizes fit a limit together. One may always pass."""

    def __init__(self, limit: int) -> None:
        self._limit, self._inside, self._changed = limit, 0, threading.Condition()

    @contextmanager
    def admit(self, size: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._inside or self._inside + size <= self._limit)
            self._inside += size
        try:
            yield
        finally:
            with self._changed:
                self._inside -= size
                self._changed.notify_all()


_gate = _Gate(_DECODING_PIXELS)
