"""Turns scored files into sheets and galleries."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from ..display.gallery import Card, Shelf, write_gallery
from ..display.sheet import SHEET_FILE, SHEET_LIMIT, Tile, contact_sheet, thumbnail, write_sheet
from ..errors import InputError
from ..selection.policy import Selection
from ..selection.ranking import Ranking
from ..storage.files import check_target, replacing
from .choosing import Outcome, Reason
from .groups import grouped, title_of
from .survey import Shot


def ranked(shots: Sequence[Shot]) -> Ranking:
    """Each entry's image is its shot."""
    return Ranking.of(shots, [shot.verdict for shot in shots], Selection())


def check_sheet(path: Path) -> None:
    """Before the long work."""
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"A sheet's name ends in .png or .jpg, which {path} doesn't. Rename it.")
    check_target(path, SHEET_FILE)


def save_ranking_sheet(path: Path, ranking: Ranking) -> None:
    tiles = [
        Tile(thumbnail(entry.image.path), entry, f"#{rank}", entry.image.path.name)
        for rank, entry in enumerate(ranking.entries[:SHEET_LIMIT], start=1)
    ]
    save_sheet(path, tiles, len(ranking))


def save_gallery(path: Path, shots: Sequence[Shot], per: str = "prompt") -> None:
    shelves = [
        Shelf(title_of(group[0], per), [_card(entry.image) for entry in ranked(group).entries])
        for group in grouped(shots, per)
    ]
    write_gallery(path, shelves)


def save_picks_gallery(path: Path, outcomes: Iterable[Outcome], per: str | None, copied: bool) -> None:
    """If they were `copied`, it shows the picks' copies, which outlast the originals."""
    per = per or "prompt"
    by_source = {each.source: each for each in outcomes}
    shelves = []
    for group in grouped((each.shot for each in by_source.values() if each.shot), per):
        cards = []
        for entry in ranked(group).entries:
            outcome = by_source[entry.image.path]
            shown = outcome.destination if copied and outcome.reason is Reason.PICKED else None
            cards.append(_card(entry.image, shown, outcome.reason))
        shelves.append(Shelf(title_of(group[0], per), cards))
    write_gallery(path, shelves)


def _card(shot: Shot, shown: Path | None = None, reason: Reason | None = None) -> Card:
    origin = shot.header.origin
    return Card(
        path=shown or shot.path,
        format=shot.header.format,
        verdict=shot.verdict,
        prompt=origin.prompt or "",
        seed=origin.seed,
        outcome=reason.value.replace("-", " ") if reason else "",
        picked=reason is Reason.PICKED,
    )


def save_sheet(path: Path, tiles: Sequence[Tile], total: int = 0, note: str = "", columns: int = 0) -> None:
    with replacing(path, SHEET_FILE) as file:
        write_sheet(contact_sheet(tiles, total, note, columns), file, path.suffix.lower() == ".png")
