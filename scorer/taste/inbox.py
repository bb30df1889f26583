"""Clicks on their way into a taste file.

Rewriting and testing a large taste takes a second or so, which a click must not wait for. So each is
first a small file of its own beside the taste, safe on disk, until `settle` moves it in.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from ..backbones.families import backbone_of
from ..backbones.spec import BackboneSpec
from ..errors import ModelError
from ..heads.head import Head
from ..storage.tensors import read_tensors, reading, write_tensors
from .learner import taste_of
from .picks import Click, Picks, check_pick_count, click_key
from .report import Report
from .taste import Taste, blend_is_closed, check_backbone
from .tastefile import Outline, read_outline

# The most that one click is compared with. More would fill a taste with a few large batches, and
# take in images that were out of view.
RIVALS = 7


@dataclass(frozen=True)
class Mark:
    """One click, not yet in a taste."""

    backbone: BackboneSpec
    value: float  # 1 for a favourite, -1 for a dislike, and 0 to take either back
    click: Click
    features: Tensor  # of the clicked image, and then of its rivals

    @classmethod
    def among(
        cls,
        backbone: BackboneSpec,
        shown: Sequence[Tensor],
        place: int,
        value: float,
        picture: str,
        batch: str,
    ) -> "Mark":
        """On the image at this place among those `shown`. Its rivals are the ones nearest to it."""
        places = sorted(range(len(shown)), key=lambda other: abs(other - place))[: RIVALS + 1]
        click = Click(tuple(range(1, len(places))), picture, batch, time.time())
        return cls(backbone, value, click, torch.stack([shown[other] for other in places]))

    @classmethod
    def withdrawal(cls, backbone: BackboneSpec, picture: str) -> "Mark":
        return cls(backbone, 0, Click((), picture, "", time.time()), Picks.none(backbone.layout).features)

    def onto(self, picks: Picks) -> Picks:
        earlier = [image for image, click in picks.clicks.items() if click.picture == self.click.picture]
        picks = picks.only(picks.values.keys() - map(click_key, earlier))
        if not self.value:
            return picks
        key = click_key(0)
        return picks.merged(
            Picks(picks.layout, self.features, {key: self.value}, frozenset([key]), {0: self.click})
        )


class Inbox:
    def __init__(self, path: Path) -> None:
        """`path` is that of the taste, which need not exist yet."""
        self.path = path
        self._folder = path.with_name(f".{path.name}.clicks")

    def files(self) -> list[Path]:
        """Oldest first."""
        return sorted(self._folder.glob("*.click"))

    def add(self, mark: Mark) -> None:
        """Refuses now what the taste could not take later. One thread at a time may call it."""
        if outline := self.outline():
            check_backbone(outline.backbone, mark.backbone)
            if outline.is_blend:
                raise blend_is_closed()
            if mark.value:
                check_pick_count(outline.size + max(len(mark.click.rivals), 1))
        # Later than the last, whatever the clock does.
        number = max([time.time_ns(), *(int(file.stem) + 1 for file in self.files())])
        details = {**mark.backbone.header(), "value": mark.value, "click": vars(mark.click)}
        write_tensors(self._folder / f"{number:020}.click", "click", {"features": mark.features}, details)

    def outline(self) -> Outline | None:
        """With the waiting clicks counted in. None if there is neither a file nor a click."""
        marks = _read(self.files())
        if self.path.is_file() and self.path.stat().st_size:
            outline = read_outline(self.path)
        elif marks:
            outline = Outline(marks[0].backbone, Report(0))
        else:
            return None
        clicks = {click.picture: (click, value) for click, value in outline.clicks}
        clicks |= {mark.click.picture: (mark.click, mark.value) for mark in marks}
        kept = tuple((click, value) for click, value in clicks.values() if value)
        report = replace(outline.report, picks=outline.report.picks + len(kept) - len(outline.clicks))
        size = outline.size + sum(max(len(mark.click.rivals), 1) for mark in marks if mark.value)
        return replace(outline, report=report, size=size, clicks=kept)

    def taste(self) -> Taste | None:
        """With the waiting clicks in it. It waits for no writer."""
        marks = _read(self.files())  # first, since a click leaves only once the taste has it
        stored = Taste.load(self.path) if self.path.is_file() and self.path.stat().st_size else None
        return _with_marks(stored, marks) if marks else stored

    def settle(self, head: Head | None) -> None:
        """Moves the waiting clicks in. Without a `head` to test it over, the taste keeps its figures."""
        files = self.files()
        marks = _read(files)
        if not marks:
            return

        def change(stored: Taste | None) -> Taste:
            taste = _with_marks(stored, marks)
            return taste_of(head, taste.picks) if head and head.backbone == taste.backbone else taste

        Taste.update(self.path, change)
        for file in files:  # oldest first, so that those left by a kill can be applied again
            file.unlink(missing_ok=True)


def _read(files: list[Path]) -> list[Mark]:
    """The latest mark on each picture, oldest first."""
    marks: dict[str, Mark] = {}
    for file in reversed(files):
        try:
            with reading(file, "click"):
                tensors, details = read_tensors(file, "click")
                click = Click(**details["click"] | {"rivals": tuple(details["click"]["rivals"])})
                mark = Mark(backbone_of(details, file), details["value"], click, tensors["features"])
        except ModelError:
            if file.exists():
                raise
            break  # it has just been settled, and so have those before it
        marks.setdefault(click.picture, mark)
    return list(reversed(marks.values()))


def _with_marks(stored: Taste | None, marks: list[Mark]) -> Taste:
    taste = Taste.empty(marks[0].backbone) if stored is None else stored
    picks = taste.picks
    for mark in marks:
        taste.check_backbone(mark.backbone)
        picks = mark.onto(picks)
    report = replace(taste.report, picks=len(picks), trials=min(taste.report.trials, len(picks)))
    return replace(taste, members=((1.0, picks),), report=report)
