"""Writes a score into an image file, as an XMP rating and as `aesthetic_score`."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from xml.dom import minidom

from PIL import ExifTags

from ..images.decoder import opened
from ..metadata.containers import UnsupportedError, read_png_profiles, read_xmp, with_xmp
from ..metadata.headers import exif_tags
from ..metadata.xmp import RDF, parsed, remove, remove_emptied, value_of, values_of
from ..storage.text import number

_XMP = "http://ns.adobe.com/xap/1.0/"
_OURS = "urn:dino-aesthetic:xmp:1/"
_ACDSEE = "http://ns.acdsee.com/iptc/1.0/"
# Windows writes its namespace both with and without the last slash.
_PERCENTAGES = (
    ("http://ns.microsoft.com/photo/1.0/", "Rating"),
    ("http://ns.microsoft.com/photo/1.0", "Rating"),
    (_XMP, "RatingPercent"),
)
_PACKET = '<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>{}<?xpacket end="w"?>'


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
        """The number of stars: one for each fifth of the percentiles."""
        return min(5, 1 + int(self.score / 2))


def starred(data: bytes, stars: Stars) -> bytes:
    """The file with its score, and with stars unless a person has rated it. May raise UnsupportedError."""
    document = parsed(read_xmp(data))
    root = next(iter(document.getElementsByTagNameNS(RDF, "RDF")), None)
    if root is None:
        raise UnsupportedError("its XMP is malformed")
    ratings = {*_xmp_ratings(document), *_other_ratings(data)}
    about, earlier_score = value_of(document, RDF, "about"), value_of(document, _OURS, "aesthetic_score")
    # An earlier rating of ours would contradict the person's, unless they gave the same.
    earlier = value_of(document, _OURS, "stars")
    if earlier and values_of(document, _XMP, "Rating") == [earlier] and number(earlier) not in ratings:
        remove(document, _XMP, "Rating")
    remove(document, _OURS, "stars")

    score = f"{stars.score:.3f}"
    values = {(_OURS, "dino", "aesthetic_score"): score}
    if stars.rate and not ratings:
        # The second tells a later run that the first is ours, for as long as they agree.
        values |= {(_XMP, "xmp", "Rating"): str(stars.count), (_OURS, "dino", "stars"): str(stars.count)}
    description = document.createElementNS(RDF, "rdf:Description")
    description.setAttribute("xmlns:rdf", RDF)
    description.setAttribute("rdf:about", about or "")
    for (namespace, prefix, name), value in values.items():
        remove(document, namespace, name)
        description.setAttribute(f"xmlns:{prefix}", namespace)
        description.setAttribute(f"{prefix}:{name}", value)
    remove_emptied(document, _OURS)
    root.appendChild(description)
    (content,) = (node.toxml() for node in document.childNodes if isinstance(node, minidom.Element))
    return with_xmp(data, _PACKET.format(content).encode(), score, earlier_score)


def stars_in(data: bytes) -> Stars | None:
    """The stars that `starred` gave a file, if any."""
    with suppress(ValueError):
        document = parsed(read_xmp(data))
        score = float(value_of(document, _OURS, "aesthetic_score") or "")
        return Stars(score, value_of(document, _OURS, "stars") is not None)
    return None


def _sidecar_is_rated(path: Path) -> bool:
    try:
        return bool(_xmp_ratings(parsed(path.read_bytes())))
    except (UnsupportedError, OSError):
        return True  # it may be


def _other_ratings(data: bytes) -> Iterator[float | None]:
    """The ratings in a file's EXIF, and in any XMP outside the standard place."""
    with opened(data) as image:
        yield from _exif_ratings(image.info.get("exif", b""))
    for kind, profile in read_png_profiles(data):
        yield from _xmp_ratings(parsed(profile)) if kind == "xmp" else _exif_ratings(profile)


def _xmp_ratings(document: minidom.Document) -> set[float | None]:
    ours = value_of(document, _OURS, "stars")
    counts = [value for value in values_of(document, _XMP, "Rating") if value != ours]
    percentages = [value for place in _PERCENTAGES for value in values_of(document, *place)]
    return _ratings(counts + values_of(document, _ACDSEE, "rating"), percentages)


def _exif_ratings(block: bytes) -> set[float | None]:
    tags = exif_tags(block)
    return _ratings(
        [str(tags.get(ExifTags.Base.Rating, ""))], [str(tags.get(ExifTags.Base.RatingPercent, ""))]
    )


def _ratings(counts: list[str], percentages: list[str]) -> set[float | None]:
    """A person's ratings in stars, or None for one that is no number. 0 means unrated, and -1 rejected."""
    ratings = {number(count) for count in counts if count}
    # Windows writes one to five stars as 1, 25, 50, 75 and 99.
    ratings |= {1 + round(percent / 25) for percent in map(number, percentages) if percent}
    return ratings - {0}
