"""Splits whatever a caller passes as `images` into single images."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash
from PIL import Image
from torch import Tensor

from ..errors import ImageError
from .decoder import check_size, opened, read_pil
from .folders import find_images

Images = Any  # one image, or any iterable of them
LAYOUTS = ("HW", "HWC", "CHW", "BHW", "BHWC", "BCHW")
_CHANNELS = (1, 3, 4)


@dataclass(frozen=True)
class ImageArray:
    """An array or tensor with its layout or range stated, for when they can't be told.

    `layout` is one of HW, HWC, CHW, BHW, BHWC and BCHW. `value_range` is (black, white).
    """

    data: Any
    layout: str | None = None
    value_range: tuple[float, float] | None = None


@dataclass(frozen=True)
class EncodedImage:
    """The bytes of an image file."""

    data: bytes = field(repr=False)
    name: str = "An image"


@dataclass(frozen=True)
class Item:
    """One image: `original` goes back to the caller, and `source` is what gets read."""

    original: Any
    source: Path | EncodedImage | Image.Image | Tensor  # a tensor is (C, H, W)
    value_range: tuple[float, float] | None = None
    layout: str | None = None  # of `original`, if that is an array
    # It came from an iterator, whose next step may overwrite, close or drop it.
    borrowed: bool = False
    # Gets the whole frame as uint8 (1, 3, H, W), in any thread, if embedding has to decode it.
    on_decoded: Callable[[Tensor], object] | None = None

    def name(self, position: int) -> str:
        if isinstance(self.original, EncodedImage):
            return self.original.name
        if isinstance(self.original, (str, os.PathLike)):
            return str(self.original)
        return f"The image at position {position}"

    @property
    def file(self) -> Path | bytes | None:
        """What there is to decode, unless it is pixels already."""
        if isinstance(self.source, EncodedImage):
            return self.source.data
        return self.source if isinstance(self.source, Path) else None

    def pixels(self, at_least: int | None = None) -> Tensor:
        """The image as (C, H, W), in the source's own number format."""
        if isinstance(self.source, Tensor):
            return self.source
        if isinstance(self.source, Image.Image):
            return pixels_of(self.source)
        with opened(self.source if isinstance(self.source, Path) else self.source.data, at_least) as image:
            return pixels_of(image)


def decoded(item: Item) -> Item:
    """The item with pixels that can wait: a lender may overwrite its own; a PIL image is one thread's."""
    try:
        pixels = item.pixels()
    except ImageError:
        return item  # it fails again, as its own error
    if pixels is not item.source:
        return replace(item, source=pixels, borrowed=True)
    return replace(item, source=pixels.clone()) if item.borrowed else item


def pixels_of(image: Image.Image) -> Tensor:
    return torch.from_numpy(read_pil(image)).permute(2, 0, 1)


def content_key(content: Path | bytes | Tensor, salt: str = "") -> bytes:
    """A hash of a file's bytes, or of every value of a CPU tensor."""
    digest = xxhash.xxh3_128(salt.encode())
    if isinstance(content, Tensor):
        # In memory order, so that channels-first and channels-last both need no copy.
        order = sorted(range(content.ndim), key=content.stride, reverse=True)
        digest.update(f"{content.dtype} {tuple(content.shape)} {order}".encode())
        digest.update(content.permute(order).contiguous().view(-1).view(torch.uint8).numpy().data)
    elif isinstance(content, bytes):
        digest.update(content)
    else:
        try:
            with content.open("rb") as file:
                while block := file.read(1 << 20):
                    digest.update(block)
        except OSError as error:
            raise ImageError(f"It can't be opened ({error.strerror}). Check the path.") from error
    return digest.digest()


