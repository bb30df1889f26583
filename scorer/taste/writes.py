"""The changes that are made to one stored taste, each under its lock."""

import os
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from ..errors import AestheticError, InputError
from ..heads.head import Head
from ..storage.files import write_failure
from .inbox import Inbox
from .learner import taste_of
from .picks import merge
from .taste import Taste, locked, rewrite


def save_into(path: Path, taste: Taste, head: Head, replacing: bool = False) -> Taste:
    """Adds a taste to the one at `path`, or replaces that, and gives what is then stored.

    Picks that were recorded into the file outlast a replacement, since nothing can make them again.
    """
    # Here they are only saved, so a later replacement takes them out.
    members = tuple((weight, replace(picks, recorded=frozenset())) for weight, picks in taste.members)
    ours = replace(taste, members=members)

    def change(stored: Taste | None) -> Taste:
        if stored is None:
            return ours
        if ours.same_as(stored):
            return stored
        blends = stored.is_blend or ours.is_blend
        has_recorded = any(picks.recorded for _, picks in stored.members)
        if replacing and not has_recorded and (blends or stored.backbone != ours.backbone):
            return ours
        if blends:
            fix = "That taste holds recorded picks" if replacing else "Or choose 'replace it'"
            raise InputError(
                f"That name is taken, and a blend can't be mixed with picks. Choose another. {fix}."
            )
        stored.check_backbone(ours.backbone)
        theirs, base = stored.picks, ours.base_at(path)
        picks = merge(theirs.from_folders_of(ours.picks) if base is None else base, ours.picks, theirs)
        if replacing:
            picks = picks.among(ours.picks).merged(theirs.only(theirs.recorded))
        return taste_of(head, picks)

    return Taste.update(path, change)


def settle(path: Path, head: Head | None = None) -> None:
    """Moves waiting clicks into their taste. Without a `head` to test it over, it keeps its figures."""
    with locked(path):
        _settle(path, head)


def move(old: Path, new: Path) -> None:
    """Gives a taste and its waiting clicks a free place. The caller keeps new clicks away."""
    with ExitStack() as locks, ExitStack() as undo:
        # In one order for all callers. Where case makes no difference, two spellings are one lock.
        for _, path in sorted({str(each.resolve()).casefold(): each for each in (old, new)}.items()):
            locks.enter_context(locked(path))
        source, target = Inbox(old), Inbox(new)
        respelled = old.name.casefold() == new.name.casefold() and new.exists() and new.samefile(old)
        if (os.path.lexists(new) or target.files()) and not respelled:
            raise InputError(f"There is a taste named {new.stem!r} already. Rename or remove that first.")
        # The taste is then one file, which a kill can't split. A damaged one, or a full disk, has two parts.
        with suppress(AestheticError):
            _settle(old, None)
        try:
            if source.files():
                with suppress(FileNotFoundError):
                    target.folder.rmdir()
                source.folder.rename(target.folder)
                undo.callback(target.folder.rename, source.folder)
            if os.path.lexists(old):
                old.rename(new)
            undo.pop_all()
        except OSError as error:
            raise write_failure(new, error) from error


def _settle(path: Path, head: Head | None) -> None:
    def tested(stored: Taste | None) -> Taste:
        assert stored is not None
        fits = head and head.backbone == stored.backbone and not stored.is_blend
        return taste_of(head, stored.picks) if head and fits else stored

    if Inbox(path).files():
        rewrite(path, tested)
