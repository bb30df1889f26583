"""Converts a picture from its colour profile to sRGB."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

_MODES = {"RGB": "RGB", "CMYK": "CMYK", "GRAY": "L"}  # by the profile's colour space
_PROBE = np.stack(np.meshgrid(*[np.linspace(0, 255, 12).astype(np.uint8)] * 3), axis=-1).reshape(1, -1, 3)


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Converts an 8-bit picture without alpha from its profile to sRGB."""
    transform = transform_of(profile)
    # Viewers ignore a profile for another colour space, such as one left over from a conversion.
    if transform is not None and transform.input_mode == image.mode:
        return transform.apply(image)
    return image if image.mode == "RGB" else image.convert("RGB")


@lru_cache(maxsize=16)
def transform_of(profile: bytes | None) -> ImageCms.ImageCmsTransform | None:
    """The transform to sRGB, or None for no profile, a damaged one, or one that amounts to sRGB."""
    if not profile:
        return None
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        mode = _MODES[source.profile.xcolor_space.strip()]
        # Without LittleCMS's cache, threads can share a transform.
        transform = ImageCms.buildTransform(
            source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=ImageCms.Flags.NOCACHE
        )
    except (ImageCms.PyCMSError, OSError, KeyError, TypeError, ValueError):
        return None
    probe = Image.fromarray(_PROBE).convert(mode)
    moved = np.asarray(transform.apply(probe), np.int16) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(moved).max() > 1 else None
