"""A score is a weighted sum of terms."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..embedding.reader import Reader
from ..embedding.stages import Embedded
from ..embedding.store import Store
from ..errors import InputError
from ..heads.calibration import Calibration
from ..heads.head import Head
from .quality import TASTE, HeadTerm
from .term import Numbers, Term


@dataclass(frozen=True, eq=False)
class Formula:
    """A sum of terms. `main` sets the scale, and is what tastes, audiences and diversity work on."""

    main: HeadTerm
    others: tuple[Term, ...] = ()
    store: Store | None = None
    prompts: str | tuple[str, ...] | None = None  # one for all the images, or one for each
    # Percentiles that were measured on a sum, and the names and weights of the `others` in it.
    measured: tuple[Calibration, frozenset[tuple[str, float]]] | None = None

    @property
    def terms(self) -> tuple[Term, ...]:
        return (self.main, *self.others)

    @cached_property
    def names(self) -> list[str]:
        return [name for term in self.terms for name in term.names]

    @cached_property
    def readers(self) -> list[Reader]:
        """One reader for all the terms that see an image in the same way. The first is the main term's."""
        wanted = [term.reader for term in self.terms if term.reader]
        with_patches = {reader.sight for reader in wanted if reader.patches}
        sights = dict.fromkeys(reader.sight for reader in wanted)
        return [Reader(*sight, self.store, sight in with_patches) for sight in sights]

    def with_head(self, head: Head, generic: Head | None) -> "Formula":
        return replace(self, main=replace(self.main, head=head, generic=generic), measured=None)

    def with_term(self, term: Term) -> "Formula":
        """This formula plus a term, which gets a number if its name is taken."""
        name, number = term.name, 1
        while name in (*self.names, TASTE):
            number += 1
            name = f"{term.name} {number}"
        ready = replace(term, name=name).for_prompts(_listed(self.prompts))
        return replace(self, others=(*self.others, ready))

    def with_prompts(self, prompts: str | tuple[str, ...]) -> "Formula":
        """This formula, with its terms given these prompts in place of any others."""
        listed = _listed(prompts)
        others = tuple(term.for_prompts(listed) for term in self.others)
        return replace(self, main=self.main.for_prompts(listed), others=others, prompts=prompts)

    def with_calibration(self, calibration: Calibration) -> "Formula":
        if self.others:
            covered = frozenset((term.name, term.weight) for term in self.others)
            return replace(self, measured=(calibration, covered))
        head, generic = self.main.head, self.main.generic
        if generic:  # so that it outlasts a change of taste
            generic = replace(generic, calibration=calibration.moved(head.scores, generic.scores))
        return self.with_head(replace(head, calibration=calibration), generic)

    def parts(self, images: Sequence[Embedded]) -> Numbers:
        """What each of the `names` adds to each score, as (images, names)."""
        prompts, sights = self._prompts_of(images), [reader.sight for reader in self.readers]
        columns = []
        for term in self.terms:
            seen = images
            if place := sights.index(term.reader.sight) if term.reader else 0:
                seen = [replace(each, embeddings=(each.embeddings[place],)) for each in images]
            columns += [self._factor(term) * np.asarray(part) for part in term.parts(seen, prompts)]
        return np.stack(columns, axis=1)

    def check_count(self, images: int, at_least: bool = False) -> None:
        """Refuses prompts that are too few or too many. With `at_least`, more images may come."""
        if self.prompts is None and (term := next((term for term in self.terms if term.needs_prompts), None)):
            raise InputError(
                f"The score's {term.name} needs a prompt. Give one with the Follow Prompt node, "
                "--prompt or scorer.with_prompt(text)."
            )
        if isinstance(self.prompts, tuple) and (
            images > len(self.prompts) or (images < len(self.prompts) and not at_least)
        ):
            raise InputError(
                f"There are {len(self.prompts)} prompts for {'at least ' * at_least}{images} images. "
                "Give one for each image, or one text for all."
            )

    @cached_property
    def calibration(self) -> Calibration | None:
        return self.calibration_of(self.names)

    def calibration_of(self, names: Container[str]) -> Calibration | None:
        """The percentiles for a sum of the main term and those others that are named."""
        calibration, rest = self.main.calibration, [term for term in self.others if term.names[0] in names]
        if self.measured and self.measured[1] <= {(term.name, term.weight) for term in rest}:
            calibration, covered = self.measured
            rest = [term for term in rest if (term.name, term.weight) not in covered]
        for term in rest:
            if calibration is None or term.calibration is None:
                return None
            calibration = calibration.plus(term.calibration, self._factor(term))
        return calibration

    def calibrated(self) -> Calibration:
        if self.calibration is None:
            reasons = [term.no_percentiles for term in self.others if term.no_percentiles]
            if self.main.calibration and reasons:
                raise InputError(reasons[0])
            raise InputError(
                "This scorer has no percentiles yet. Calibrate it on your own images, with the "
                "Calibrate Scorer node, `dino-aesthetic calibrate` or scorer.calibrate(images)."
            )
        return self.calibration

    def _factor(self, term: Term) -> float:
        """Terms add in Bradley-Terry log-odds, and the sum is on the main term's scale."""
        return term.weight * term.sharpness / self.main.sharpness

    def _prompts_of(self, images: Sequence[Embedded]) -> list[str] | None:
        self.check_count(images[-1].position + 1, at_least=True)
        if isinstance(self.prompts, tuple):
            return [self.prompts[each.position] for each in images]
        return None if self.prompts is None else [self.prompts] * len(images)


def _listed(prompts: str | tuple[str, ...] | None) -> tuple[str, ...]:
    return (prompts,) if isinstance(prompts, str) else prompts or ()
