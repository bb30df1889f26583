"""Reads what an image file says of itself, without decoding its pixels."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from PIL import ExifTags, Image, PngImagePlugin

from ..display.sheet import SHEET_MARK
from ..errors import ImageError
from ..images.decode import opened
from .origin import Origin, origin_of

_LABELLED = re.compile(r"(prompt|workflow):\s*(?=\{)", re.I)  # how ComfyUI puts a graph in EXIF


@dataclass(frozen=True, slots=True)
class Header:
    size: tuple[int, int] = (0, 0)
    format: str = ""
    origin: Origin = field(default_factory=Origin)
    is_sheet: bool = False  # one of our own


def read_header(path: Path) -> Header:
    """Empty if the file can't be read, which scoring it will then report."""
    try:
        with opened(path) as image:
            exif = exif_of(image)
            texts = _exif_texts(exif) | _named_texts(image.info)
            origin = origin_of(texts, path.name)
            if image.format == "PNG" and not origin.recorded:
                origin = origin_of(_png_texts(path), path.name)
            is_sheet = exif.get(ExifTags.Base.Software) == SHEET_MARK
            return Header(image.size, image.format or "", origin, is_sheet)
    except ImageError:
        return Header()


def exif_of(image: Image.Image) -> dict[int, object]:
    """Pillow's own getexif decodes a whole PNG to look for it."""
    if not image.info.get("exif"):
        return {}
    exif = Image.Exif()
    try:
        exif.load(image.info["exif"])
        return {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
    except Exception:  # malformed EXIF raises errors of many types, and the picture is still sound
        return {}


def _named_texts(info: dict[str | tuple[int, int], object]) -> dict[str, str]:
    texts = {str(key): value for key, value in info.items() if isinstance(value, str)}
    if isinstance(comment := info.get("comment"), bytes):  # of a JPEG or GIF
        texts.setdefault("parameters", _decoded(comment))
    return texts


def _exif_texts(exif: dict[int, object]) -> dict[str, str]:
    texts = {}
    for tag, value in exif.items():
        if not isinstance(value, (str, bytes)):
            continue
        # Pillow reads every string as Latin-1.
        text = _decoded(value if isinstance(value, bytes) else value.encode("latin-1", "replace"))
        if label := _LABELLED.match(text):
            texts[label[1].lower()] = text[label.end() :]
        elif tag == ExifTags.Base.UserComment:
            texts["parameters"] = text
    return texts


def _decoded(data: bytes) -> str:
    if data.startswith(b"UNICODE\0"):
        data = data[8:]
        # Writers differ in byte order. Settings are in ASCII, whose high bytes are zero.
        big = data[::2].count(0) >= data[1::2].count(0)
        return data.decode("utf-16-be" if big else "utf-16-le", "replace").strip("\0\ufeff")
    data = data.removeprefix(b"ASCII\0\0\0").strip(b"\0")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("latin-1")


def _png_texts(path: Path) -> dict[str, str]:
    """Some editors move them behind the pixels, where Pillow finds them only by decoding."""
    with path.open("rb") as file:
        file.seek(8)
        stream = PngImagePlugin.PngStream(file)
        with suppress(Exception):  # the file's end, or damage that scoring will report
            while (chunk := stream.read())[0] != b"IEND":
                kind, start, length = chunk
                if kind in (b"tEXt", b"zTXt", b"iTXt"):
                    stream.call(kind, start, length)
                elif kind == b"comf":  # ComfyUI's own, in an animated PNG
                    stream.chunk_tEXt(start, length)
                file.seek(start + length + 4)
        return dict(stream.im_text)
