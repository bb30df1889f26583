"""Tells which of a database's choices belong to a taste, since several tastes may share one."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from ..backbones.spec import BackboneSpec
from ..errors import AestheticError
from ..sorting.listing import Note, counted
from ..taste.picks import Key, Picks
from ..taste.taste import Taste
from .database import Database, Row
from .pairs import picks_of

DEFAULT_TASTE = "taste.safetensors"


def own_rows(database: Database, taste: Path, backbone: BackboneSpec, note: Note) -> list[Row]:
    """Lists the choices that were made for this taste, oldest first, and notes those left with others.

    A choice whose taste is unknown, or has moved, goes only to a taste that already holds its picks.
    """
    name = database.name_of(taste)
    unknown = [row for row in database.rows() if row.taste is None]
    if unknown and name == DEFAULT_TASTE and not taste.exists():
        database.assign(unknown, name)
    elif unknown and name != DEFAULT_TASTE:
        # Earlier releases gave every taste all the choices before it, so the default has the first claim.
        with suppress(AestheticError):  # it may be damaged, a blend, or of another model
            _claim(database, None, DEFAULT_TASTE, database.place_of(DEFAULT_TASTE), backbone)
    for owner in dict.fromkeys(row.taste for row in database.rows() if row.taste != name):
        if owner is None or not _is_elsewhere(database.place_of(owner), taste):
            count = _claim(database, owner, name, taste, backbone)
            if count and owner is None and name != DEFAULT_TASTE:
                note(
                    f"Took up {counted(count, 'choice')} from an earlier release, whose picks {taste} holds. "
                    "An undo here won't reach any other taste that has them too."
                )

    rows = database.rows()
    for owner, count in Counter(row.taste for row in rows if row.label != "skip").items():
        choices = counted(count, "earlier choice")
        if owner is None:
            note(
                f"Left out {choices} from an earlier release, which didn't record their taste. To go on with "
                "them, give -o the taste that holds them. `train` still reads them."
            )
        elif owner != name:
            note(f"Left out {choices} for another taste. To go on there, give -o {database.place_of(owner)}")
        elif not taste.exists():
            note(f"{taste} is missing, so it is made from {choices}. For a new taste, give -o a new name.")
    return [row for row in rows if row.taste == name]


def _is_elsewhere(place: Path, taste: Path) -> bool:
    """Tells whether another file is at that place. Some disks take two spellings for one name."""
    return place.exists() and not (taste.exists() and place.samefile(taste))


def _claim(database: Database, owner: str | None, name: str, path: Path, backbone: BackboneSpec) -> int:
    """Gives the taste at `path` those choices of `owner` that it holds, and counts them."""
    taste = Taste.stored(path) if path.exists() else None
    if not taste:
        return 0
    taste.check_backbone(backbone)
    rows = database.rows()
    theirs, own = ([row for row in rows if row.taste == each] for each in (owner, name))
    held = _held(database, taste.picks, theirs, own)
    database.assign(held, name)
    return sum(row.label != "skip" for row in held)


def _held(database: Database, picks: Picks, theirs: Sequence[Row], own: Sequence[Row]) -> Sequence[Row]:
    """The longest beginning of `theirs` that the picks agree with throughout.

    Picks that the taste's `own` choices gave are no evidence: two people often answer a pair alike.
    """
    kept = database.features()
    if not kept:
        return []
    features = torch.from_numpy(np.stack(list(kept.values())))
    place = dict(zip(kept, picks.rows_of(features), strict=True))
    both = torch.cat([picks.features, features])  # whose rows those places are

    def values_of(row: Row) -> dict[Key, float]:
        if row.left not in place or row.right not in place:  # it was chosen under another model
            return {}
        return Picks.of(picks.layout, both, picks_of([(place[row.left], place[row.right], row.label)])).values

    explained = {key for row in own for key in values_of(row)}
    at_odds: set[Key] = set()
    count = 0
    for number, row in enumerate(theirs, start=1):
        values = {key: value for key, value in values_of(row).items() if key not in explained}
        at_odds -= values.keys()  # a later choice on an image replaces an earlier
        at_odds |= {key for key, value in values.items() if picks.values.get(key) != value}
        if (values and not at_odds) or (row.label == "skip" and count == number - 1 > 0):
            count = number
    return theirs[:count]
