"""Turns files and PIL images into arrays that show what a person would see."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from ..errors import ImageError
from .colour import to_srgb
from .formats import missing_decoder, readable_formats

MAX_PIXELS = 170_000_000
MAX_ASPECT = 100
_TOO_LARGE = f"The limit is {MAX_PIXELS // 10**6} million pixels; scale it down first."
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_STRIP_PIXELS = 4 << 20  # converted at once, so that a large picture isn't copied whole at each step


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


@contextmanager
def opened(file: Path | bytes, at_least: int | None = None) -> Iterator[Image.Image]:
    """Opens a file's first frame, and reads only its header. With `at_least`, a JPEG may be smaller."""
    try:
        source = file if isinstance(file, Path) else io.BytesIO(file)
        with Image.open(source, formats=readable_formats()) as image:
            check_size(*image.size)
            if at_least:
                image.draft(None, (at_least, at_least))
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ImageError(f"It is too large. {_TOO_LARGE}") from error
    except UnidentifiedImageError as error:
        reason = missing_decoder(file.suffix) if isinstance(file, Path) else ""
        raise ImageError(reason or "It is damaged, or not a picture. Save it again.") from error
    except ImageError:
        raise
    except Exception as error:
        raise _unreadable(error) from error


def read_pil(image: Image.Image) -> NDArray[np.uint8 | np.float32]:
    """An upright (H, W, C) array of our own: uint8 sRGB over white, or float32 grey in 0..1."""
    check_size(*image.size)
    try:
        image.load()
        profile = image.info.get("icc_profile")
        image = upright(image)
        # Pillow's own conversion would clip these modes at 255, not scale them.
        if image.mode.startswith("I") or image.mode == "F":
            values = np.asarray(image).astype(np.float32)[..., None]
            # Mode I has no set range: Pillow uses it for both 8-bit and 16-bit values.
            eight_bit = image.mode == "I" and values.max() <= 255
            values /= 1 if image.mode == "F" else 255 if eight_bit else 65535
            if image.mode == "F" or not profile:
                return values
            image = Image.fromarray((values[..., 0].clip(0, 1) * 255).round().astype(np.uint8))
        rows = max(1, _STRIP_PIXELS // image.width)
        if rows >= image.height:
            return np.array(_as_seen(image, profile))
        array = np.empty((image.height, image.width, 3), np.uint8)
        for top in range(0, image.height, rows):
            strip = image.crop((0, top, image.width, min(top + rows, image.height)))
            array[top : top + rows] = np.asarray(_as_seen(strip, profile))
        return array
    except Exception as error:
        raise _unreadable(error) from error


def upright(image: Image.Image) -> Image.Image:
    try:
        turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # viewers show a picture whose EXIF is malformed as it lies
        return image
    return image if turn is None else image.transpose(turn)


def _as_seen(image: Image.Image, profile: bytes | None) -> Image.Image:
    alpha = None
    if image.has_transparency_data:
        image = image.convert("LA" if image.mode in ("L", "LA") else "RGBA")
        alpha, image = image.getchannel("A"), image.convert(image.mode[:-1])
    elif image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("RGB")
    image = to_srgb(image, profile)
    return image if alpha is None else Image.composite(image, Image.new("RGB", image.size, "white"), alpha)


def _unreadable(error: Exception) -> ImageError:
    """Our error for a damaged file, for which Pillow's decoders raise many types."""
    return ImageError(f"It can't be read ({error}). Copy or save it again.")
