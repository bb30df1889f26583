"""Tells by their pixels whether two files hold one picture."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from statistics import fmean

import numpy as np
from PIL import Image, ImageChops, ImageFilter, ImageSequence

from ..errors import ImageError
from ..images.decoder import opened, read_pil, upright

_SHAPE = 0.03  # by how much the aspect ratio may differ, as when a side is rounded to a multiple of 8
_ROUNDING = 2  # levels of 255 between two lossless files of one size, as from a colour profile
# Coarseness is in JPEG's quantisation steps: 2.6 at quality 90, 6.7 at 75 and 13 at 50.
_UNSTATED = 10.0  # for lossy formats that don't say
_COARSEST = 16.0  # allowing for more would hide a retouch
_RESIZING = 2.0  # what another program's filter adds
_LOSSY = ("WEBP", "AVIF", "HEIF", "JXL", "GIF")


@dataclass(frozen=True)
class _Limit:
    """By how many levels the mean of a small square may differ, anywhere in the picture."""

    radius: int
    least: float
    per_step: float

    def allows(self, a: Image.Image, b: Image.Image, coarseness: float) -> bool:
        difference = ImageChops.subtract(a, b, offset=128).filter(ImageFilter.BoxBlur(self.radius))
        levels = np.asarray(difference)
        return (
            max(128 - int(levels.min()), int(levels.max()) - 128) <= self.least + self.per_step * coarseness
        )


# Compression moves single pixels a lot, but hardly the mean of a few. A retouch moves both.
# These were chosen on folds 0 to 2 of the rated generations.
_PIXEL, _BRIGHTNESS, _COLOUR = _Limit(0, 12, 7), _Limit(2, 3.5, 0.5), _Limit(5, 7, 0.5)


@dataclass(frozen=True)
class _Frame:
    seen: Image.Image
    alpha: Image.Image | None  # if any of it is transparent
    coarseness: float  # 0 if its file is lossless


def same_picture(a: Path, b: Path) -> bool:
    """Whether, at the smaller one's size, two files differ nowhere by more than compression does.

    Their transparency and every frame must agree. A file that can't be read matches nothing.
    """
    return _in_every_frame(_alike, a, b)


def same_pixels(a: Path, b: Path) -> bool:
    """Whether two files differ in nothing but their metadata."""
    return _in_every_frame(_Frame.__eq__, a, b)


def _in_every_frame(agree: Callable[[_Frame, _Frame], bool], a: Path, b: Path) -> bool:
    try:
        return all(one and other and agree(one, other) for one, other in zip_longest(_frames(a), _frames(b)))
    except ImageError:
        return False


def _frames(path: Path) -> Iterator[_Frame]:
    with opened(path) as image:
        coarseness = _coarseness(image, path)
        for frame in ImageSequence.Iterator(image):
            values = read_pil(frame)
            if values.dtype != np.uint8:
                values = (np.nan_to_num(values[..., 0]).clip(0, 1) * 255).round().astype(np.uint8)
            alpha = upright(frame).convert("RGBA").getchannel("A") if frame.has_transparency_data else None
            is_opaque = alpha is None or alpha.getextrema() == (255, 255)
            yield _Frame(Image.fromarray(values).convert("RGB"), None if is_opaque else alpha, coarseness)


def _coarseness(image: Image.Image, path: Path) -> float:
    if tables := getattr(image, "quantization", None):
        # Of the broadest patterns of brightness, which are those that outlast a small blur.
        return fmean(tables[min(tables)][8 * row + column] for row in range(3) for column in range(3))
    if image.format == "WEBP" and b"VP8 " not in path.read_bytes():  # the chunk of a lossy frame
        return 0.0
    return _UNSTATED if image.format in _LOSSY else 0.0


def _alike(one: _Frame, other: _Frame) -> bool:
    small, large = sorted((one, other), key=lambda frame: math.prod(frame.seen.size))
    size, (width, height) = small.seen.size, large.seen.size
    if (small.alpha is None) != (large.alpha is None):
        return False
    if not math.isclose(size[0] * height, size[1] * width, rel_tol=_SHAPE):
        return False
    is_resized = size != large.seen.size
    # Shrinking averages the larger one's damage away.
    coarseness = math.hypot(small.coarseness, large.coarseness * size[0] / width)
    coarseness = min(coarseness, _COARSEST) + _RESIZING * is_resized

    def within(a: Image.Image, b: Image.Image) -> bool:
        if not coarseness:
            return bool(np.asarray(ImageChops.difference(a, b)).max() <= _ROUNDING)
        mine, theirs = a.convert("YCbCr").split(), b.convert("YCbCr").split()
        checks = [(_BRIGHTNESS, 0), (_COLOUR, 1), (_COLOUR, 2), *([] if is_resized else [(_PIXEL, 0)])]
        return all(limit.allows(mine[band], theirs[band], coarseness) for limit, band in checks)

    return all(
        any(within(plane, shrunk) for shrunk in _shrunk(larger, size))
        for plane, larger in ((small.seen, large.seen), (small.alpha, large.alpha))
        if plane is not None and larger is not None
    )


def _shrunk(image: Image.Image, size: tuple[int, int]) -> Iterator[Image.Image]:
    """The image at that size, in each way that programs make it. They put sharp edges in other places."""
    if image.size == size:
        yield image
        return
    kernels = Image.Resampling
    for kernel in (kernels.LANCZOS, kernels.BILINEAR, kernels.NEAREST, kernels.BOX):
        yield image.resize(size, kernel)
    scale = (image.width / size[0], 0, 0, 0, image.height / size[1], 0)
    yield image.transform(size, Image.Transform.AFFINE, scale, kernels.BILINEAR)  # with no antialiasing
