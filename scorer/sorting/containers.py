"""Swaps the XMP in a PNG, JPEG or WebP file, and leaves every other byte of it as it was.

Pillow can only do that by encoding the pixels again.
"""

import io
import struct
import zlib
from collections.abc import Iterator

from PIL import Image

_PNG_XMP, _PNG_SCORE = b"XML:com.adobe.xmp\0", b"aesthetic_score\0"
_JPEG_XMP = b"http://ns.adobe.com/xap/1.0/\0"
_WEBP_HAS_XMP, _WEBP_HAS_ALPHA = 0x04, 0x10
_LARGEST_XMP = 16 << 20
Parts = list[tuple[bytes, bytes]]  # each part's kind, and all its bytes


class UnsupportedError(ValueError):
    """Says why this file can't take a rating."""


def read_xmp(data: bytes) -> bytes | None:
    for kind, part in _parts(data):
        if _is_xmp(kind, part):
            if kind == b"XMP ":
                return part[8 : 8 + int.from_bytes(part[4:8], "little")]
            if kind == b"\xe1":
                return part[4 + len(_JPEG_XMP) :]
            body = part[8 + len(_PNG_XMP) : -4]
            if kind == b"tEXt":
                return body
            text = body[1:] if kind == b"zTXt" else body[2:].split(b"\0", 2)[-1]
            packed = kind == b"zTXt" or body[:1] == b"\1"
            return zlib.decompressobj().decompress(text, _LARGEST_XMP) if packed else text
    return None


def with_xmp(data: bytes, xmp: bytes, score: str) -> bytes:
    """A PNG also gets `score` as a text of its own, which is where image browsers look for it."""
    parts = [(kind, part) for kind, part in _parts(data) if not _is_xmp(kind, part)]
    return {b"\x89P": _png, b"\xff\xd8": _jpeg, b"RI": _webp}[data[:2]](parts, xmp, score)


def _is_xmp(kind: bytes, part: bytes) -> bool:
    return (
        kind == b"XMP "
        or (kind == b"\xe1" and part.startswith(_JPEG_XMP, 4))
        or _is_png_text(kind, part, _PNG_XMP)
    )


def _is_png_text(kind: bytes, part: bytes, keyword: bytes) -> bool:
    return kind in (b"tEXt", b"zTXt", b"iTXt") and part.startswith(keyword, 8)


def _parts(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """They add up to the file. The first is its signature, and the last whatever is left."""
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


def _png(parts: Parts, xmp: bytes, score: str) -> bytes:
    def chunk(kind: bytes, body: bytes) -> bytes:
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    parts = [(kind, part) for kind, part in parts if not _is_png_text(kind, part, _PNG_SCORE)]
    added = chunk(b"tEXt", _PNG_SCORE + score.encode()) + chunk(b"iTXt", _PNG_XMP + bytes(4) + xmp)
    pixels = next((place for place, (kind, _) in enumerate(parts) if kind in (b"IDAT", b"fcTL")), 2)
    return _joined(parts[:pixels]) + added + _joined(parts[pixels:])


def _jpeg(parts: Parts, xmp: bytes, _: str) -> bytes:
    body = _JPEG_XMP + xmp
    if len(body) + 2 > 0xFFFF:
        raise UnsupportedError("its XMP is full")
    # Readers expect JFIF and EXIF to come first.
    after = next(place for place, (kind, _) in enumerate(parts) if place and kind not in (b"\xe0", b"\xe1"))
    added = b"\xff\xe1" + struct.pack(">H", len(body) + 2) + body
    return _joined(parts[:after]) + added + _joined(parts[after:])


def _webp(parts: Parts, xmp: bytes, _: str) -> bytes:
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
