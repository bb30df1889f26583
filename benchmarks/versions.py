"""Makes copies of a picture, and pictures that only look like copies, for benchmarks/duplicates.py."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont

Random = np.random.Generator
Change = Callable[[Image.Image, Random], Image.Image]
Pair = tuple[Image.Image, Image.Image]


def saved(
    kind: str, scale: float = 1, kernel: int = Image.LANCZOS, **how: int
) -> Callable[[Image.Image], bytes]:
    def save(picture: Image.Image) -> bytes:
        data = io.BytesIO()
        picture.resize([round(side * scale) for side in picture.size], kernel).save(data, kind, **how)
        return data.getvalue()

    return save


COPIES = {
    "PNG": saved("PNG", compress_level=1),
    "JPEG 90": saved("JPEG", quality=90),
    "JPEG 50": saved("JPEG", quality=50),
    "WebP 75": saved("WEBP", quality=75, method=0),
    "1.5 times, bicubic": saved("JPEG", 1.5, Image.BICUBIC, quality=95),
    "three quarters, nearest": saved("BMP", 0.75, Image.NEAREST),
    "half, JPEG 80": saved("JPEG", 0.5, quality=80),
    "a third, JPEG 75": saved("JPEG", 1 / 3, Image.BILINEAR, quality=75),
}
# How a picture and its changed version are saved.
FORMS = {
    "both PNG": (COPIES["PNG"], COPIES["PNG"]),
    "both JPEG 90": (COPIES["JPEG 90"], COPIES["JPEG 90"]),
    "PNG, JPEG 75": (COPIES["PNG"], saved("JPEG", quality=75)),
    "PNG, WebP 80": (COPIES["PNG"], saved("WEBP", quality=80, method=0)),
    "PNG, three quarters as JPEG 90": (COPIES["PNG"], saved("JPEG", 0.75, quality=90)),
}


def _spot(picture: Image.Image, random: Random, side: int) -> tuple[int, int, int, int]:
    """The busiest of a few squares, since nobody retouches an empty sky."""
    corners = random.integers(0, [picture.width - side, picture.height - side], (8, 2)).tolist()
    boxes = [(left, top, left + side, top + side) for left, top in corners]
    return max(boxes, key=lambda box: np.asarray(picture.crop(box).convert("L")).std())


def _lettered(picture: Image.Image, random: Random, text: str, size: int, opacity: float) -> Image.Image:
    box = _spot(picture, random, 4 * size)
    is_light = np.asarray(picture.crop((*box[:3], box[1] + size)).convert("L")).mean() > 128
    marked = picture.copy()
    ImageDraw.Draw(marked).text(box[:2], text, "black" if is_light else "white", ImageFont.load_default(size))
    return Image.blend(picture, marked, opacity)


def _patched(side: int, change: Callable[[Image.Image], Image.Image]) -> Change:
    def patch(picture: Image.Image, random: Random) -> Image.Image:
        box, patched = _spot(picture, random, side), picture.copy()
        patched.paste(change(picture.crop(box)), box)
        return patched

    return patch


def _grainy(picture: Image.Image, random: Random) -> Image.Image:
    grain = random.normal(0, 10, (picture.height, picture.width, 1))
    return Image.fromarray((np.asarray(picture) + grain).clip(0, 255).round().astype(np.uint8))


RETOUCHES: dict[str, Change] = {
    "a signature, 12 px": lambda picture, random: _lettered(picture, random, "© 2024", 12, 1),
    "a watermark at 30%": lambda picture, random: _lettered(picture, random, "SAMPLE", 24, 0.3),
    "16 px turned over": _patched(16, lambda part: part.rotate(180)),
    "24 px smoothed away": _patched(24, lambda part: part.filter(ImageFilter.GaussianBlur(5))),
    "24 px tinted": _patched(24, lambda part: Image.blend(part, Image.new("RGB", part.size, "lime"), 0.25)),
    "grain added": _grainy,
    "a tenth brighter": lambda picture, _: ImageEnhance.Brightness(picture).enhance(1.1),
}


def _written(size: tuple[int, int], ground: str, text: str, height: int) -> Image.Image:
    card = Image.new("RGB", size, ground)
    draw = ImageDraw.Draw(card)
    draw.rectangle((0, 0, size[0], size[1] // 6), "navy")
    draw.text((size[0] / 2, size[1] * 0.6), text, "black", ImageFont.load_default(height), "mm")
    return card


def graphics() -> dict[str, list[Pair]]:
    """Pairs that differ in one letter, digit or line."""
    grounds = ("white", "wheat", "lightblue", "salmon")
    letters = ("EF", "OQ", "PR", "CG", "IT", "68", "38", "56")

    def pairs(size: tuple[int, int], words: str, height: int) -> list[Pair]:
        return [
            (_written(size, ground, words + a, height), _written(size, ground, words + b, height))
            for ground in grounds
            for a, b in letters
        ]

    return {"icons, 64 px": pairs((64, 64), "", 32), "cards, 20 px type": pairs((640, 400), "Table ", 20)}
