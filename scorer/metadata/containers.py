"""Swaps the XMP in a PNG, JPEG or WebP file, and leaves every other byte of it as it was.

Pillow can only do that by encoding the pixels again.
"""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress

from PIL import Image

_PNG_XMP, _PNG_SCORE = b"XML:com.adobe.xmp\0", b"aesthetic_score\0"
# ImageMagick and older GIMP and digiKam keep metadata in these texts, in hexadecimal.
_RAW_XMP = b"Raw profile type xmp\0"
_RAW_PROFILES = (_RAW_XMP, b"Raw profile type exif\0", b"Raw profile type APP1\0")
_JPEG_XMP = b"http://ns.adobe.com/xap/1.0/\0"
_WEBP_HAS_XMP, _WEBP_HAS_ALPHA = 0x04, 0x10
_LARGEST_TEXT = 16 << 20
Parts = list[tuple[bytes, bytes]]  # each part's kind, and all its bytes


class UnsupportedError(ValueError):
    """Says why this file can't take a rating."""


def read_xmp(data: bytes) -> bytes | None:
    """The XMP packet in a file's standard place, which `with_xmp` replaces."""
    packets = (_xmp_in(kind, part) for kind, part in _parts(data) if _is_xmp(kind, part))
    first = next(packets, None)
    if any(packet != first for packet in packets):  # a swap would lose all but one
        raise UnsupportedError("it has several XMP packets")
    return first


def read_png_profiles(data: bytes) -> Iterator[tuple[str, bytes]]:
    """Each "exif" block of a PNG wherever it lies, and each "xmp" packet outside the standard place."""
    for kind, part in _parts(data):
        if kind == b"eXIf":
            yield "exif", part[8:-4]
        elif _is_png_text(kind, part, _RAW_PROFILES):
            with suppress(ValueError):  # no program finds anything in a damaged one
                digits = _png_text(kind, part).split(b"\n", 3)[-1]  # after its name and its length
                profile = bytes.fromhex(digits.decode())
                is_xmp = part.startswith(_RAW_XMP, 8) or profile.startswith(_JPEG_XMP)
                yield "xmp" if is_xmp else "exif", profile.removeprefix(_JPEG_XMP)


def with_xmp(data: bytes, xmp: bytes, score: str, earlier_score: str | None) -> bytes:
    """The file with this XMP. A PNG also gets `score` as a text, unless one not `earlier_score` is there."""
    parts = [(kind, part) for kind, part in _parts(data) if not _is_xmp(kind, part)]
    if data.startswith(b"\x89PNG"):
        return _png(parts, xmp, score, earlier_score)
    return _webp(parts, xmp) if data.startswith(b"RIFF") else _jpeg(parts, xmp)


def _xmp_in(kind: bytes, part: bytes) -> bytes:
    if kind == b"XMP ":
        return part[8 : 8 + int.from_bytes(part[4:8], "little")]
    if kind == b"\xe1":
        return part[4 + len(_JPEG_XMP) :]
    return _png_text(kind, part)


def _png_text(kind: bytes, part: bytes) -> bytes:
    body = part[8:-4].partition(b"\0")[2]
    if kind == b"tEXt":
        return body
    text = body[1:] if kind == b"zTXt" else body[2:].split(b"\0", 2)[-1]
    packed = kind == b"zTXt" or body[:1] == b"\1"
    try:
        return zlib.decompressobj().decompress(text, _LARGEST_TEXT) if packed else text
    except zlib.error as error:
        raise UnsupportedError("its metadata is damaged") from error


def _is_xmp(kind: bytes, part: bytes) -> bool:
    return (
        kind == b"XMP "
        or (kind == b"\xe1" and part.startswith(_JPEG_XMP, 4))
        or _is_png_text(kind, part, _PNG_XMP)
    )


def _is_png_text(kind: bytes, part: bytes, keyword: bytes | tuple[bytes, ...]) -> bool:
    return kind in (b"tEXt", b"zTXt", b"iTXt") and part.startswith(keyword, 8)


