"""Turns files and PIL images into arrays that show what a person would see."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from ..errors import ImageError

MAX_PIXELS = 170_000_000
MAX_ASPECT = 100
# Pillow's other readers include some that start programs, such as EPS.
FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "TIFF", "BMP", "GIF")
EXTENSIONS = frozenset(
    {".png", ".apng", ".jpg", ".jpeg", ".jfif", ".webp", ".avif", ".tif", ".tiff", ".bmp", ".gif"}
)
_ORIENTATION = 0x0112
_TOO_LARGE = f"The limit is {MAX_PIXELS // 10**6} million pixels; scale it down first."


def check_size(width: int, height: int) -> None:
    if min(width, height) < 1:
        raise ImageError(f"It has no pixels ({width}x{height}). Check the step that made it.")
    if width * height > MAX_PIXELS:
        raise ImageError(f"It is too large, at {width}x{height}. {_TOO_LARGE}")
    if max(width, height) > MAX_ASPECT * min(width, height):
        raise ImageError(
            f"It is too narrow, at {width}x{height}. "
            f"The limit on the aspect ratio is {MAX_ASPECT}:1; crop it first."
        )


def check_file(path: Path) -> None:
    """Reads the header alone."""
    with _opened(path):
        pass


def read_file(file: Path | IO[bytes], at_least: int | None = None) -> NDArray[Any]:
    """The first frame of a file. With `at_least`, a JPEG may come at a smaller scale."""
    with _opened(file) as image:
        if at_least:
            image.draft(None, (at_least, at_least))
        return read_pil(image)


@contextmanager
def _opened(file: Path | IO[bytes]) -> Iterator[Image.Image]:
    Image.init()
    try:
        with Image.open(file, formats=[name for name in FORMATS if name in Image.OPEN]) as image:
            check_size(*image.size)
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ImageError(f"It is too large. {_TOO_LARGE}") from error
    except UnidentifiedImageError as error:
        raise ImageError(f"It is damaged, or not one of {', '.join(FORMATS)}. Save it again.") from error
    except ImageError:
        raise
    except Exception as error:
        raise _unreadable(error) from error


def read_pil(image: Image.Image) -> NDArray[Any]:
    """An upright (H, W, C) array: uint8, or float32 in 0..1, with alpha last if there is any."""
    check_size(*image.size)
    try:
        image.load()
        if image.getexif().get(_ORIENTATION, 1) != 1:
            image = ImageOps.exif_transpose(image)
        # Pillow's own conversion would clip these modes at 255, not scale them.
        if image.mode.startswith("I") or image.mode == "F":
            values = np.asarray(image).astype(np.float32)[..., None]
            # Mode I has no set range: Pillow uses it for both 8-bit and 16-bit values.
            eight_bit = image.mode == "I" and values.max() <= 255
            return values / (1 if image.mode == "F" else 255 if eight_bit else 65535)
        mode = "RGBA" if image.has_transparency_data else "RGB"
        return np.array(image if image.mode == mode else image.convert(mode))
    except Exception as error:
        raise _unreadable(error) from error


def _unreadable(error: Exception) -> ImageError:
    """Pillow's decoders raise errors of many types for damaged files."""
    return ImageError(f"It can't be read ({error}). Copy or save it again.")
