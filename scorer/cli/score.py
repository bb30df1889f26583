"""Score image files and folders."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..display.gallery import check_gallery
from ..sorting.groups import note_unknown_prompts
from ..sorting.overviews import check_sheet, ranked, save_gallery, save_ranking_sheet
from ..sorting.survey import term_names
from .folders import Scan, add_prompted, load_prompted
from .results import Line, print_ranking, printed
from .terminal import say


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
    parser.add_argument(
        "--gallery", type=Path, metavar="FILE", help="also write an .html page, with a row for each prompt"
    )
    add_prompted(parser)


def run(options: Namespace) -> int:
    if options.sheet:
        check_sheet(options.sheet)
    if options.gallery:
        check_gallery(options.gallery)
    outputs = [path for path in (options.sheet, options.gallery) if path]
    scan = Scan(options.paths, leave_out=outputs)
    scorer, prompt_weight = load_prompted(options)
    terms = term_names(scorer.formula, prompt_weight)
    stream = scan.shots(scorer, prompt_weight)
    if options.format != "table":
        stream = printed(stream, options.format, terms, to_the_end=bool(outputs))
    shots = [shot for shot in stream if outputs or options.format == "table"]
    if shots:
        ranking = ranked(shots)
        if options.sheet:
            save_ranking_sheet(options.sheet, ranking)
        if options.gallery:
            note_unknown_prompts(shots, say)
            save_gallery(options.gallery, shots)
        if options.format == "table":
            entries = enumerate(ranking.entries, start=1)
            print_ranking(
                [Line(rank, each.chance, each.image, each.image.path) for rank, each in entries], terms
            )
    return scan.problems.status()
