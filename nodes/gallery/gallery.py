"""Turns a node's ranking into the batch that its gallery shows."""

import time
import uuid
from collections.abc import Container, Sequence
from typing import Any

import torch
import xxhash
from PIL import Image

from ...scorer import ImageArray
from ...scorer.backbones.settings import plain_torch
from ...scorer.display.sheet import SHEET_LIMIT
from ...scorer.embedding.stages import embed
from ...scorer.images.pixels import as_picture
from ...scorer.selection.policy import Selection
from ...scorer.selection.ranking import Entry, Ranking
from .. import host
from ..base import frames, sheet_of
from ..wiring import Wiring
from .batches import RECENT, Batch, Picture
from .judge import Judge

_SMALL = 512  # pixels along a tile's longer side: sharp in a wide node, and light in a list of hundreds
_JPEG = 65_500  # the longest side that the format has


class Gallery:
    """One run of one node."""

    def __init__(self, judge: Judge, wiring: Wiring, seed: int | None = None) -> None:
        """`seed` is the batch's, for images that have none of their own."""
        self._judge, self._wiring = judge, wiring
        self._seed = wiring.seed if seed is None else seed
        self._id, self._time, self._version = uuid.uuid4().hex, time.time(), 0
        self._pictures: dict[int, Picture] = {}
        self._taste_parts: dict[int, float] = {}

    def add(self, index: int, image: ImageArray) -> None:
        """An image that has just been scored, so that its features are still in the cache."""
        scorer = self._judge.scorer
        (embedded,) = embed([image], scorer.formula.readers[0])
        views = embedded.embedding.views
        if scorer.generic and scorer.generic.module is not scorer.head.module:
            features = torch.from_numpy(views)
            self._taste_parts[index] = float(
                (scorer.head.scores(features) - scorer.generic.scores(features)).mean()
            )
        with plain_torch():
            picture = as_picture(embedded.item.pixels(), embedded.item.value_range)
        key, size = xxhash.xxh3_64_hexdigest(picture.tobytes()), picture.size
        small, full = (host.gallery_folder() / f"{self._id}_{index}{end}.jpg" for end in ("_small", ""))
        for path, side, quality in ((full, _JPEG, 95), (small, _SMALL, 88)):
            picture.thumbnail((side, side), Image.Resampling.BICUBIC)
            picture.save(path, quality=quality, subsampling=0)
        self._pictures[index] = Picture(
            key, views, small, full, size, small.stat().st_size + full.stat().st_size
        )

    def show(
        self, ranked: Sequence[Entry], kept: Container[int] | None, note: str, in_input_order: bool = False
    ) -> None:
        """Those of the ranking that were added. `kept` is None for a node that rejects nothing."""
        tiles = [
            self._tile(entry, rank, kept)
            for rank, entry in enumerate(ranked, start=1)
            if entry.index in self._pictures
        ]
        if in_input_order:
            tiles.sort(key=lambda tile: tile["index"])
        if len(tiles) < len(ranked):
            note += f" Showing {len(tiles)}."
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
            tiles,
            note,
            self._version,
        )
        RECENT.put(batch, (self._wiring.workflow or "", self._wiring.node))
        host.announce()

    def ui(self) -> dict[str, Any]:
        return {"gallery": [self._id]}

    def whole(
        self,
        ranked: Sequence[Entry],
        kept: Container[int] | None = None,
        note: str = "",
        in_input_order: bool = False,
    ) -> dict[str, Any]:
        """Shows a finished ranking, and gives the node's `ui`. With no front end, that has a sheet too."""
        first = sorted(ranked, key=lambda entry: entry.index) if in_input_order else ranked
        for entry in first[:SHEET_LIMIT]:
            self.add(entry.index, frames([entry.image[None]])[0])
        self.show(ranked, kept, note or _counted(ranked), in_input_order)
        if self._wiring.workflow is not None:
            return self.ui()
        return self.ui() | sheet_of(ranked, kept or (), in_input_order, note)

    def _tile(self, entry: Entry, rank: int, kept: Container[int] | None) -> dict[str, Any]:
        verdict, picture = entry.verdict, self._pictures[entry.index]
        terms = dict(verdict.terms)
        if (taste := self._taste_parts.get(entry.index)) is not None:
            quality = terms.pop("quality", verdict.score)
            terms = {"quality": quality - taste, "taste": taste, **terms}
        seed = self._seed if entry.seed is None else entry.seed
        return {
            "index": entry.index,
            "rank": rank,
            "score": None if verdict.problem else verdict.score,
            "chance": entry.chance,
            "percentile": None if verdict.problem else verdict.percentile,
            "terms": {} if verdict.problem else terms,
            "seed": None if seed is None else str(seed),  # JavaScript's numbers would round it
            "own_seed": entry.seed is not None,
            "problem": verdict.problem,
            "passed": entry.passed,
            "kept": None if kept is None else entry.index in kept,
            "picture": picture.key,
            "size": picture.size,
            "small": host.view_of(picture.small),
            "full": host.view_of(picture.full),
        }


def passing(ranking: Ranking, selection: Selection) -> str:
    """To follow `summary`, which says how many passed only when too few did."""
    passed = sum(entry.passed for entry in ranking.entries)
    enough = selection.has_minimum and passed >= selection.wanted(len(ranking))
    return f" {passed} passed the minimum." if enough else ""


def _counted(ranked: Sequence[Entry]) -> str:
    failed = sum(bool(entry.verdict.problem) for entry in ranked)
    text = f"{len(ranked)} image{'s' * (len(ranked) != 1)}"
    return f"{text}, of which {failed} failed." if failed else f"{text}."
