"""The rules for a taste's name, and for those of its counterparts on other models."""

import re
from collections.abc import Iterable

from ..backbones.families import BACKBONES
from ..backbones.spec import BackboneSpec

DEFAULT = "my taste"
LONGEST = 80
_LONGEST_BYTES = 200  # file systems allow 255, and the lock's name is longer than the taste's
_PLAIN = re.compile(r'(?!\.)[^<>:"/\\|?*]+')
_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)  # Windows reserves these


def is_plain(name: str) -> bool:
    """Tells whether any system would take the name for that of one ordinary file."""
    fits = len(name) <= LONGEST and name.isprintable() and len(name.encode()) <= _LONGEST_BYTES
    return bool(fits and _PLAIN.fullmatch(name) and not _DEVICES.fullmatch(name))


def counterpart(name: str, backbone: BackboneSpec) -> str:
    """The name under which a taste goes on with another model, shortened if need be."""
    stem, suffix = name.rpartition("/")[2], f" ({backbone.model})"
    while stem and not is_plain(stem + suffix):
        stem = stem[:-1]
    return stem + suffix


def counterparts(name: str) -> list[str]:
    return [counterpart(name, backbone) for backbone in BACKBONES.values()]


def original(name: str, known: Iterable[str]) -> str:
    """The name that this one is a counterpart of, or else itself."""
    for backbone in BACKBONES.values():
        stem = name.removesuffix(f" ({backbone.model})")
        if stem and stem != name:
            # The original may lie in a subfolder, or be longer than the stem.
            found = [each for each in known if each != name and counterpart(each, backbone) == name]
            return min(found, key=len, default=stem)
    return name