def items_of(images: Images) -> Iterator[Item]:
    """Yields each single image, lazily, so that memory doesn't follow the length of a generator."""
    if isinstance(images, Item):
        yield images
    elif isinstance(images, (str, os.PathLike)):
        path = Path(images)
        if path.is_dir():
            yield from (Item(found, found) for found in find_images([path]))
        else:
            yield Item(images, path)
    elif isinstance(images, (Image.Image, EncodedImage)):
        yield Item(images, images)
    elif isinstance(images, (Tensor, np.ndarray)):
        yield from _array_items(ImageArray(images))
    elif isinstance(images, ImageArray):
        yield from _array_items(images)
    elif isinstance(images, Iterable) and not isinstance(images, (bytes, bytearray, Mapping)):
        lent = not isinstance(images, (list, tuple))
        for image in images:
            if isinstance(image, Item):  # it has been through here
                yield image
                continue
            for item in items_of(image):
                yield replace(item, borrowed=True) if lent and item.file is None else item
    else:
        raise ImageError(
            f"Got a {type(images).__name__} where an image belongs. Pass paths, PIL images, "
            "arrays or tensors; for a pipeline's output, use rerank."
        )


def known_count(images: Images) -> int:
    """How many images there are at least, counted without using up any iterator."""
    if isinstance(images, (list, tuple)):
        return sum(map(known_count, images))
    if isinstance(images, (str, os.PathLike)):
        return sum(1 for _ in find_images([images], unreadable=lambda *_: None))
    if isinstance(images, ImageArray):
        return known_count(images.data)
    if is_batch(images):
        return len(images)
    return isinstance(images, (Image.Image, EncodedImage, Tensor, np.ndarray))


def is_batch(images: Images) -> bool:
    return isinstance(images, (Tensor, np.ndarray)) and images.ndim == 4


def _array_items(array: ImageArray) -> Iterator[Item]:
    data = array.data
    if isinstance(data, np.ndarray) and data.dtype.kind in "OUS":
        yield from items_of(data.tolist())
        return
    if array.value_range is not None and not array.value_range[0] < array.value_range[1]:
        raise ImageError(f"value_range is (black, white), such as (-1, 1), not {array.value_range}.")
    layout = _layout(tuple(data.shape), array.layout)
    if isinstance(data, Tensor) and data.requires_grad and torch.is_grad_enabled():
        warnings.warn(
            "These images require a gradient, but scores carry none, so they would add nothing to a "
            "loss. Pass images.detach().",
            stacklevel=2,
        )
    for original in data if layout[0] == "B" else [data]:
        pixels = _as_tensor(original)
        if "C" not in layout:
            pixels = pixels[None]
        elif layout.endswith("C"):
            pixels = pixels.permute(2, 0, 1)
        try:
            check_size(pixels.shape[2], pixels.shape[1])
        except ImageError as error:
            raise ImageError(f"An array of shape {tuple(data.shape)}: {error}") from None
        yield Item(original, pixels, array.value_range, layout.removeprefix("B"))


def _as_tensor(array: Any) -> Tensor:
    if isinstance(array, Tensor):
        return array.detach()
    # torch can't share memory that is read-only, reversed or in another byte order.
    if not array.flags.writeable or min(array.strides) < 0 or not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    return torch.from_numpy(array)


def _layout(shape: Sequence[int], stated: str | None) -> str:
    fitting = [
        layout
        for layout in LAYOUTS
        if len(layout) == len(shape) and ("C" not in layout or shape[layout.index("C")] in _CHANNELS)
    ]
    if stated is not None:
        if stated.upper() not in fitting:
            raise ImageError(
                f"The layout {stated!r} doesn't fit an array of shape {shape}. "
                f"Use one of {', '.join(LAYOUTS)}, with 1, 3 or 4 channels."
            )
        return stated.upper()
    # A stack of grey images is too like an array with the wrong number of channels to assume.
    likely = [layout for layout in fitting if layout != "BHW"]
    if len(likely) == 1:
        return likely[0]
    if fitting:
        raise ImageError(
            f"Can't tell the layout of an array of shape {shape}. "
            f"State it: ImageArray(array, layout={' or '.join(map(repr, fitting))})."
        )
    raise ImageError(
        f"An array of shape {shape} is no image or batch with 1, 3 or 4 channels. "
        "Decode latents first, and give video to rank_clips."
    )
