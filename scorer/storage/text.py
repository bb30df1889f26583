"""Reads text from bytes, and names and numbers as people type them."""

import math
import re
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


def as_text(data: bytes, encodings: Sequence[str] = ("utf_8", "utf_16", "cp1252")) -> "CharsetMatch | None":
    """The likeliest decoding of some bytes, which `str` turns into text. None if no encoding fits.

    The encodings are few, since among many a short text could be anything.
    """
    from charset_normalizer import from_bytes  # here, so that the node pack loads without it

    readings = from_bytes(data, cp_isolation=list(encodings), threshold=math.inf)
    # They come likeliest first, but a few words of Chinese in UTF-8 can score better as cp1252.
    return max(readings, key=lambda reading: reading.encoding == "utf_8", default=None)


def plain(name: str) -> str:
    """A header or label without the differences that don't matter."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def folded(name: str) -> str:
    """A file's name without the differences that Windows or macOS ignores."""
    return unicodedata.normalize("NFC", name).casefold()


def number(text: str) -> float | None:
    """A finite number, with a point or a comma as its decimal mark."""
    text = text.replace("\N{MINUS SIGN}", "-")
    if not _NUMBER.fullmatch(text):
        return None
    value = float(text.replace(",", "."))
    return value if math.isfinite(value) else None


def as_cell(text: str) -> str:
    """The text in a form that no spreadsheet takes for a formula."""
    return f"'{text}" if text.lstrip()[:1] in tuple("=+-@") else text