def _parts(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Splits a file into parts that add up to it: its signature first, and whatever is left last."""
    if data.startswith(b"\x89PNG"):
        start, measure = 8, _png_part
    elif data.startswith(b"\xff\xd8"):
        start, measure = 2, _jpeg_part
    elif data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        start, measure = 12, _webp_part
    else:
        raise UnsupportedError("only PNG, JPEG and WebP can hold them")
    yield b"", data[:start]
    while start + 8 <= len(data):
        kind, length = measure(data[start : start + 8])
        if not length or start + length > len(data):
            break
        yield kind, data[start : start + length]
        start += length
    yield b"", data[start:]


def _png_part(head: bytes) -> tuple[bytes, int]:
    return head[4:], 12 + int.from_bytes(head[:4], "big")


def _jpeg_part(head: bytes) -> tuple[bytes, int]:
    in_header = head[0] == 0xFF and head[1] not in (0xDA, 0xFF)  # 0xDA starts the pixels
    return head[1:2], 2 + int.from_bytes(head[2:4], "big") if in_header else 0


def _webp_part(head: bytes) -> tuple[bytes, int]:
    length = int.from_bytes(head[4:], "little")
    return head[:4], 8 + length + length % 2


def _png(parts: Parts, xmp: bytes, score: str, earlier_score: str | None) -> bytes:
    def chunk(kind: bytes, body: bytes) -> bytes:
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    if earlier_score is not None:
        ours = chunk(b"tEXt", _PNG_SCORE + earlier_score.encode())
        parts = [(kind, part) for kind, part in parts if part != ours]
    added = chunk(b"iTXt", _PNG_XMP + bytes(4) + xmp)
    if not any(_is_png_text(kind, part, _PNG_SCORE) for kind, part in parts):
        added = chunk(b"tEXt", _PNG_SCORE + score.encode()) + added
    pixels = next((place for place, (kind, _) in enumerate(parts) if kind in (b"IDAT", b"fcTL")), 2)
    # Some programs take only the first XMP that they meet, so ours must not come before a person's.
    behind = [place + 1 for place, (kind, part) in enumerate(parts) if _is_png_text(kind, part, _RAW_XMP)]
    at = max([pixels, *behind])
    return _joined(parts[:at]) + added + _joined(parts[at:])


def _jpeg(parts: Parts, xmp: bytes) -> bytes:
    body = _JPEG_XMP + xmp
    if len(body) + 2 > 0xFFFF:
        raise UnsupportedError("its XMP is full")
    # Decoders expect JFIF and EXIF to come first.
    after = next(place for place, (kind, _) in enumerate(parts) if place and kind not in (b"\xe0", b"\xe1"))
    added = b"\xff\xe1" + struct.pack(">H", len(body) + 2) + body
    return _joined(parts[:after]) + added + _joined(parts[after:])


def _webp(parts: Parts, xmp: bytes) -> bytes:
    def chunk(kind: bytes, body: bytes) -> bytes:
        return kind + struct.pack("<I", len(body)) + body + bytes(len(body) % 2)

    chunks, rest = parts[1:-1], parts[-1][1]
    if chunks[0][0] == b"VP8X":
        features = bytearray(chunks.pop(0)[1][8:])
    else:  # the simple form has no place for metadata
        with Image.open(io.BytesIO(_joined(parts)), formats=["WEBP"]) as image:
            features = bytearray([_WEBP_HAS_ALPHA * image.has_transparency_data, 0, 0, 0])
            features += b"".join((side - 1).to_bytes(3, "little") for side in image.size)
    features[0] |= _WEBP_HAS_XMP
    body = b"WEBP" + chunk(b"VP8X", bytes(features)) + _joined(chunks) + chunk(b"XMP ", xmp)
    return b"RIFF" + struct.pack("<I", len(body)) + body + rest


def _joined(parts: Parts) -> bytes:
    return b"".join(part for _, part in parts)
