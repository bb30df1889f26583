"""Prints scored files: as a ranked table, or one by one as CSV or JSON."""

import csv
import json
import math
import sys
from collections.abc import Iterable, Iterator, Sequence

from ..display.report import rounded_down, shown_score
from ..display.tile import Tile
from ..sorting.survey import Shot
from ..storage.text import as_cell
from .terminal import cell, discard_output, print_table, printable

_FIELDS = ("path", "score", "percentile", "problem", "prompt", "seed")
_PROMPT_WIDTH = 40  # letters in a table: enough to tell prompts apart, and still fit a terminal


def print_ranking(tiles: Sequence[Tile], terms: Sequence[str]) -> None:
    """Prints a table, without the columns that no line has anything for."""
    verdicts = [tile.entry.verdict for tile in tiles]
    columns = {
        "rank": [str(tile.rank) for tile in tiles],
        "score": [shown_score(each.score) for each in verdicts],
        **{f"{name}_score": [cell(each.terms.get(name), "+.3f") for each in verdicts] for name in terms},
        "chance": [f"{tile.entry.chance:.1%}" for tile in tiles],
        "percentile": [cell(_rounded(each.percentile, 0), ".0f") for each in verdicts],
        "seed": [cell(tile.seed, "d") for tile in tiles],
        "prompt": [_shortened(tile.prompt) for tile in tiles],
        "path": [
            f"{tile.entry.image} ({each.problem})" if each.problem else str(tile.entry.image)
            for tile, each in zip(tiles, verdicts, strict=True)
        ],
    }
    header = [name for name, cells in columns.items() if any(cells)]
    rows = zip(*(columns[name] for name in header), strict=True)
    print_table(header, rows, text=[place for place, name in enumerate(header) if name in ("prompt", "path")])


def printed(shots: Iterable[Shot], kind: str, terms: Sequence[str], to_the_end: bool) -> Iterator[Shot]:
    """Prints each file as it passes. `to_the_end` goes on even if nobody reads any more."""
    fields = [*_FIELDS, *(f"{name}_score" for name in terms)]
    for position, shot in enumerate(shots):
        record = dict(zip(fields, _values(shot, terms), strict=True))
        try:
            if kind == "csv" and not position:
                print(",".join(fields))
            if kind == "csv":
                _print_csv(record)
            else:
                print(json.dumps(record))
            sys.stdout.flush()
        except BrokenPipeError:
            if not to_the_end:
                raise
            discard_output()
        yield shot


def _values(shot: Shot, terms: Sequence[str]) -> list[object]:
    verdict, origin = shot.verdict, shot.header.origin
    return [
        str(shot.path),
        _rounded(verdict.score, 6),
        _rounded(verdict.percentile, 2),
        verdict.problem or None,
        origin.prompt,
        origin.seed,
        *(_rounded(verdict.terms.get(name), 6) for name in terms),
    ]


def _print_csv(record: dict[str, object]) -> None:
    path = str(record["path"])
    safe = {
        # The same path, in a form that no spreadsheet takes for a formula.
        "path": f"./{path}" if as_cell(path) != path or path[0].isspace() else path,
        "prompt": record["prompt"] and as_cell(printable(record["prompt"], keep="\r\n\t")),
    }
    csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC).writerow(
        (record | safe).values()
    )


def _rounded(value: float | None, digits: int) -> float | None:
    return rounded_down(value, digits) if value is not None and math.isfinite(value) else None


def _shortened(prompt: str) -> str:
    text = " ".join(prompt.split())
    return text if len(text) <= _PROMPT_WIDTH else f"{text[: _PROMPT_WIDTH - 3]}..."
