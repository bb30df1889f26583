"""Which files are pictures, and which of them can be read here."""

from contextlib import suppress
from functools import cache
from importlib import import_module

from PIL import Image, PngImagePlugin

# Pillow's other decoders include some that start programs, such as EPS.
_EXTENSIONS = {
    "PNG": ".png .apng",
    "JPEG": ".jpg .jpeg .jpe .jfif .mpo",
    "WEBP": ".webp",
    "AVIF": ".avif",
    "TIFF": ".tif .tiff",
    "BMP": ".bmp",
    "GIF": ".gif",
    "HEIF": ".heic .heif .hif",
    "JXL": ".jxl",
    "JPEG2000": ".jp2 .j2k",
    "PPM": ".ppm .pgm .pbm .pnm",
    "PSD": ".psd",
    "QOI": ".qoi",
    "DDS": ".dds",
    "TGA": ".tga",
}
_FORMAT_OF = {extension: name for name, listed in _EXTENSIONS.items() for extension in listed.split()}
_FROM_THE_EXTRA = ("HEIF", "JXL")
_NO_DECODER = ".arw .cr2 .cr3 .dng .eps .exr .hdr .kra .nef .orf .raf .rw2 .svg .xcf"
PICTURE_EXTENSIONS = frozenset([*_FORMAT_OF, *_NO_DECODER.split()])


@cache
def readable_formats() -> tuple[str, ...]:
    """Pillow's names for the formats that can be read here."""
    Image.init()
    with suppress(ImportError):
        import_module("pillow_heif").register_heif_opener()
    with suppress(ImportError):
        import_module("pillow_jxl")
    # A large workflow passes Pillow's limit for one chunk. Its limit for a whole file still holds.
    PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)
    return tuple(name for name in _EXTENSIONS if name in Image.OPEN)


def missing_decoder(extension: str) -> str:
    """Why pictures with this extension can't be read, and the fix. Empty if they can."""
    extension = extension.lower()
    if extension not in PICTURE_EXTENSIONS or _FORMAT_OF.get(extension) in readable_formats():
        return ""
    if _FORMAT_OF.get(extension) in _FROM_THE_EXTRA:
        return f'Reading {extension} needs a decoder. In the project\'s folder, run: pip install ".[formats]"'
    return f"There is no decoder for {extension}. Export it as PNG or JPEG."
