"""Score image files and folders."""

import csv
import json
import math
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..display.sheet import SHEET_FILE, SHEET_LIMIT, Tile, contact_sheet, thumbnail, write_sheet
from ..errors import InputError
from ..selection.policy import Selection
from ..selection.ranking import Ranking
from ..selection.verdict import Verdict
from ..storage.files import check_target, replacing
from .options import add_device, add_scorer, load_scorer
from .scanning import Scan
from .terminal import discard_output, print_table

FIELDS = ("path", "score", "percentile", "problem")
Results = Iterable[tuple[Path, Verdict]]


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="image files and folders")
    parser.add_argument(
        "--format",
        choices=("table", "csv", "jsonl"),
        default="table",
        help="the table is ranked; the others stream in input order",
    )
    parser.add_argument(
        "--sheet", type=Path, metavar="FILE", help="also draw a ranked contact sheet, as .png or .jpg"
    )
    add_scorer(parser)
    add_device(parser)


def run(options: Namespace) -> int:
    sheet = options.sheet
    if sheet and sheet.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise InputError(f"A sheet's name ends in .png or .jpg, which {sheet} doesn't. Rename it.")
    if sheet:
        check_target(sheet, SHEET_FILE)
    scan = Scan(options.paths, leave_out=sheet)
    results: Results = scan.verdicts(load_scorer(options))
    if options.format != "table":
        results = _written(results, options.format, to_the_end=bool(sheet))
    kept = [result for result in results if sheet or options.format == "table"]
    if kept:
        ranking = Ranking.of([path for path, _ in kept], [verdict for _, verdict in kept], Selection())
        if sheet:
            entries = enumerate(ranking.entries[:SHEET_LIMIT], start=1)
            tiles = [
                Tile(thumbnail(entry.image), entry, f"#{rank}", entry.image.name) for rank, entry in entries
            ]
            with replacing(sheet, SHEET_FILE) as file:
                write_sheet(contact_sheet(tiles, len(ranking)), file, sheet.suffix.lower() == ".png")
        if options.format == "table":
            print_ranking(ranking)
    return scan.problems.status()


def print_ranking(ranking: Ranking) -> None:
    calibrated = ranking.percentiles is not None
    rows = (
        [
            rank,
            f"{entry.verdict.score:+.3f}",
            f"{entry.chance:.1%}",
            *([f"{entry.verdict.percentile:.0f}"] if calibrated else []),
            f"{entry.image} ({entry.verdict.problem})" if entry.verdict.problem else entry.image,
        ]
        for rank, entry in enumerate(ranking.entries, start=1)
    )
    header = ["rank", "score", "chance", *["percentile"] * calibrated, "path"]
    print_table(header, rows, text=[len(header) - 1])


def _written(results: Results, kind: str, to_the_end: bool) -> Iterator[tuple[Path, Verdict]]:
    """Prints each result as it passes. `to_the_end` goes on even if nobody reads any more."""
    for position, (path, verdict) in enumerate(results):
        try:
            if kind == "csv" and not position:
                print(",".join(FIELDS))
            _print_row(path, verdict, kind)
        except BrokenPipeError:
            if not to_the_end:
                raise
            discard_output()
        yield path, verdict


def _print_row(path: Path, verdict: Verdict, kind: str) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    row: list[Any] = [
        str(path),
        round(verdict.score, 6) if math.isfinite(verdict.score) else None,
        None if verdict.percentile is None else round(verdict.percentile, 2),
        verdict.problem or None,
    ]
    if kind == "csv":
        # The same path, in a form that no spreadsheet takes for a formula.
        writer.writerow([f"./{path}" if row[0][0] in "=+-@" or row[0][0].isspace() else row[0], *row[1:]])
    else:
        print(json.dumps(dict(zip(FIELDS, row, strict=True))))
    sys.stdout.flush()
