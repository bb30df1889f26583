"""One ranked image, as the sheet, the folder gallery and the nodes' gallery show it."""

from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Any

from ..selection.ranking import Entry
from .report import origin


@dataclass(frozen=True, slots=True)
class Tile:
    entry: Entry  # its image is a path, or pixels
    rank: int
    kept: bool | None = None  # None where nothing is rejected
    seed: int | None = None  # its own, its batch's or its file's
    heading: str = ""  # before its score on a sheet, in place of its rank
    label: str = ""  # in small print, such as what became of it
    prompt: str = ""
    format: str = ""  # Pillow's name for that of its file

    def facts(self) -> dict[str, Any]:
        """What a page is told of it, in JSON's types. A failed image has no figures."""
        entry, verdict = self.entry, self.entry.verdict
        return {
            "index": entry.index,
            "rank": self.rank,
            "score": None if verdict.problem else verdict.score,
            "chance": entry.chance,
            "percentile": None if verdict.problem else verdict.percentile,
            "terms": {} if verdict.problem else verdict.terms,
            "seed": None if self.seed is None else str(self.seed),  # JavaScript's numbers would round it
            "own_seed": entry.seed is not None,
            "problem": verdict.problem,
            "passed": entry.passed,
            "kept": self.kept,
        }


def tiles_of(
    ranked: Iterable[Entry],
    kept: Container[int] | None = None,
    in_input_order: bool = False,
    seed: int | None = None,
) -> list[Tile]:
    """A tile for each entry. `kept` are input positions, and `seed` is the batch's."""
    tiles = []
    for rank, entry in enumerate(ranked, start=1):
        # The number that leads is the one that the tiles run by.
        heading, label = (f"{origin(entry)}:", f"#{rank}") if in_input_order else ("", origin(entry))
        is_kept = None if kept is None else entry.index in kept
        tiles.append(Tile(entry, rank, is_kept, seed if entry.seed is None else entry.seed, heading, label))
    return sorted(tiles, key=lambda tile: tile.entry.index) if in_input_order else tiles
