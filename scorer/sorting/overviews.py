"""Turns scored files into tiles and galleries."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from ..display.gallery import Shelf, write_gallery
from ..display.tile import Tile
from ..selection.policy import Selection
from ..selection.ranking import Entry, Ranking
from .choosing import Outcome, Reason
from .groups import grouped, title_of
from .survey import Shot


def file_tiles(shots: Sequence[Shot]) -> list[Tile]:
    """A tile for each file, best first. An entry's index is its place among the shots."""
    ranking = Ranking.of([shot.path for shot in shots], [shot.verdict for shot in shots], Selection())
    return [_tile(shots[entry.index], entry, rank) for rank, entry in enumerate(ranking.entries, start=1)]


def keeper_tiles(outcomes: Iterable[Outcome]) -> list[Tile]:
    """A tile for each keeper's copy, with its rank and chance in its group."""
    return [
        _tile(each.shot, Entry(each.destination, place, each.shot.verdict, each.chance, True), each.rank)
        for place, each in enumerate(outcomes)
        if each.shot and each.reason is Reason.PICKED
    ]


def _tile(shot: Shot, entry: Entry, rank: int) -> Tile:
    origin = shot.header.origin
    return Tile(entry, rank, seed=origin.seed, prompt=origin.prompt or "", format=shot.header.format)


def save_gallery(path: Path, shots: Sequence[Shot]) -> None:
    write_gallery(
        path, [Shelf(title_of(group[0], "prompt"), file_tiles(group)) for group in grouped(shots, "prompt")]
    )


def save_outcomes_gallery(path: Path, outcomes: Iterable[Outcome], per: str | None, copied: bool) -> None:
    """Writes `pick`'s gallery. It shows the keepers' copies, if any were `copied`, since they last longer."""
    per = per or "prompt"
    by_source = {each.source: each for each in outcomes}

    def marked(tile: Tile) -> Tile:
        outcome = by_source[tile.entry.image]
        kept = outcome.reason is Reason.PICKED
        entry = (
            replace(tile.entry, image=outcome.destination)
            if kept and copied and outcome.destination
            else tile.entry
        )
        return replace(tile, entry=entry, kept=kept, label=outcome.reason.value.replace("-", " "))

    groups = grouped((each.shot for each in by_source.values() if each.shot), per)
    write_gallery(
        path, [Shelf(title_of(group[0], per), [*map(marked, file_tiles(group))]) for group in groups]
    )
