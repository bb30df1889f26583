"""Turns a node's ranking into the batch that its gallery shows."""

import time
import uuid
from collections.abc import Container, Sequence
from typing import Any

import xxhash
from PIL import Image

from ...scorer import Entry, ImageArray, Ranking, Selection
from ...scorer.display.sheet import SHEET_LIMIT, contact_sheet, picture_of, thumbnail
from ...scorer.display.tile import Tile, tiles_of
from .. import host
from ..inputs import frames
from ..wiring import Wiring
from .batches import RECENT, Batch, Picture
from .judge import Judge

_SMALL = 512  # pixels along a tile's longer side: sharp in a wide node, and light in a list of hundreds
_JPEG = 65_500  # the longest side that the format has


class Gallery:
    """One run of one node."""

    def __init__(self, judge: Judge, wiring: Wiring, seed: int | None = None) -> None:
        """Starts an empty batch. `seed` is for images that have none of their own."""
        self._judge, self._wiring = judge, wiring
        self._seed = wiring.seed if seed is None else seed
        self._id, self._time, self._version = uuid.uuid4().hex, time.time(), 0
        self._pictures: dict[int, Picture] = {}
        self.ui = {"gallery": [self._id]}

    def add(self, index: int, image: ImageArray) -> None:
        """Takes an image that has just been scored, so that its features are still in the cache."""
        (views,), picture = self._judge.scorer.features(image), picture_of(image)
        key, size = xxhash.xxh3_64_hexdigest(picture.tobytes()), picture.size
        small, full = (host.gallery_folder() / f"{self._id}_{index}{end}.jpg" for end in ("_small", ""))
        for path, side, quality in ((full, _JPEG, 95), (small, _SMALL, 88)):
            picture.thumbnail((side, side), Image.Resampling.BICUBIC)
            picture.save(path, quality=quality, subsampling=0)
        self._pictures[index] = Picture(
            key, views, small, full, size, small.stat().st_size + full.stat().st_size
        )

    def show(self, tiles: Sequence[Tile], note: str) -> None:
        """Shows those of the tiles whose images were added."""
        shown = [self._described(tile) for tile in tiles if tile.entry.index in self._pictures]
        if len(shown) < len(tiles):
            note += f" Showing {len(shown)}."
        self._version += 1
        judge = self._judge
        batch = Batch(
            self._id,
            self._wiring.name,
            self._time,
            judge.scorer.generic or judge.scorer.head,
            judge.taste,
            judge.ranked_by,
            dict(self._pictures),
            shown,
            note,
            self._version,
        )
        RECENT.put(batch, (self._wiring.workflow or "", self._wiring.node))
        host.announce()

    def whole(
        self,
        ranked: Sequence[Entry],
        kept: Container[int] | None = None,
        note: str = "",
        in_input_order: bool = False,
    ) -> dict[str, Any]:
        """Shows a finished ranking, and gives the node's `ui`. With no front end, that has a sheet too."""
        tiles = tiles_of(ranked, kept, in_input_order, self._seed)
        first = [(tile, frames([tile.entry.image[None]])[0]) for tile in tiles[:SHEET_LIMIT]]
        for tile, image in first:
            self.add(tile.entry.index, image)
        self.show(tiles, note or _counted(ranked))
        if self._wiring.workflow is not None:
            return self.ui
        sheet = contact_sheet([(tile, thumbnail(image)) for tile, image in first], len(tiles), note)
        return self.ui | host.preview(sheet)

    def _described(self, tile: Tile) -> dict[str, Any]:
        picture = self._pictures[tile.entry.index]
        views = {"small": host.view_of(picture.small), "full": host.view_of(picture.full)}
        return tile.facts() | views | {"picture": picture.key, "size": picture.size}


def passing(ranking: Ranking, selection: Selection) -> str:
    """Says how many passed when enough did, which `summary` leaves out."""
    passed = sum(entry.passed for entry in ranking.entries)
    enough = selection.has_minimum and passed >= selection.wanted(len(ranking))
    return f" {passed} passed the minimum." if enough else ""


def _counted(ranked: Sequence[Entry]) -> str:
    failed = sum(bool(entry.verdict.problem) for entry in ranked)
    text = f"{len(ranked)} image{'s' * (len(ranked) != 1)}"
    return f"{text}, of which {failed} failed." if failed else f"{text}."
