"""A score is a weighted sum of terms."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..embedding.reader import Reader
from ..embedding.stages import Embedded
from ..embedding.store import Store
from ..errors import InputError
from ..heads.calibration import Calibration
from ..heads.head import Head
from .terms import ListedTerm, Numbers, RewardTerm, Term

AnyTerm = Term | RewardTerm | ListedTerm


@dataclass(frozen=True, eq=False)
class Formula:
    """`main` sets the scale. It is the term that tastes, audiences and diversity work on."""

    main: Term
    others: tuple[AnyTerm, ...] = ()
    store: Store | None = None
    prompts: str | tuple[str, ...] | None = None  # one for all the images, or one for each
    # Percentiles that were measured on a sum, and the names and weights of the `others` in it.
    measured: tuple[Calibration, frozenset[tuple[str, float]]] | None = None
    # What was loaded for it later. Formulas made from it share this, so that nothing loads twice.
    loaded: dict[str, Any] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [term.name for term in (self.main, *self.others)]

    @cached_property
    def readers(self) -> list[Reader]:
        """One for all the terms that see an image in the same way; the first is the main term's."""
        on_backbones = (term for term in (self.main, *self.others) if isinstance(term, Term))
        return list(dict.fromkeys(map(self._reader_of, on_backbones)))

    @property
    def needs_pixels(self) -> bool:
        return any(isinstance(term, RewardTerm) for term in self.others)

    def with_head(self, head: Head) -> "Formula":
        return replace(self, main=replace(self.main, head=head), measured=None)

    def with_term(self, term: AnyTerm) -> "Formula":
        """Under a name of its own."""
        name, number = term.name, 1
        while name in self.names:
            number += 1
            name = f"{term.name} {number}"
        return replace(self, others=(*self.others, replace(term, name=name)))

    def with_calibration(self, calibration: Calibration) -> "Formula":
        if not self.others:
            return self.with_head(replace(self.main.head, calibration=calibration))
        return replace(
            self, measured=(calibration, frozenset((term.name, term.weight) for term in self.others))
        )

    def parts(self, images: Sequence[Embedded]) -> Numbers:
        """(images, terms): what each term adds to each score."""
        prompts = self._prompts_of(images)
        columns = []
        for term in (self.main, *self.others):
            if isinstance(term, Term):
                place = self.readers.index(self._reader_of(term))
                scores = term.scores([each.embeddings[place] for each in images], prompts)
            else:
                scores = term.scores(images, prompts)
            columns.append(self._factor(term) * scores)
        return np.stack(columns, axis=1)

    def check_count(self, images: int, at_least: bool = False) -> None:
        """That there is a prompt for each image. With `at_least`, more images may come."""
        if isinstance(self.prompts, tuple) and (
            images > len(self.prompts) or (images < len(self.prompts) and not at_least)
        ):
            raise InputError(
                f"There are {len(self.prompts)} prompts for {'at least ' * at_least}{images} images. "
                "Give one for each image, or one text for all."
            )

    @cached_property
    def calibration(self) -> Calibration | None:
        calibration, rest = self.main.head.calibration, list(self.others)
        if self.measured and self.measured[1] <= {(term.name, term.weight) for term in rest}:
            calibration, covered = self.measured
            rest = [term for term in rest if (term.name, term.weight) not in covered]
        for term in rest:
            if calibration is None or not isinstance(term, Term) or term.head.calibration is None:
                return None
            calibration = calibration.plus(term.head.calibration, self._factor(term))
        return calibration

    def calibrated(self) -> Calibration:
        if self.calibration is None:
            if self.main.head.calibration and any(isinstance(term, ListedTerm) for term in self.others):
                raise InputError("With extra scores there are no percentiles. Use min_score in their place.")
            raise InputError(
                "This scorer has no percentiles yet. Calibrate it on your own images, with the "
                "Calibrate Scorer node, `dino-aesthetic calibrate` or scorer.calibrate(images)."
            )
        return self.calibration

    def _factor(self, term: AnyTerm) -> float:
        """Terms add in Bradley-Terry log-odds, and the sum is on the main head's scale."""
        sharpness = term.head.module.sharpness if isinstance(term, Term) else 1.0
        return term.weight * sharpness / self.main.head.module.sharpness

    def _reader_of(self, term: Term) -> Reader:
        return Reader(term.backbone, term.head.framing, self.store)

    def _prompts_of(self, images: Sequence[Embedded]) -> list[str] | None:
        if self.prompts is None:
            return None
        if isinstance(self.prompts, str):
            return [self.prompts] * len(images)
        self.check_count(images[-1].position + 1, at_least=True)
        return [self.prompts[each.position] for each in images]
