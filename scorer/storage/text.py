"""Reads names and numbers as people type them."""

import math
import re

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


def plain(name: str) -> str:
    """A header or label without the differences that don't matter."""
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def number(text: str) -> float | None:
    """A finite number, with a point or a comma as its decimal mark."""
    text = text.replace("\N{MINUS SIGN}", "-")
    if not _NUMBER.fullmatch(text):
        return None
    value = float(text.replace(",", "."))
    return value if math.isfinite(value) else None


def as_cell(text: str) -> str:
    """In a form that no spreadsheet takes for a formula."""
    return f"'{text}" if text.lstrip()[:1] in tuple("=+-@") else text
