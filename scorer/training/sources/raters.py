"""Reads the table of raters and their traits."""

from collections.abc import Mapping, Sequence

import torch

from ...audience.traits import RATER, Raters, Traits
from ...errors import InputError
from ...storage.files import PathLike
from ...storage.text import plain
from .tables import existing, read_table

_MISSING = {"na", "n/a", "#n/a", "nan", "null"}


def read_raters(
    of_rows: Sequence[str],
    source: str,
    path: PathLike | None,
    traits: Sequence[str] | None,
    columns: Mapping[str, str],
) -> Raters:
    """The raters named in `of_rows`, as `Table.raters` spells them, with the given traits.

    By default these are all the columns of the table at `path` or, without one, the id alone.
    """
    if "" in of_rows:
        raise InputError(
            f"{source}: rating number {of_rows.index('') + 1} has no rater. "
            "Give every row one, or map the column as in --column rater=NAME."
        )
    spellings = {name.casefold(): name for name in set(of_rows)}
    places = {key: place for place, key in enumerate(sorted(spellings))}
    ids = [spellings[key] for key in places]
    available = {RATER: ids} | (_read_traits(path, places, columns, traits) if path else {})
    by_plain = {plain(name): name for name in available} | {plain(columns.get(RATER, RATER)): RATER}
    for name in traits or []:
        if plain(name) not in by_plain:
            raise InputError(f"Unknown trait {name!r}. The raters have: {', '.join(available)}.")
    usual = [name for name, cells in available.items() if name != RATER and any(cells)] or [RATER]
    chosen = [by_plain[plain(name)] for name in traits] if traits else usual
    rows = torch.tensor([places[name.casefold()] for name in of_rows])
    raters = Raters(ids, {name: available[name] for name in chosen}, rows)
    Traits.of(raters)  # so that its limits are met before the long work
    return raters


def _read_traits(
    path: PathLike, places: Mapping[str, int], columns: Mapping[str, str], wanted: Sequence[str] | None
) -> dict[str, list[str]]:
    """Reads every column, by name. Those not `wanted` are left empty, and so may hold anything."""
    table = read_table(existing(path), ((RATER,),), columns, whole=True)
    rows = [(row, places.get(name.casefold())) for row, name in enumerate(table.cells(RATER))]
    if all(rater is None for _, rater in rows):
        raise InputError(f"{path} lists none of the raters in the ratings. Use the same ids in both.")
    traits = {}
    for column, name in enumerate(table.header):
        if not name or column == table.roles[RATER]:
            continue
        cells = traits[name] = [""] * len(places)
        for row, rater in rows if not wanted or plain(name) in map(plain, wanted) else []:
            cell = table.columns[column][row]
            if rater is None or not cell or cell.casefold() in _MISSING:
                continue
            if cells[rater] and plain(cells[rater]) != plain(cell):
                raise InputError(
                    f"{table.where(row)}: this rater's {name} is both {cells[rater]!r} and {cell!r}. "
                    "Keep one, or choose the columns that are traits with --traits."
                )
            cells[rater] = cell
    return traits
