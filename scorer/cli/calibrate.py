"""Give a model percentiles against your own images."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import torch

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
    scorer.model.check_savable(options.output)
    scores = torch.tensor([verdict.score for _, verdict in scan.verdicts(scorer) if not verdict.problem])
    scorer.with_calibration(scores).save(options.output)
    rows = ([level, f"{scores.quantile(level / 100):+.3f}"] for level in (10, 25, 50, 75, 90))
    print_table(["percentile", "score"], rows, text=())
    say(f"Wrote {options.output}, calibrated on {len(scores)} images.")
    return scan.problems.status()
