"""A taste: the picks of one person, or of several with weights, and its file."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import torch
from filelock import FileLock

from ..backbones.settings import plain_torch
from ..backbones.spec import BackboneSpec
from ..errors import CorruptFileError, InputError, ModelError
from ..storage.files import PathLike, check_target, write_failure
from ..storage.tensors import tensor_file
from .picks import Picks
from .report import Report
from .tastefile import Members, read_taste, write_taste


@dataclass(frozen=True, eq=False, repr=False)
class Taste:
    """Holds features, not images, and works over any head on the same backbone."""

    backbone: BackboneSpec
    members: Members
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
            raise blend_is_closed()
        return self.members[0][1]

    def same_as(self, other: "Taste") -> bool:
        return len(self.members) == len(other.members) and all(
            weight == other_weight
            and picks.values == others.values
            and (picks.clicks, picks.folders) == (others.clicks, others.folders)
            and torch.equal(picks.features, others.features)
            for (weight, picks), (other_weight, others) in zip(self.members, other.members, strict=True)
        )

    def check_backbone(self, backbone: BackboneSpec) -> None:
        check_backbone(self.backbone, backbone)

    def save(self, path: PathLike) -> None:
        """Replaces any taste there. If it grew from that file, picks added to it meanwhile are kept."""

        def change(stored: Taste | None) -> Taste:
            if stored is None or not self.loaded or self.loaded[0] != Path(path).resolve():
                return self
            stored.check_backbone(self.backbone)
            added = stored.picks.beyond(self.loaded[1]).beyond(self.picks)
            if not added:
                return self
            picks = self.picks.merged(added).merged(self.picks.beyond(self.loaded[1]))
            return Taste(self.backbone, ((1.0, picks),), Report(len(picks)))

        Taste.update(path, change, overwrite=True)

    @staticmethod
    def update(
        path: PathLike, change: Callable[["Taste | None"], "Taste"], overwrite: bool = False
    ) -> "Taste":
        """Saves what `change` makes of the stored taste, or of None, while other writers wait.

        With `overwrite`, it is written even if its picks are the same, and a damaged taste counts as None.
        """
        with _locked(path):
            stored = None
            with suppress(CorruptFileError) if overwrite else nullcontext():
                stored = Taste.stored(path)
            taste = change(stored)
            # Writing the same picks again would make ComfyUI run everything downstream again.
            if overwrite or stored is None or not taste.same_as(stored):
                write_taste(path, taste.backbone, taste.members, taste.report)
        return taste

    @staticmethod
    def stored(path: PathLike) -> "Taste | None":
        """What is at a place that a taste is to be written to."""
        check_target(path, tensor_file("taste"))
        return Taste.load(path) if Path(path).exists() and Path(path).stat().st_size else None

    @classmethod
    def load(cls, path: PathLike) -> "Taste":
        with plain_torch():
            backbone, members, report = read_taste(path)
        loaded = (Path(path).resolve(), members[0][1]) if len(members) == 1 else None
        return cls(backbone, members, report, loaded)

    def __repr__(self) -> str:
        return f"Taste({self.backbone.model}: {self.report})"


def check_backbone(own: BackboneSpec, other: BackboneSpec) -> None:
    if other != own:
        raise ModelError(
            f"This taste was learned on {own.model} ({own.name}), and can't be used with "
            f"{other.model} ({other.name}). Load the model {own.model}, or learn it again."
        )


def blend_is_closed() -> InputError:
    return InputError("A blend can't take more picks. Add them to one of its tastes, and blend again.")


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
