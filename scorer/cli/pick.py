"""Copy the best images to another folder, with their captions. Originals are never changed."""

from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from ..display.gallery import check_gallery
from ..display.report import shown_score
from ..scoring.prompt import names_for_generations
from ..sorting.choosing import Outcome, Reason, Rules
from ..sorting.groups import GROUPINGS
from ..sorting.overviews import keeper_tiles, save_outcomes_gallery
from ..sorting.picking import Picker
from .folders import add_prompted, load_prompted
from .results import print_ranking
from .terminal import Unread, print_table, progress_bar, say


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="image files and folders")
    parser.add_argument("--to", type=Path, required=True, metavar="FOLDER", help="where the copies go")
    how_many = parser.add_mutually_exclusive_group()
    how_many.add_argument("--keep", type=int, help="how many of the best to copy")
    how_many.add_argument("--share", type=share, help="what share to copy, as 0.1 or 10%%")
    parser.add_argument("--per", choices=GROUPINGS, help="apply --keep or --share within each of these")
    parser.add_argument("--min-score", type=float, help="copy only images that score this or more")
    parser.add_argument("--min-percentile", type=float, help="copy only images at this percentile or above")
    parser.add_argument(
        "--min-size", type=int, metavar="PIXELS", help="copy only images whose shorter side is this or more"
    )
    parser.add_argument("--diversity", type=float, default=0.0, help="0 to 1: trade score against likeness")
    parser.add_argument("--rejects", type=Path, metavar="FOLDER", help="copy the others here, by reason")
    parser.add_argument("--stars", action="store_true", help="write a rating and the score into the copies")
    parser.add_argument(
        "--flat", action="store_true", help="put the copies in one folder, without subfolders"
    )
    parser.add_argument(
        "--add", action="store_true", help="leave earlier keepers in place, even if they now lose"
    )
    parser.add_argument("--dry-run", action="store_true", help="show the plan, and copy nothing")
    parser.add_argument("--gallery", type=Path, metavar="FILE", help="also write an .html page of the result")
    add_prompted(parser)


def share(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def run(options: Namespace) -> int:
    rules = Rules(**{rule.name: getattr(options, rule.name) for rule in fields(Rules)})
    if options.gallery:
        check_gallery(options.gallery)
    unreadable = Unread()
    picker = Picker(
        options.paths,
        options.to,
        rules,
        rejects=options.rejects,
        stars=options.stars,
        flat=options.flat,
        add=options.add,
        unreadable=unreadable,
        note=say,
    )
    scorer, prompt_weight = load_prompted(options)
    outcomes = picker.run(scorer, prompt_weight, options.dry_run, progress_bar)
    if options.gallery:
        save_outcomes_gallery(options.gallery, outcomes, options.per, copied=not options.dry_run)
    if options.dry_run:
        _print_plan(outcomes)
    elif tiles := keeper_tiles(outcomes):
        print_ranking(tiles, names_for_generations(scorer.formula, prompt_weight))
    say(_summary(outcomes, options.dry_run))
    return unreadable.status()


def _print_plan(outcomes: Sequence[Outcome]) -> None:
    rows = (
        [
            each.reason.value,
            "" if each.score is None else shown_score(each.score),
            each.source,
            each.destination or "",
        ]
        for each in outcomes
    )
    print_table(["reason", "score", "source", "destination"], rows, text=(0, 2, 3))


def _summary(outcomes: Sequence[Outcome], dry_run: bool) -> str:
    counts = Counter(each.reason for each in outcomes if each.shot)
    text = f"{'Would pick' if dry_run else 'Picked'} {counts[Reason.PICKED]} of {counts.total()} images."
    others = [f"{counts[each]} {each.value}" for each in Reason if counts[each] and each is not Reason.PICKED]
    return f"{text} The others: {', '.join(others)}." if others else text
