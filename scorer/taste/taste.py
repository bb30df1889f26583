"""A taste: the picks of one person, or of several with weights, and its file."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import torch

from ..backbones.layout import PARTS
from ..errors import InputError, ModelError
from ..heads.models import ModelSpec
from ..storage.files import PathLike, read_tensors, reading, write_tensors
from .picks import Kind, Picks, check_pick_count

_ENOUGH_TO_JUDGE = 20  # picks


@dataclass(frozen=True)
class Report:
    """How often each scorer puts first what the person did, in picks that the taste didn't see."""

    picks: int
    comparisons: int = 0
    personal: float | None = None
    generic: float | None = None

    def __str__(self) -> str:
        learned = f"{self.picks} pick{'s' * (self.picks != 1)}."
        if self.personal is None or self.generic is None:
            return (
                f"{learned} Add pairs, ratings, or both liked and disliked images to see how well it "
                "predicts."
            )
        few = " That is too few to be sure." if self.picks < _ENOUGH_TO_JUDGE else ""
        return (
            f"{learned} On held-out picks, the taste is right {self.personal:.0%} of the time, "
            f"and the generic head {self.generic:.0%}.{few}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Taste:
    """Holds features, not images, and works over any head on the same backbone."""

    spec: ModelSpec
    members: tuple[tuple[float, Picks], ...]  # weights add up to 1
    report: Report

    @classmethod
    def empty(cls, spec: ModelSpec) -> "Taste":
        return cls(spec, ((1.0, Picks(torch.zeros(0, PARTS * spec.width))),), Report(0))

    @classmethod
    def blend(cls, tastes: Sequence["Taste"], weights: Sequence[float] | None = None) -> "Taste":
        """A group's taste, whose score is the weighted mean of its members' scores."""
        weights = [1.0] * len(tastes) if weights is None else list(weights)
        if (
            len(weights) != len(tastes)
            or not all(0 <= each < math.inf for each in weights)
            or not any(weights)
        ):
            raise InputError(
                f"Blending needs a weight, 0 or more, for each of the {len(tastes)} tastes, "
                f"and one above 0. Got {weights}."
            )
        for taste in tastes:
            taste.check_backbone(tastes[0].spec)
        members = tuple(
            (weight * share / sum(weights), picks)
            for taste, weight in zip(tastes, weights, strict=True)
            for share, picks in taste.members
            if weight
        )
        return cls(tastes[0].spec, members, Report(sum(len(picks) for _, picks in members)))

    def __len__(self) -> int:
        return sum(len(picks) for _, picks in self.members)

    @property
    def picks(self) -> Picks:
        if len(self.members) > 1:
            raise InputError("A blend can't take more picks. Add them to one of its tastes, and blend again.")
        return self.members[0][1]

    def same_as(self, other: "Taste") -> bool:
        return len(self.members) == len(other.members) and all(
            weight == other_weight
            and picks.values == others.values
            and torch.equal(picks.features, others.features)
            for (weight, picks), (other_weight, others) in zip(self.members, other.members, strict=True)
        )

    def check_backbone(self, spec: ModelSpec) -> None:
        if spec != self.spec:
            raise ModelError(
                f"This taste was learned on {self.spec.name} ({self.spec.backbone}), and can't be used "
                f"with {spec.name} ({spec.backbone}). Load the model {self.spec.name}, or learn it again."
            )

    def save(self, path: PathLike) -> None:
        tensors = {}
        for number, (_, picks) in enumerate(self.members):
            tensors[f"{number}.features"] = picks.features
            tensors[f"{number}.picks"] = torch.tensor(picks.listed(), dtype=torch.float64).view(-1, 4)
        details = {"weights": [weight for weight, _ in self.members], "report": asdict(self.report)}
        write_tensors(path, "taste", self.spec, tensors, details)

    @classmethod
    def load(cls, path: PathLike) -> "Taste":
        spec, tensors, details = read_tensors(path, "taste")
        members = []
        with reading(path, "taste"):
            for number, weight in enumerate(details["weights"]):
                features, rows = tensors[f"{number}.features"].float(), tensors[f"{number}.picks"].tolist()
                check_pick_count(len(rows))
                values = {(Kind(int(kind)), int(a), int(b)): value for kind, a, b, value in rows}
                picks = Picks(features, values)
                if features.shape[1:] != (PARTS * spec.width,) or picks.images() != list(
                    range(len(features))
                ):
                    raise ValueError("its picks don't match its features")
                members.append((float(weight), picks))
            if not math.isclose(sum(abs(weight) for weight, _ in members), 1):
                raise ValueError("its weights don't add up to 1")
            return cls(spec, tuple(members), Report(**details["report"]))

    def __repr__(self) -> str:
        return f"Taste({self.spec.name}: {self.report})"
