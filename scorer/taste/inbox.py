"""Clicks on their way into a taste file.

Rewriting and testing a large taste takes a second or so, which a click must not wait for. So each is
first a small file of its own beside the taste, safe on disk, until the next writer moves it in.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from ..backbones.families import backbone_of
from ..backbones.spec import BackboneSpec
from ..errors import CorruptFileError, ModelError
from ..storage.tensors import read_tensors, reading, write_tensors
from .picks import Click, Picks, click_key, size_of
from .report import Report
from .tastefile import Members, Outline, read_outline, read_taste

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
        """Marks the image at this place among those `shown`. Its rivals are the ones nearest to it."""
        places = sorted(range(len(shown)), key=lambda other: abs(other - place))[: RIVALS + 1]
        click = Click(tuple(range(1, len(places))), picture, batch, time.time())
        return cls(backbone, value, click, torch.stack([shown[other] for other in places]))

    @classmethod
    def withdrawal(cls, backbone: BackboneSpec, picture: str) -> "Mark":
        return cls(backbone, 0, Click((), picture, "", time.time()), Picks.none(backbone.layout).features)

    def onto(self, picks: Picks) -> Picks:
        """Puts this mark in place of any earlier click on its picture. Doing so twice changes nothing."""
        earlier = {click.id for click in picks.clicks.values() if click.picture == self.click.picture}
        picks = replace(picks.without(earlier), withdrawn=(picks.withdrawn | earlier) - {self.click.id})
        if not self.value:
            return picks
        key = click_key(0)
        return picks.merged(
            Picks(picks.layout, self.features, {key: self.value}, frozenset([key]), {0: self.click})
        )


class Inbox:
    """The waiting clicks of the taste at `path`, whose file need not exist yet. Reading needs no lock."""

    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, path.parent / f".{path.name}.clicks"

    def files(self) -> list[Path]:
        """Lists the waiting clicks, oldest first."""
        return sorted(self.folder.glob("[0-9]*.click"))

    def has_file(self) -> bool:
        return self.path.is_file() and self.path.stat().st_size > 0

    def has_taste(self) -> bool:
        return bool(self.files()) or self.has_file()

    def add(self, mark: Mark) -> None:
        """Stores a click. One caller at a time may do so."""
        # Later than the last, whatever the clock does.
        number = max([time.time_ns(), *(int(file.stem) + 1 for file in self.files())])
        details = {**mark.backbone.header(), "value": mark.value, "click": vars(mark.click)}
        write_tensors(self.folder / f"{number:020}.click", "click", {"features": mark.features}, details)

    def outline(self, *more: Mark) -> Outline | None:
        """The taste's outline, with its waiting clicks and any `more`. None if there is no taste."""
        marks = [*_read(self.files()), *more]
        if self.has_file():
            outline = read_outline(self.path)
        elif marks:
            outline = Outline(marks[0].backbone, Report(0))
        else:
            return None
        clicks = {click.picture: (click, value) for click, value in outline.clicks}
        for mark in _fitting(marks, outline.backbone, outline.is_blend):
            clicks[mark.click.picture] = mark.click, mark.value
        kept = tuple((click, value) for click, value in clicks.values() if value)
        report = replace(outline.report, picks=outline.report.picks + len(kept) - len(outline.clicks))
        growth = size_of(click for click, _ in kept) - size_of(click for click, _ in outline.clicks)
        return replace(outline, report=report, size=outline.size + growth, clicks=kept)

    def contents(self, files: list[Path]) -> tuple[BackboneSpec, Members, Report]:
        """What the taste's file holds, with the clicks in these `files` applied."""
        marks = _read(files)  # first, since a click leaves only once the taste's file has it
        if marks and not self.has_file():
            backbone, report = marks[0].backbone, Report(0)
            members: Members = ((1.0, Picks.none(backbone.layout)),)
        else:
            backbone, members, report = read_taste(self.path)
        for mark in _fitting(marks, backbone, len(members) > 1):
            picks = mark.onto(members[0][1])
            members = ((1.0, picks),)
            report = replace(report, picks=len(picks), trials=min(report.trials, len(picks)))
        return backbone, members, report


def _fitting(marks: list[Mark], backbone: BackboneSpec, is_blend: bool) -> list[Mark]:
    """Leaves out marks that the taste can't take: they were for one that it has since replaced."""
    return [mark for mark in marks if mark.backbone == backbone and not is_blend]


def _read(files: list[Path]) -> list[Mark]:
    marks: list[Mark] = []
    for file in files:
        try:
            with reading(file, "click"):
                tensors, details = read_tensors(file, "click")
                click = Click(**details["click"] | {"rivals": tuple(details["click"]["rivals"])})
                marks.append(Mark(backbone_of(details, file), details["value"], click, tensors["features"]))
        except ModelError as error:
            if not file.exists():
                marks.clear()  # it has just been moved in, and so have those before it
            elif isinstance(error, CorruptFileError):
                raise ModelError(f"The click {file} is damaged. Delete it; the other picks stay.") from error
            else:
                raise
    return marks
