"""A taste: the picks of one person, or of several with weights, and its file."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from filelock import FileLock

from ..backbones.settings import plain_torch
from ..backbones.spec import BackboneSpec
from ..errors import CorruptFileError, InputError, ModelError
from ..storage.files import PathLike, check_target, write_failure
from ..storage.tensors import tensor_file
from .inbox import Inbox
from .picks import Picks, merge
from .report import Report
from .tastefile import Members, write_taste


@dataclass(frozen=True, eq=False, repr=False)
class Taste:
    """A taste holds features, not images, and works over any head on the same backbone."""

    backbone: BackboneSpec
    members: Members
    report: Report
    loaded: tuple[Path, Picks] | None = None  # the file that it grew from, and what that held then
    saved: tuple[Path, Picks] | None = None  # the file that it last replaced, and with what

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
    def is_blend(self) -> bool:
        return len(self.members) > 1

    @property
    def picks(self) -> Picks:
        if self.is_blend:
            raise blend_is_closed()
        return self.members[0][1]

    def same_as(self, other: "Taste") -> bool:
        return len(self.members) == len(other.members) and all(
            weight == other_weight
            and picks.values == others.values
            and (picks.clicks, picks.folders) == (others.clicks, others.folders)
            and picks.withdrawn == others.withdrawn
            and torch.equal(picks.features, others.features)
            for (weight, picks), (other_weight, others) in zip(self.members, other.members, strict=True)
        )

    def check_backbone(self, backbone: BackboneSpec) -> None:
        check_backbone(self.backbone, backbone)

    def base_at(self, path: PathLike) -> Picks | None:
        """What the file at `path` held when this taste grew from it. None if it didn't."""
        return self.loaded[1] if self.loaded and self.loaded[0] == Path(path).resolve() else None

    def save(self, path: PathLike) -> None:
        """Replaces any taste there. If it grew from that file, others' changes since then are kept."""
        base = self.base_at(path)

        def change(stored: Taste | None) -> Taste:
            if stored is None or base is None:
                return self
            stored.check_backbone(self.backbone)
            picks = merge(base, self.picks, stored.picks)
            differs = picks.beyond(self.picks) or self.picks.beyond(picks)
            return Taste(self.backbone, ((1.0, picks),), Report(len(picks)) if differs else self.report)

        Taste.update(path, change, overwrite=True)
        if not self.is_blend:  # so that a later save carries only what has changed since this one
            object.__setattr__(
                self, "saved" if base is None else "loaded", (Path(path).resolve(), self.picks)
            )

    @staticmethod
    def update(
        path: PathLike, change: Callable[["Taste | None"], "Taste"], overwrite: bool = False
    ) -> "Taste":
        """Saves what `change` makes of the stored taste, or of None, while other writers wait.

        With `overwrite`, it is written even if its picks are the same, and a damaged taste counts as None.
        """
        check_target(path, tensor_file("taste"))
        with locked(path):
            return rewrite(Path(path), change, overwrite)

    @staticmethod
    def stored(path: PathLike) -> "Taste | None":
        """Loads any taste at a place that one is to be written to, and refuses a place that can't be."""
        check_target(path, tensor_file("taste"))
        return Taste.load(path) if Inbox(Path(path)).has_taste() else None

    @staticmethod
    def load(path: PathLike) -> "Taste":
        """Reads a taste, with any clicks that are still on their way into its file."""
        inbox = Inbox(Path(path))
        with plain_torch():
            return _as_stored(Taste(*inbox.contents(inbox.files())), inbox.path)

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


@plain_torch()
def rewrite(path: Path, change: Callable[[Taste | None], Taste], overwrite: bool = False) -> Taste:
    """Does the work of `Taste.update`, for a caller that holds the lock. Waiting clicks move in."""
    inbox, stored = Inbox(path), None
    waiting = inbox.files()
    with suppress(CorruptFileError) if overwrite else nullcontext():
        if waiting or inbox.has_file():
            stored = _as_stored(Taste(*inbox.contents(waiting)), path)
    taste = change(stored)
    # Writing the same picks again would make ComfyUI run everything downstream again.
    if overwrite or waiting or stored is None or not taste.same_as(stored):
        write_taste(path, taste.backbone, taste.members, taste.report)
    for file in waiting:  # oldest first, so that those left by a kill can be applied again
        file.unlink(missing_ok=True)
    return _as_stored(taste, path)


@contextmanager
def locked(path: PathLike) -> Iterator[None]:
    """Keeps other writers of this file waiting, in any process."""
    real = Path(path).resolve()
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        held = FileLock(real.parent / f".{real.name}.lock").acquire()
    except OSError as error:
        raise write_failure(path, error) from error
    with held:
        yield


def _as_stored(taste: Taste, path: Path) -> Taste:
    return replace(taste, loaded=None if taste.is_blend else (path.resolve(), taste.picks))
