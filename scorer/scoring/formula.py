"""A score is a weighted sum of terms, each a head on a backbone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray

from ..backbones.backbone import Backbone
from ..embedding.cache import Embedding
from ..embedding.reader import Reader
from ..embedding.store import Store
from ..errors import InputError
from ..heads.calibration import Calibration
from ..heads.head import Head


@dataclass(frozen=True, eq=False)
class Term:
    name: str
    backbone: Backbone
    head: Head
    weight: float = 1.0

    def scores(self, embeddings: Sequence[Embedding]) -> NDArray[np.float64]:
        """An image with several views, or a clip, gets the mean of their scores."""
        features = torch.from_numpy(np.concatenate([each.views for each in embeddings]))
        counts = [len(each.views) for each in embeddings]
        return np.add.reduceat(self.head.scores(features).numpy(), np.cumsum([0, *counts[:-1]])) / counts


@dataclass(frozen=True, eq=False)
class Formula:
    """The first term sets the scale. It is the one that tastes, audiences and diversity work on."""

    terms: tuple[Term, ...]
    store: Store | None = None

    @property
    def main(self) -> Term:
        return self.terms[0]

    @property
    def readers(self) -> list[Reader]:
        """One for all the terms that see an image in the same way."""
        return list(dict.fromkeys(map(self.reader_of, self.terms)))

    def reader_of(self, term: Term) -> Reader:
        return Reader(term.backbone, term.head.framing, self.store)

    def with_head(self, head: Head) -> "Formula":
        return replace(self, terms=(replace(self.main, head=head), *self.terms[1:]))

    def scores(self, images: Sequence[Sequence[Embedding]]) -> NDArray[np.float64]:
        """From each image's embeddings, by reader. Terms add in Bradley-Terry log-odds."""
        total = np.zeros(len(images))
        for term in self.terms:
            column = self.readers.index(self.reader_of(term))
            scale = term.weight * term.head.module.sharpness / self.main.head.module.sharpness
            total += scale * term.scores([embeddings[column] for embeddings in images])
        return total

    @property
    def calibration(self) -> Calibration | None:
        return self.main.head.calibration if len(self.terms) == 1 else None

    def calibrated(self) -> Calibration:
        if self.calibration is None:
            raise InputError(
                "This scorer has no percentiles yet. Calibrate it on your own images, with the "
                "Calibrate Scorer node, `dino-aesthetic calibrate` or scorer.calibrate(images)."
            )
        return self.calibration
