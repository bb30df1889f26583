"""The term that a model is: a head on a backbone, with any taste on top."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..backbones.backbone import Backbone
from ..embedding.reader import Reader
from ..embedding.stages import Embedded
from ..heads.calibration import Calibration
from ..heads.head import Head
from .term import Numbers, Term

TASTE = "taste"


@dataclass(frozen=True, eq=False)
class HeadTerm(Term):
    backbone: Backbone
    head: Head
    generic: Head | None = None  # what lies under a taste

    @property
    def reader(self) -> Reader:
        return Reader(self.backbone, self.head.framing)

    @property
    def calibration(self) -> Calibration | None:
        return self.head.calibration

    @property
    def sharpness(self) -> float:
        return self.head.module.sharpness

    @property
    def names(self) -> tuple[str, ...]:
        is_corrected = self.generic and self.generic.module is not self.head.module
        return (self.name, TASTE) if is_corrected else (self.name,)

    def scores(self, images: Sequence[Embedded], prompts: Sequence[str] | None) -> Numbers:
        return mean_scores(self.head, [each.embedding.views for each in images])

    def parts(self, images: Sequence[Embedded], prompts: Sequence[str] | None) -> list[Numbers]:
        whole = self.scores(images, prompts)
        if self.generic is None or len(self.names) == 1:
            return [whole]
        alone = replace(self, head=self.generic).scores(images, prompts)
        return [alone, whole - alone]


def mean_scores(head: Head, stacks: Sequence[NDArray[Any]]) -> Numbers:
    """The mean of the head's scores over each image's stack of views."""
    counts = [len(stack) for stack in stacks]
    scores = head.scores(torch.from_numpy(np.concatenate(stacks))).numpy()
    return np.add.reduceat(scores, np.cumsum([0, *counts[:-1]])) / counts
