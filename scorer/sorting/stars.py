"""Writes a score into an image file, as an XMP rating and as `aesthetic_score`."""

import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from xml.dom import minidom
from xml.parsers.expat import ExpatError

from PIL import ExifTags

from ..images.decode import opened
from .containers import UnsupportedError, read_xmp, with_xmp
from .headers import exif_of

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_XMP = "http://ns.adobe.com/xap/1.0/"
_OURS = "urn:dino-aesthetic:xmp:1/"
_PACKET = '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>{}<?xpacket end="w"?>'
_EMPTY = f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{_RDF}"/></x:xmpmeta>'.encode()


@dataclass(frozen=True, slots=True)
class Stars:
    score: float  # from 0 to 10, the range that image browsers expect
    rate: bool = True  # false if a person has rated it in a sidecar

    @classmethod
    def of(cls, percentile: float, sidecars: Iterable[Path] = ()) -> "Stars":
        rated = any(_sidecar_is_rated(path) for path in sidecars if path.suffix.lower() == ".xmp")
        return cls(round(percentile / 10, 3), not rated)

    @property
    def count(self) -> int:
        """One for each fifth of the percentiles."""
        return min(5, 1 + int(self.score / 2))


def starred(data: bytes, stars: Stars) -> bytes:
    """The file with its stars. Raises UnsupportedError if it can't take them."""
    document = _xmp_of(data)
    with opened(data) as image:
        rated = not stars.rate or _is_rated(document) or exif_of(image).get(ExifTags.Base.Rating)
    score = f"{stars.score:.3f}"
    values = {(_OURS, "dino", "aesthetic_score"): score}
    if not rated:
        # The second tells a later run that the first is ours, for as long as they agree.
        values |= {(_XMP, "xmp", "Rating"): str(stars.count), (_OURS, "dino", "stars"): str(stars.count)}
    root = next(iter(document.getElementsByTagNameNS(_RDF, "RDF")), None)
    if root is None:
        raise UnsupportedError("its XMP is malformed")
    description = document.createElementNS(_RDF, "rdf:Description")
    description.setAttribute("xmlns:rdf", _RDF)
    description.setAttribute("rdf:about", _value(document, _RDF, "about") or "")
    for (namespace, prefix, name), value in values.items():
        _remove(document, namespace, name)
        description.setAttribute(f"xmlns:{prefix}", namespace)
        description.setAttribute(f"{prefix}:{name}", value)
    root.appendChild(description)
    (content,) = (node.toxml() for node in document.childNodes if isinstance(node, minidom.Element))
    return with_xmp(data, _PACKET.format(content).encode(), score)


def stars_in(data: bytes) -> Stars | None:
    """Those that `starred` gave it."""
    with suppress(ValueError):
        document = _xmp_of(data)
        score = float(_value(document, _OURS, "aesthetic_score") or "")
        return Stars(score, _value(document, _OURS, "stars") is not None)
    return None


def _xmp_of(data: bytes) -> minidom.Document:
    try:
        return _parsed(read_xmp(data) or _EMPTY)
    except zlib.error as error:
        raise UnsupportedError("its XMP is malformed") from error


def _parsed(xmp: bytes) -> minidom.Document:
    try:
        if b"<!DOCTYPE" not in xmp:  # XMP has none, and its entities could fill the memory
            return minidom.parseString(xmp.strip(b"\0 \r\n"))
    except (ExpatError, ValueError, LookupError):
        pass
    raise UnsupportedError("its XMP is malformed")


def _is_rated(document: minidom.Document) -> bool:
    """By a person. 0 means unrated, and -1 rejected."""
    rating = _value(document, _XMP, "Rating")
    return rating not in (None, "", "0", "0.0") and rating != _value(document, _OURS, "stars")


def _sidecar_is_rated(path: Path) -> bool:
    try:
        return _is_rated(_parsed(path.read_bytes()))
    except (UnsupportedError, OSError):
        return False


def _value(document: minidom.Document, namespace: str, name: str) -> str | None:
    """XMP allows a property as an attribute or as an element."""
    for description in document.getElementsByTagNameNS(_RDF, "Description"):
        if description.hasAttributeNS(namespace, name):
            return description.getAttributeNS(namespace, name).strip()
    for element in document.getElementsByTagNameNS(namespace, name):
        return "".join(node.data for node in element.childNodes if isinstance(node, minidom.Text)).strip()
    return None


def _remove(document: minidom.Document, namespace: str, name: str) -> None:
    for description in document.getElementsByTagNameNS(_RDF, "Description"):
        if description.hasAttributeNS(namespace, name):
            description.removeAttributeNS(namespace, name)
    for element in document.getElementsByTagNameNS(namespace, name):
        if element.parentNode:
            element.parentNode.removeChild(element)
