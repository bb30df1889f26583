"""Draws contact sheets: thumbnails with their scores beneath."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import IO

from PIL import ExifTags, Image, ImageDraw, ImageFont

from ..backbones.settings import plain_torch
from ..errors import InputError
from ..images.inputs import Images, items_of
from ..images.pixels import as_picture, resize, to_bytes
from ..storage.files import FileKind, check_target, replacing
from .report import figures, terms
from .tile import Tile

SHEET_LIMIT = 256  # images on one sheet
SHEET_MARK = "dino-aesthetic contact sheet"
_SIDE, _GAP, _CAPTION, _LINE = 288, 10, 54, 21
_BACKGROUND, _TEXT, _QUIET, _KEPT, _FAILED = "#1b1c20", "#f2f2f2", "#a9adb8", "#5fd38d", "#ff7b72"
_SHORT = "#f0b354"  # kept, although it didn't pass


@plain_torch()
def picture_of(image: Images) -> Image.Image:
    """The image as it is scored, but whole."""
    item = next(items_of(image))
    return as_picture(item.pixels(), item.value_range)


@plain_torch()
def thumbnail(image: Images, side: int = _SIDE, enlarge: bool = True) -> Image.Image:
    """The image as it is scored, but whole, with `side` pixels along its longer side."""
    item = next(items_of(image))
    pixels = item.pixels(side)
    longer = max(pixels.shape[1:])
    # Skipping pixels, down to nearly twice the size, is many times cheaper and hard to see.
    stride = max(1, int(longer / (1.75 * side)))
    levels, _ = to_bytes(pixels[None, :, ::stride, ::stride], item.value_range)
    scale = side / longer if enlarge else min(1, side / longer)
    height, width = (max(1, round(length * scale)) for length in pixels.shape[1:])
    return as_picture(resize(levels, height, width)[0])


def contact_sheet(
    shown: Sequence[tuple[Tile, Image.Image]], total: int = 0, note: str = "", columns: int = 0
) -> Image.Image:
    """Draws tiles with their thumbnails. `total` is how many there were, if these are only some."""
    tiles, pictures = zip(*shown, strict=True)
    columns = columns or math.ceil(math.sqrt(len(tiles)))
    # People copy seeds from the sheet, so a tile widens for one; other labels are shortened.
    seeds = [
        _title_width(tile) + _font(15).getlength(tile.label) for tile in tiles if tile.entry.seed is not None
    ]
    width = math.ceil(max(240, *(picture.width for picture in pictures), *seeds))
    height = max(picture.height for picture in pictures)
    caption = _CAPTION + _LINE * max(math.ceil(len(tile.entry.verdict.terms) / 2) for tile in tiles)
    across, down = width + _GAP, height + caption + _GAP
    bottom = _GAP + math.ceil(len(tiles) / columns) * down
    size = 14 + 4 * columns  # a node shrinks the sheet to fit, so a wider one needs larger words
    lines = textwrap.wrap(note, int(columns * across / (0.55 * size)))
    lines += [f"Showing {len(tiles)} of {total} images."] * (total > len(tiles))
    pitch = round(1.5 * size)
    sheet = Image.new("RGB", (_GAP + columns * across, bottom + pitch * len(lines)), _BACKGROUND)
    draw = ImageDraw.Draw(sheet)
    for place, (tile, picture) in enumerate(shown):
        left, top = _GAP + place % columns * across, _GAP + place // columns * down
        sheet.paste(picture, (left + (width - picture.width) // 2, top + (height - picture.height) // 2))
        colour = _colour(tile)
        if tile.kept:
            draw.rectangle((left - 3, top - 3, left + width + 2, top + height + 2), outline=colour, width=3)
        details = figures(tile.entry)[1:]
        draw.text((left, top + height + 5), _title(tile), colour, _font(23))
        label = _shorten(tile.label, width - _title_width(tile))
        draw.text((left + width, top + height + 27), label, _QUIET, _font(15), anchor="rs")
        draw.text((left, top + height + 33), ",  ".join(details), _QUIET, _font(16))
        parts = terms(tile.entry)
        for row in range(math.ceil(len(parts) / 2)):
            text = ",  ".join(parts[2 * row : 2 * row + 2])
            draw.text((left, top + height + _CAPTION + row * _LINE), text, _QUIET, _font(16))
    for place, line in enumerate(lines):
        draw.text((_GAP, bottom + pitch * place), line, _TEXT, _font(size))
    return sheet


def check_sheet(path: Path) -> None:
    """Refuses a name or place that `save_sheet` can't use, so that no long work is wasted."""
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"A sheet's name ends in .png or .jpg, which {path} doesn't. Rename it.")
    check_target(path, _SHEET_FILE)


def save_sheet(path: Path, tiles: Sequence[Tile], note: str = "", columns: int = 0) -> None:
    """Draws the first tiles, whose images are files, with their names."""
    named = [replace(tile, label=tile.entry.image.name) for tile in tiles[:SHEET_LIMIT]]
    sheet = contact_sheet([(tile, thumbnail(tile.entry.image)) for tile in named], len(tiles), note, columns)
    with replacing(path, _SHEET_FILE) as file:
        write_sheet(sheet, file, path.suffix.lower() == ".png")


def write_sheet(sheet: Image.Image, file: IO[bytes], lossless: bool) -> None:
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = SHEET_MARK
    sheet.save(file, "PNG" if lossless else "JPEG", exif=exif, quality=92, subsampling=0, compress_level=1)


def _is_sheet(path: Path) -> bool:
    """Whether we drew this file, so that it may be drawn over."""
    try:
        with Image.open(path, formats=("PNG", "JPEG")) as image:
            return bool(image.getexif().get(ExifTags.Base.Software) == SHEET_MARK)
    except (OSError, ValueError, SyntaxError):
        return False


_SHEET_FILE = FileKind("contact sheet", _is_sheet)


def _title(tile: Tile) -> str:
    return f"{tile.heading or f'#{tile.rank}'}  {figures(tile.entry)[0]}"


def _title_width(tile: Tile) -> float:
    return _font(23).getlength(_title(tile)) + _GAP


def _colour(tile: Tile) -> str:
    if tile.entry.verdict.problem:
        return _FAILED
    if not tile.kept:
        return _TEXT
    return _KEPT if tile.entry.passed else _SHORT


def _shorten(text: str, room: float) -> str:
    text = shown = " ".join(text.split())[-60:]
    while text and _font(15).getlength(shown) > room:
        text = text[1:]
        shown = f"..{text}"
    return shown


@lru_cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
