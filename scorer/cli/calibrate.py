"""Give a model percentiles against your own images."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np

from ..heads.headfile import check_head_target
from ..sorting.listing import Listing
from .options import add_device, add_output, add_scorer, check_output, load_scorer
from .terminal import Unread, print_table, progress_bar, say


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="images typical of those that you will score"
    )
    add_output(parser)
    add_scorer(parser)
    add_device(parser)


def run(options: Namespace) -> int:
    check_output(options)
    unreadable = Unread()
    listing = Listing(options.paths, unreadable=unreadable, note=say)
    scorer = load_scorer(options)
    check_head_target(options.output, scorer.head)
    with progress_bar(listing.total) as progress:
        scorer = scorer.calibrate((path for path, _ in listing.images()), progress, unreadable=unreadable)
    listing.note_others()
    scorer.save(options.output)
    quantiles = scorer.formula.calibrated().quantiles.numpy()
    rows = ([level, f"{np.percentile(quantiles, level):+.3f}"] for level in (10, 25, 50, 75, 90))
    print_table(["percentile", "score"], rows, text=())
    say(f"Wrote {options.output}.")
    return unreadable.status()
