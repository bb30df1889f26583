"""The contact sheet of a comparison."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..display.sheet import SHEET_LIMIT, save_sheet
from ..sorting.overviews import file_tiles
from .comparison import Comparison

_EXAMPLES = 6  # wins, and as many losses, for each comparison: about one screen


def save_comparison_sheet(path: Path, comparisons: Sequence[Comparison]) -> None:
    """Draws the largest wins, then the largest losses, of each folder against the first."""
    against_first = [each for each in comparisons if each.a == comparisons[0].a]
    names = [against_first[0].a, *(each.b for each in against_first)]
    examples = max(1, min(_EXAMPLES, SHEET_LIMIT // (4 * len(against_first))))
    tiles = []
    for number, comparison in enumerate(against_first, start=1):
        by_lead = sorted(comparison.pairs, key=lambda pair: pair.lead)
        wins = [pair for pair in reversed(by_lead) if pair.lead > 0][:examples]
        losses = [pair for pair in by_lead if pair.lead < 0][:examples]
        for pair in wins + losses or by_lead[:examples]:  # if all are ties, some of those
            a, b = sorted(file_tiles([pair.a, pair.b]), key=lambda tile: tile.entry.index)
            tiles.append(replace(a, heading="A", kept=pair.lead < 0))
            tiles.append(replace(b, heading=_letter(number), kept=pair.lead > 0))
    legend = ", ".join(f"{_letter(number)} is {name}" for number, name in enumerate(names))
    note = (
        f"{legend}. First the largest wins over A, then the largest losses. The better of a pair is framed."
    )
    save_sheet(path, tiles, note=note, columns=min(len(tiles), 6))


def _letter(number: int) -> str:
    return chr(ord("A") + number) if number < 26 else f"#{number + 1}"
