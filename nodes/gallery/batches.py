"""The batches that were shown lately, with what a click on one needs. They last as long as the host."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...scorer import Head, InputError

# Enough for an evening's queue. The features of this many images take up to 115 MB of memory.
MAX_BATCHES, MAX_IMAGES, MAX_BYTES = 200, 2048, 1 << 30
_PLACES = 1000  # nodes whose latest batch is remembered

Place = tuple[str, str]  # the ids of a workflow, and of a node in it


@dataclass(frozen=True)
class Picture:
    key: str  # a hash of its pixels
    views: NDArray[np.float32]  # its features, shared with the backbone's cache
    small: Path
    full: Path
    size: tuple[int, int]
    bytes: int


@dataclass(frozen=True)
class Batch:
    id: str
    title: str
    time: float
    head: Head  # under any taste
    taste: str | None  # that its clicks go to; None is whichever is chosen
    ranked_by: str  # words on which taste its scores came from, or why none
    pictures: dict[int, Picture]  # by position in the input
    tiles: list[dict[str, Any]]  # as the front end shows them, in order
    note: str
    version: int


class Recent:
    """The latest batches, which the host's queue and its routes share."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._batches: dict[str, Batch] = {}  # oldest first
        self._latest: dict[Place, str] = {}

    def put(self, batch: Batch, place: Place) -> None:
        """Keeps a new batch, or a later state of one, and drops the oldest if there are too many."""
        with self._lock:
            self._batches[batch.id] = batch
            self._place(batch.id, place)
            while len(self._batches) > 1 and self._too_much():
                # A node's latest goes last, since the host's cache would show it again without a run.
                on_show = set(self._latest.values())
                oldest = min(self._batches, key=lambda name: (name == batch.id, name in on_show))
                for picture in self._batches.pop(oldest).pictures.values():
                    with suppress(OSError):  # the host clears its temp folder on every start
                        picture.full.unlink()
                        picture.small.unlink()

    def get(self, name: object) -> Batch:
        with self._lock:
            if isinstance(name, str) and name in self._batches:
                return self._batches[name]
        raise InputError(
            f"That batch has expired, so nothing was stored. Only the last {MAX_BATCHES} batches or "
            f"{MAX_IMAGES:,} images are kept, until ComfyUI restarts. Generate another, and pick from that."
        )

    def show_at(self, batch: Batch, place: Place) -> None:
        with self._lock:
            self._place(batch.id, place)

    def listed(self) -> tuple[list[Batch], dict[Place, str]]:
        """Lists the batches, and the one that each node shows, both newest first."""
        with self._lock:
            places = {place: name for place, name in reversed(self._latest.items()) if name in self._batches}
            return list(reversed(self._batches.values())), places

    def _place(self, name: str, place: Place) -> None:
        self._latest.pop(place, None)
        self._latest[place] = name
        if len(self._latest) > _PLACES:
            del self._latest[next(iter(self._latest))]

    def _too_much(self) -> bool:
        pictures = [picture for batch in self._batches.values() for picture in batch.pictures.values()]
        return (
            len(self._batches) > MAX_BATCHES
            or len(pictures) > MAX_IMAGES
            or sum(picture.bytes for picture in pictures) > MAX_BYTES
        )


RECENT = Recent()
