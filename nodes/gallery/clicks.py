"""Hands a gallery's clicks to the library of tastes, and describes each taste for the sidebar."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Future, wait
from typing import Any

import torch

from ...scorer import AestheticError, InputError
from ...scorer.taste.library import Inbox, Mark, Settler
from .. import host, names
from ..privacy import without_paths
from .batches import RECENT, Batch

_PATIENCE = 3  # seconds for a click to reach its file, which would otherwise be a second change
_settler = Settler(lambda: [batch.head for batch in RECENT.listed()[0]], host.announce)


def target_of(batch: Batch) -> str:
    return batch.taste or names.tastes().chosen_for(batch.head.backbone)


def mark(batch: Batch, image: int, value: int, among: Sequence[int], taste: str) -> None:
    """Stores a click `among` the images on show, if `taste`, which the page named, is still its target."""
    if taste != target_of(batch):
        raise InputError(f"Nothing was stored, since clicks now go to {target_of(batch)!r}. Click again.")
    real = {tile["index"] for tile in batch.tiles if not tile["problem"]}
    shown = [index for index in dict.fromkeys(among) if index in real]
    if image not in shown:
        raise InputError(f"Image {image} is a failed one, or is not in this batch. Pick another.")
    backbone, key = batch.head.backbone, batch.pictures[image].key
    features = [torch.from_numpy(batch.pictures[index].views.mean(axis=0)) for index in shown]
    names.tastes().record(taste, Mark.among(backbone, features, shown.index(image), value, key, batch.id))
    settle_later(taste)


def summary(taste: str) -> dict[str, Any]:
    """Describes a taste as the state route does, with its clicks newest first."""
    found: dict[str, Any] = {"picks": 0, "model": None, "verdict": "", "clicks": [], "saving": False}
    library = names.tastes()
    try:
        outline = library.outline(taste)
    except AestheticError as error:
        return found | {"error": without_paths(error)}
    if outline:
        found = {
            "picks": outline.report.picks,
            "model": outline.backbone.model,
            "verdict": "A blend of several tastes." if outline.is_blend else outline.report.verdict,
            "clicks": [
                {"picture": click.picture, "value": value, "of": len(click.rivals) + 1, "time": click.time}
                for click, value in sorted(outline.clicks, key=lambda pair: -pair[0].time)
            ],
            "saving": bool(library.waiting(taste)),
        }
    if found["saving"]:  # perhaps left by a host that was killed
        settle_later(taste)
    return found | {"error": without_paths(_settler.error(library.path(taste)))}


def settle_later(taste: str) -> Future[None]:
    return _settler.later(names.tastes().path(taste))


def fingerprint(tastes: Iterable[str]) -> str:
    """A fingerprint of these tastes, which changes once with every click."""
    library = names.tastes()
    inboxes = {name: Inbox(library.path(name)) for name in tastes if library.is_name(name)}
    wait([settle_later(name) for name, inbox in inboxes.items() if inbox.files()], _PATIENCE)
    return names.fingerprint(file for inbox in inboxes.values() for file in (inbox.path, *inbox.files()))
