"""Resizes and crops tensors where they lie, to the pixels that Pillow would give."""

import math
from functools import lru_cache

import PIL
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from ..errors import ImageError, InputError

FRAMINGS = ("center", "full")
# How far a float image may stray outside 0..1, as after a sharp resize, and still be taken for one.
_TOLERANCE = 0.25
# Of one image, held as floats at once: on the CPU, and on an accelerator, where fewer kernels count.
_STRIP_PIXELS = {True: 1 << 20, False: 4 << 20}
_HALF = 2**11
# From version 13, Pillow shrinks a tall image's height first, which moves scores enough to follow it.
_TALL_FIRST = int(PIL.__version__.split(".")[0]) >= 13


def check_framing(framing: str) -> str:
    if framing not in FRAMINGS:
        raise InputError(f"Unknown framing {framing!r}. Use 'center' or 'full'.")
    return framing


def to_bytes(batch: Tensor, value_range: tuple[float, float] | None) -> tuple[Tensor, Tensor]:
    """Converts (B, C, H, W) to uint8 RGB over white, and gives each image's least and greatest level.

    Nothing is read back from the device. `is_finite` tells what the extremes mean.
    """
    if batch.dtype == torch.uint8 and value_range is None and batch.shape[1] != 4:
        return batch.expand(-1, 3, -1, -1), torch.zeros(len(batch), 2, device=batch.device)
    low, high = value_range or _natural_range(batch.dtype)
    # In the batch's own order of channels and rows, so that no step has to rearrange it.
    levels, extremes = torch.empty_like(batch[:, :3], dtype=torch.uint8), []
    rows = max(1, _STRIP_PIXELS[batch.is_cpu] // batch.shape[3])
    for strip, out in zip(batch.split(rows, dim=2), levels.split(rows, dim=2), strict=True):
        values = (strip.float() - low if low else strip.float()) * (255 / (high - low))
        extremes += [values.amin((1, 2, 3)), values.amax((1, 2, 3))]
        # In memory order, since Apple GPUs have lost writes to tensors that are not contiguous.
        order = sorted(range(4), key=values.stride, reverse=True)
        values.permute(order).nan_to_num_(0.0).clamp_(0, 255)
        if values.shape[1] == 4:
            values, opacity = values[:, :3] - 255, values[:, 3:] / 255
            values.permute(order).mul_(opacity.permute(order)).add_(255)
        values.permute(order).round_()
        out.copy_(values)
    found = torch.stack(extremes, dim=1)
    return levels.expand(-1, 3, -1, -1), torch.stack([found.amin(1), found.amax(1)], dim=1)


def is_finite(least: float, most: float, value_range: tuple[float, float] | None) -> bool:
    """Whether an image's extremes are finite. It refuses any that can't have been meant as 0..1."""
    finite = math.isfinite(least) and math.isfinite(most)
    if finite and value_range is None and max(-least, most - 255) > 255 * _TOLERANCE:
        raise ImageError(
            f"Its values run from {least / 255:.3g} to {most / 255:.3g}, but floats are read "
            "as 0..1. State the range: ImageArray(array, value_range=(0, 255)) or (-1, 1)."
        )
    return finite


def as_picture(pixels: Tensor, value_range: tuple[float, float] | None = None) -> Image.Image:
    """Converts (C, H, W) in any format to the RGB picture that is scored."""
    levels = to_bytes(pixels[None], value_range)[0][0]
    return Image.fromarray(levels.permute(1, 2, 0).cpu().contiguous().numpy())


def _natural_range(dtype: torch.dtype) -> tuple[float, float]:
    if dtype.is_floating_point:
        return 0, 1
    if dtype in (torch.uint8, torch.uint16):
        return 0, torch.iinfo(dtype).max
    raise ImageError(
        f"Can't tell which value is white in {dtype}. State it: ImageArray(array, value_range=(0, 255))."
    )


def crops_of(batch: Tensor, size: int, framing: str, kernel: str = "bicubic") -> Tensor:
    """Cuts uint8 (B, 3, H, W) into (B, crops, 3, size, size), rounding sizes as torchvision does."""
    height, width = batch.shape[2:]
    length = int(size * max(height, width) / min(height, width))
    axis = 2 if height > width else 3
    resized = resize(batch, *((length, size) if axis == 2 else (size, length)), kernel)
    count = math.ceil(length / size) if framing == "full" else 1
    spare = length - size
    starts = [round(spare / 2)] if count == 1 else [round(spare * i / (count - 1)) for i in range(count)]
    return torch.stack([resized.narrow(axis, start, size) for start in starts], dim=1)


def resize(batch: Tensor, height: int, width: int, kernel: str = "bicubic") -> Tensor:
    """Resizes uint8 as Pillow does: "bicubic" or "bilinear", antialiased, rounding between passes."""
    rows, columns = batch.shape[2:]
    if _TALL_FIRST and columns != width and rows - height > max(0, 2 * (columns - width)):
        batch = resize_width_first(batch, height, columns, kernel)
    return resize_width_first(batch, height, width, kernel)


def resize_width_first(batch: Tensor, height: int, width: int, kernel: str) -> Tensor:
    """Resizes the width and then the height, as torchvision does, and Pillow before version 13."""
    rows, columns = batch.shape[2:]
    if (rows, columns) == (height, width):
        return batch
    # torch's kernel is much quicker on a CPU, but its coarser weights show when enlarging.
    # A panorama's matrix would be larger than the panorama.
    is_panorama = max(rows, columns) * max(height, width) > 1 << 22
    if (batch.is_cpu and rows >= height and columns >= width) or is_panorama:
        return F.interpolate(batch.cpu(), (height, width), mode=kernel, antialias=True)
    return resize_by_matrices(batch, height, width, kernel)


def resize_by_matrices(batch: Tensor, height: int, width: int, kernel: str = "bicubic") -> Tensor:
    """Resizes the width and then the height on any device, equal to Pillow bit for bit."""
    values = batch.to(torch.float32, memory_format=torch.contiguous_format)
    for target in (width, height):
        if values.shape[3] != target:
            high, low = (values @ _filter(values.shape[3], target, kernel, batch.device)).chunk(2, dim=3)
            values = (low / _HALF).floor_().add_(high).add_(_HALF / 2).div_(_HALF).floor_().clamp_(0, 255)
        values = values.transpose(2, 3).contiguous()
    return values.to(torch.uint8)


@lru_cache(maxsize=8)
def _filter(source: int, target: int, kernel: str, device: torch.device) -> Tensor:
    """The (source, 2 * target) weights of a triangle, or a cubic with a = -0.5, widened to shrink.

    Pillow rounds them to 22 bits. As two halves of 11, every sum is a whole number that
    float32 holds exactly, even if the host has turned TF32 on.
    """
    scale = source / target
    centres = (torch.arange(target, dtype=torch.float64) + 0.5) * scale
    x = (torch.arange(source)[:, None] + 0.5 - centres).abs() / max(scale, 1)
    if kernel == "bilinear":
        weights = (1 - x).clamp(min=0)
    else:
        weights = torch.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2) * (x < 2)
    whole = (weights.abs() / weights.sum(dim=0) * _HALF**2 + 0.5).floor() * weights.sign()
    high = (whole / _HALF).round()
    return torch.cat([high, whole - high * _HALF], dim=1).float().to(device)
