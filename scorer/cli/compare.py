"""Say whether a new checkpoint or LoRA is better, from a folder of images for each."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from ..comparison.comparison import Comparer, Comparison
from ..comparison.sheet import save_comparison_sheet
from ..display.sheet import check_sheet
from ..sorting.listing import counted
from .folders import add_prompted, load_prompted
from .terminal import Unread, cell, print_table, printable, progress_bar, say

_FEWEST_PROMPTS = 6  # with fewer, even a clean sweep leaves 50% inside the interval


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folders",
        nargs="+",
        type=Path,
        metavar="FOLDER",
        help="two or more, made with the same prompts and seeds",
    )
    parser.add_argument("--format", choices=("table", "jsonl"), default="table", help="(default: table)")
    parser.add_argument(
        "--sheet", type=Path, metavar="FILE", help="also draw the largest wins and losses, as .png or .jpg"
    )
    add_prompted(parser)


def run(options: Namespace) -> int:
    if options.sheet:
        check_sheet(options.sheet)
    unreadable = Unread()
    comparer = Comparer(options.folders, unreadable, say)
    scorer, prompt_weight = load_prompted(options)
    with progress_bar(sum(listing.total for listing in comparer.listings)) as progress:
        comparisons = comparer.run(scorer, prompt_weight, progress)
    if options.sheet:
        save_comparison_sheet(options.sheet, comparisons)
    if options.format == "jsonl":
        for each in comparisons:
            record = {field.name: getattr(each, field.name) for field in fields(each)}
            record |= {"pairs": len(each.pairs), "unpaired": list(map(str, each.unpaired))}
            print(json.dumps(record | {"winner": each.winner, "verdict": each.verdict}))
    else:
        _print_tables(comparisons)
    if any(not pair.topic for each in comparisons for pair in each.pairs):
        say("Some pairs have no prompt in their metadata, so each counts as one, unless it is a copy.")
    if any(each.prompts < _FEWEST_PROMPTS for each in comparisons):
        say(f"A verdict takes at least {_FEWEST_PROMPTS} prompts, however many seeds each has. Add prompts.")
    return unreadable.status()


def _print_tables(comparisons: Sequence[Comparison]) -> None:
    for place, each in enumerate(comparisons):
        terms = list(each.terms_a | each.terms_b)
        rows = [
            [name, *(cell(value, "+.3f") for value in [mean, *map(parts.get, terms)]), wins, unpaired]
            for name, mean, parts, wins, unpaired in (
                (each.a, each.mean_a, each.terms_a, each.losses, each.unpaired_a),
                (each.b, each.mean_b, each.terms_b, each.wins, each.unpaired_b),
            )
        ]
        if place:
            print()
        print_table(["folder", "mean", *(f"{name}_score" for name in terms), "wins", "unpaired"], rows)
        ties = f", with {counted(each.ties, 'tie')}" if each.ties else ""
        print(
            f"{printable(each.b)} wins {each.win_rate:.0%} (95% interval {each.low:.0%} to {each.high:.0%}) "
            f"over {counted(len(each.pairs), 'pair')} of {counted(each.prompts, 'prompt')}{ties}."
        )
        print(f"Verdict: {printable(each.verdict)}.")
