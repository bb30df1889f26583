"""Takes clicks into tastes, on a thread of its own, and says what each taste holds."""

import logging
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch

from ...scorer import AestheticError, InputError
from ...scorer.heads.head import Head
from ...scorer.taste.inbox import Inbox, Mark
from .. import host, names
from ..privacy import without_paths
from . import choice
from .batches import RECENT, Batch

_adding = threading.Lock()
_settler = ThreadPoolExecutor(1, "dino-aesthetic tastes")
_unsaved: dict[str, str] = {}  # by taste: why its waiting clicks could not be moved in


def target_of(batch: Batch) -> str:
    return batch.taste or choice.name_for(batch.head.backbone)


def mark(batch: Batch, image: int, value: int, among: Sequence[int], taste: str) -> None:
    """`among` are the images on show, in their order, and `taste` the one that the person was told of."""
    if taste != target_of(batch):
        raise InputError(f"Nothing was stored, since clicks now go to {target_of(batch)!r}. Click again.")
    real = {tile["index"] for tile in batch.tiles if not tile["problem"]}
    shown = [index for index in dict.fromkeys(among) if index in real]
    if image not in shown:
        raise InputError(f"Image {image} is a failed one, or is not in this batch. Pick another.")
    backbone, key = batch.head.backbone, batch.pictures[image].key
    features = [torch.from_numpy(batch.pictures[index].views.mean(axis=0)) for index in shown]
    _add(taste, Mark.among(backbone, features, shown.index(image), value, key, batch.id))


def undo(taste: str, picture: str) -> None:
    outline = Inbox(names.taste_path(taste)).outline()
    if outline and any(click.picture == picture for click, _ in outline.clicks):
        _add(taste, Mark.withdrawal(outline.backbone, picture))


def summary(taste: str) -> dict[str, Any]:
    """Its clicks come newest first."""
    found: dict[str, Any] = {"picks": 0, "model": None, "verdict": "", "clicks": [], "saving": False}
    try:
        inbox = Inbox(names.taste_path(taste))
        outline = inbox.outline()
    except AestheticError as error:
        return found | {"problem": without_paths(error)}
    if outline:
        found = {
            "picks": outline.report.picks,
            "model": outline.backbone.model,
            "verdict": "A blend of several tastes." if outline.is_blend else outline.report.verdict,
            "clicks": [
                {"picture": click.picture, "value": value, "of": len(click.rivals) + 1, "time": click.time}
                for click, value in sorted(outline.clicks, key=lambda pair: -pair[0].time)
            ],
            "saving": bool(inbox.files()),
        }
    if found["saving"] and taste not in _unsaved:  # perhaps left by a host that was killed
        settle_later(taste)
    return found | {"problem": _unsaved.get(taste, "")}


def settle_later(taste: str) -> Future[None]:
    return _settler.submit(_settle, taste, Inbox(names.taste_path(taste)))


def _add(taste: str, mark: Mark) -> None:
    with _adding:
        choice.pin()
        Inbox(names.taste_path(taste)).add(mark)
    settle_later(taste)


def _settle(taste: str, inbox: Inbox) -> None:
    if not inbox.files():
        return
    try:
        inbox.settle(_head_for(inbox))
        _unsaved.pop(taste, None)
    except (AestheticError, OSError) as error:
        problem = f"Your latest clicks are kept, but are not in the taste's file yet. {error}"
        _unsaved[taste] = without_paths(problem)
        logging.warning("%s: %s", taste, problem)
    host.announce()


def _head_for(inbox: Inbox) -> Head | None:
    """The latest that ran on the taste's backbone."""
    outline = inbox.outline()
    heads = (batch.head for batch in RECENT.listed()[0])
    return next((head for head in heads if outline and head.backbone == outline.backbone), None)
