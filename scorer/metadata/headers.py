"""Reads what an image file says of itself, without decoding its pixels."""

import html
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image, PngImagePlugin

from ..display.sheet import SHEET_MARK
from ..errors import ImageError
from ..images.decoder import opened
from ..storage.text import as_text
from .origin import Origin, origin_of

_LABELLED = re.compile(r"(prompt|workflow):\s*(?=\{)", re.I)  # how ComfyUI puts a graph in EXIF
# Where Draw Things puts its settings, as an attribute or in a list of one.
_XMP_COMMENT = re.compile(r'exif:UserComment(?:="([^"<]+)"|>(?:\s*<rdf:[^<>]*>){0,2}([^<]+))')


@dataclass(frozen=True, slots=True)
class Header:
    size: tuple[int, int] = (0, 0)
    format: str = ""
    origin: Origin = field(default_factory=Origin)
    is_sheet: bool = False  # one of our own


def read_header(path: Path) -> Header:
    """Reads a file's header, which is empty if the file can't be read. Scoring then reports it."""
    try:
        with opened(path) as image:
            exif = exif_tags(image.info.get("exif", b""))
            texts = _exif_texts(exif) | _named_texts(image.info)
            origin = origin_of(texts, path.name)
            if image.format == "PNG" and not origin.recorded:
                origin = origin_of(_png_texts(path), path.name)
            is_sheet = exif.get(ExifTags.Base.Software) == SHEET_MARK
            return Header(image.size, image.format or "", origin, is_sheet)
    except ImageError:
        return Header()


def exif_tags(block: bytes) -> dict[int, object]:
    """The tags in a block of EXIF. Pillow's own getexif decodes a whole PNG to look for one."""
    exif = Image.Exif()
    tags: dict[int, object] = {}
    with suppress(Exception):  # malformed EXIF raises errors of many types, and the picture is still sound
        exif.load(block)
        tags.update(exif)
        tags.update(exif.get_ifd(ExifTags.IFD.Exif))
    return tags


def _named_texts(info: Mapping[Any, object]) -> dict[str, str]:
    texts = {key: _mended(value) for key, value in info.items() if isinstance(value, str)}
    if isinstance(comment := info.get("comment"), bytes):  # of a JPEG or GIF
        texts.setdefault("parameters", _decoded(comment))
    xmp = info.get("xmp") or info.get("XML:com.adobe.xmp")
    if isinstance(xmp, (str, bytes)):
        found = _XMP_COMMENT.search(xmp if isinstance(xmp, str) else _decoded(xmp))
        if found:
            texts["xmp comment"] = html.unescape(found[1] or found[2])
    return texts


def _exif_texts(exif: dict[int, object]) -> dict[str, str]:
    texts = {}
    for tag, value in exif.items():
        if not isinstance(value, (str, bytes)):
            continue
        if tag == ExifTags.Base.UserComment:
            value = _decoded(value if isinstance(value, bytes) else value.encode("latin-1", "replace"))
        elif isinstance(value, bytes):  # a camera's notes are not worth decoding
            value = value.decode("latin-1")
        if label := _LABELLED.match(value):
            texts[label[1].lower()] = _mended(value[label.end() :])
        elif tag == ExifTags.Base.UserComment:
            texts["parameters"] = value
    return texts


def _mended(text: str) -> str:
    """Decodes again a text that Pillow read as Latin-1, since many programs write UTF-8 there."""
    if text.isascii() or isinstance(text, PngImagePlugin.iTXt) or max(text) > "\xff":
        return text
    return _decoded(text.encode("latin-1"))


def _decoded(data: bytes) -> str:
    """The text of a comment, which in EXIF begins with eight bytes that name its kind."""
    if data.startswith(b"UNICODE\0"):
        text = as_text(data[8:], ("utf_16_be", "utf_16_le"))  # writers differ
    else:
        text = as_text(data.removeprefix(b"ASCII\0\0\0").strip(b"\0"))
    return "" if text is None else str(text).strip("\0\ufeff")


def _png_texts(path: Path) -> dict[str, str]:
    """A PNG's texts, even those behind the pixels, which Pillow finds only by decoding."""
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
        return _named_texts(stream.im_text)
