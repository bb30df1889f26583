"""Writes a page of ranked images that opens from disk. It points to the files where they lie."""

import base64
import hashlib
import io
import json
import math
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from string import Template

from ..errors import ImageError, InputError
from ..storage.files import FileKind, check_target, replacing
from .places import Places
from .report import rounded_down
from .sheet import thumbnail
from .tile import Tile

_MARK = b'<meta name="generator" content="dino-aesthetic gallery">'
_BROWSERS_SHOW = ("PNG", "JPEG", "MPO", "WEBP", "AVIF", "GIF", "BMP")
_MOST_UNLINKED = 2000  # each is decoded again, and adds about 20 kB to the page
_ABSOLUTE = re.compile(r"/|\\\\|[A-Za-z]:[/\\]")  # how a path begins, on any system


@dataclass(frozen=True)
class Shelf:
    title: str
    tiles: Sequence[Tile]  # best first


def check_gallery(path: Path) -> None:
    """Refuses a name or place that `write_gallery` can't use, so that no long work is wasted."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A gallery's name ends in .html, which {path} doesn't. Rename it.")
    check_target(path, _GALLERY_FILE)


def write_gallery(path: Path, shelves: Sequence[Shelf]) -> None:
    """Writes the page, with the shelf that has the best image first."""
    places = Places(path)
    tiles = [tile for shelf in shelves for tile in shelf.tiles]
    unlinked = [tile for tile in tiles if places.of_file(tile.entry.image).url is None]
    if unlinked:
        warnings.warn(
            f"{path} is outside your home folder, and a link to the images would name that folder, so it "
            f"holds small previews of up to {_MOST_UNLINKED:,}. Write it inside, for full images.",
            stacklevel=2,
        )
    unlinked.sort(key=lambda tile: (bool(tile.kept), _best([tile])), reverse=True)
    unseen = {tile.entry.image for tile in unlinked[_MOST_UNLINKED:]}
    data = [
        {
            "title": _title(shelf, places),
            "cards": [
                _described(tile, shelf.title, places, tile.entry.image in unseen) for tile in shelf.tiles
            ],
        }
        for shelf in sorted(shelves, key=lambda shelf: _best(shelf.tiles), reverse=True)
    ]
    script = _part("gallery.js")
    page = Template(_part("gallery.html")).substitute(
        style=_part("gallery.css"),
        script=script,
        # The page may run this script and no other.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # Without a "<", no prompt can end the element that it lies in.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
    with replacing(path, _GALLERY_FILE) as file:
        file.write(page.encode())


def _title(shelf: Shelf, places: Places) -> str:
    """A shelf without a prompt is named by its folder, or by its workflow's texts, which may be paths."""
    if any(tile.prompt == shelf.title for tile in shelf.tiles):
        return shelf.title
    if shelf.title.startswith("Folder "):
        name = places.of_folder(shelf.title.removeprefix("Folder ")).name
        return f"Folder {name.rstrip('/') or '.'}"
    return " | ".join("(a path)" if _ABSOLUTE.match(text) else text for text in shelf.title.split(" | "))


def _best(tiles: Sequence[Tile]) -> float:
    verdicts = (tile.entry.verdict for tile in tiles)
    return max((verdict.score for verdict in verdicts if not verdict.problem), default=-math.inf)


def _described(tile: Tile, title: str, places: Places, is_unseen: bool) -> dict[str, object]:
    """The tile's facts in few bytes, since a page may have 100,000."""
    facts, place = tile.facts(), places.of_file(tile.entry.image)
    is_linked = place.url and tile.format in _BROWSERS_SHOW
    described = {
        "path": place.name,
        "url": place.url,
        "preview": None if is_linked or is_unseen else _preview(tile.entry.image),
        "score": facts["score"] and rounded_down(facts["score"], 3),
        "percentile": facts["percentile"] and math.floor(facts["percentile"]),
        "terms": {name: round(part, 3) for name, part in facts["terms"].items()},
        "problem": facts["problem"],
        "seed": facts["seed"],
        "kept": facts["kept"] or None,
        "prompt": "" if tile.prompt == title else tile.prompt,
        "outcome": tile.label,
    }
    return {key: value for key, value in described.items() if value not in (None, "", {})}


def _preview(path: Path) -> str | None:
    with suppress(ImageError):
        data = io.BytesIO()
        thumbnail(path, enlarge=False).save(data, "JPEG", quality=80)
        return f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}"
    return None


def _part(name: str) -> str:
    return files(__package__).joinpath("page").joinpath(name).read_text(encoding="utf-8")


def _is_gallery(path: Path) -> bool:
    with path.open("rb") as file:
        return _MARK in file.read(512)


_GALLERY_FILE = FileKind("gallery", _is_gallery)
