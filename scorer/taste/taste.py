"""A taste: the picks of one person, or of several with weights, and its file."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import compress
from pathlib import Path

import torch
from filelock import FileLock

from ..backbones.families import backbone_of
from ..backbones.settings import plain_torch
from ..backbones.spec import BackboneSpec
from ..errors import InputError, ModelError
from ..storage.files import PathLike, check_target, write_failure
from ..storage.tensors import read_tensors, reading, tensor_file, write_tensors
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

    backbone: BackboneSpec
    members: tuple[tuple[float, Picks], ...]  # weights add up to 1
    report: Report
    loaded: tuple[Path, Picks] | None = None  # the file that it grew from, and what that held then

    @classmethod
    def empty(cls, backbone: BackboneSpec) -> "Taste":
        return cls(backbone, ((1.0, Picks.none(backbone.layout)),), Report(0))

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
            taste.check_backbone(tastes[0].backbone)
        members = tuple(
            (weight * share / sum(weights), picks)
            for taste, weight in zip(tastes, weights, strict=True)
            for share, picks in taste.members
            if weight
        )
        return cls(tastes[0].backbone, members, Report(sum(len(picks) for _, picks in members)))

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

    def check_backbone(self, backbone: BackboneSpec) -> None:
        own = self.backbone
        if backbone != own:
            raise ModelError(
                f"This taste was learned on {own.model} ({own.name}), and can't be used with "
                f"{backbone.model} ({backbone.name}). Load the model {own.model}, or learn it again."
            )

    def save(self, path: PathLike) -> None:
        """Replaces any taste there. If it grew from that file, picks added to it meanwhile are kept."""
        with _locked(path):
            taste = self
            if self.loaded and self.loaded[0] == Path(path).resolve() and (stored := Taste.stored(path)):
                stored.check_backbone(self.backbone)
                if added := stored.picks.beyond(self.loaded[1]).beyond(self.picks):
                    picks = self.picks.merged(added).merged(self.picks.beyond(self.loaded[1]))
                    taste = Taste(self.backbone, ((1.0, picks),), Report(len(picks)))
            taste._write(path)

    @staticmethod
    def update(path: PathLike, change: Callable[["Taste | None"], "Taste"]) -> "Taste":
        """Saves what `change` makes of the stored taste, or of None, while other writers wait."""
        with _locked(path):
            stored = Taste.stored(path)
            taste = change(stored)
            # Writing the same picks again would make ComfyUI run everything downstream again.
            if stored is None or not taste.same_as(stored):
                taste._write(path)
        return taste

    def _write(self, path: PathLike) -> None:
        tensors = {}
        for number, (_, picks) in enumerate(self.members):
            tensors[f"{number}.features"] = picks.features
            tensors[f"{number}.picks"] = torch.tensor(picks.listed(), dtype=torch.float64).view(-1, 4)
            tensors[f"{number}.recorded"] = torch.tensor(
                [key in picks.recorded for key in picks.values]
            ).byte()
        details = {"weights": [weight for weight, _ in self.members], "report": asdict(self.report)}
        write_tensors(path, "taste", tensors, {**self.backbone.header(), **details})

    @staticmethod
    def stored(path: PathLike) -> "Taste | None":
        """What is at a place that a taste is to be written to."""
        check_target(path, tensor_file("taste"))
        return Taste.load(path) if Path(path).exists() and Path(path).stat().st_size else None

    @classmethod
    def load(cls, path: PathLike) -> "Taste":
        members = []
        with reading(path, "taste"), plain_torch():
            tensors, details = read_tensors(path, "taste")
            backbone = backbone_of(details, path)
            for number, weight in enumerate(details["weights"]):
                features, rows = tensors[f"{number}.features"].float(), tensors[f"{number}.picks"]
                check_pick_count(len(rows))
                values = {(Kind(int(kind)), int(a), int(b)): value for kind, a, b, value in rows.tolist()}
                # A file that doesn't say has its pairs from Record Pick or the labelling page.
                marks = tensors.get(f"{number}.recorded", rows[:, 0] == Kind.PAIR).tolist()
                picks = Picks(backbone.layout, features, values, frozenset(compress(values, marks)))
                if features.shape[1:] != (backbone.layout.size,) or picks.images() != list(
                    range(len(features))
                ):
                    raise ValueError("its picks don't match its features")
                members.append((float(weight), picks))
            if not math.isclose(sum(abs(weight) for weight, _ in members), 1):
                raise ValueError("its weights don't add up to 1")
            loaded = (Path(path).resolve(), members[0][1]) if len(members) == 1 else None
            return cls(backbone, tuple(members), Report(**details["report"]), loaded)

    def __repr__(self) -> str:
        return f"Taste({self.backbone.model}: {self.report})"


@contextmanager
def _locked(path: PathLike) -> Iterator[None]:
    """Every writer of a taste holds this, in any process."""
    check_target(path, tensor_file("taste"))
    real = Path(path).resolve()
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        held = FileLock(real.parent / f".{real.name}.lock").acquire()
    except OSError as error:
        raise write_failure(path, error) from error
    with held, plain_torch():
        yield
