"""Score image files and folders."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..display.gallery import check_gallery
from ..display.sheet import check_sheet, save_sheet
from ..scoring.prompt import names_for_generations
from ..sorting.groups import note_unknown_prompts
from ..sorting.listing import Listing
from ..sorting.overviews import file_tiles, save_gallery
from ..sorting.survey import survey
from .folders import add_prompted, load_prompted
from .results import print_ranking, printed
from .terminal import Unread, progress_bar, say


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
    unreadable = Unread()
    listing = Listing(options.paths, outputs, unreadable, say)
    scorer, prompt_weight = load_prompted(options)
    terms = names_for_generations(scorer.formula, prompt_weight)
    with progress_bar(listing.total) as progress:
        stream = survey(listing, scorer.formula, prompt_weight, progress)
        if options.format != "table":
            stream = printed(stream, options.format, terms, to_the_end=bool(outputs))
        shots = [shot for shot in stream if outputs or options.format == "table"]
    listing.note_others()
    if shots:
        tiles = file_tiles(shots)
        if options.sheet:
            save_sheet(options.sheet, tiles)
        if options.gallery:
            note_unknown_prompts(shots, say)
            save_gallery(options.gallery, shots)
        if options.format == "table":
            print_ranking(tiles, terms)
    return unreadable.status()
