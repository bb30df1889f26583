"""Give a model percentiles against your own images."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..heads.calibration import Calibration
from ..heads.headfile import check_head_target, write_head
from .options import add_device, add_output, add_scorer, check_output, load_scorer
from .scanning import Scan
from .terminal import print_table, say


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="images typical of those that you will score"
    )
    add_output(parser)
    add_scorer(parser)
    add_device(parser)


def run(options: Namespace) -> int:
    check_output(options)
    scan = Scan(options.paths)
    scorer = load_scorer(options)
    check_head_target(options.output, scorer.head)
    scores = [verdict.score for _, verdict in scan.verdicts(scorer) if not verdict.problem]
    write_head(replace(scorer.head, calibration=Calibration.of(scores)), options.output)
    rows = ([level, f"{np.percentile(scores, level):+.3f}"] for level in (10, 25, 50, 75, 90))
    print_table(["percentile", "score"], rows, text=())
    say(f"Wrote {options.output}, calibrated on {len(scores)} images.")
    return scan.problems.status()
