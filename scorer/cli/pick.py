"""Copy the best images to another folder. Nothing is ever overwritten or deleted."""

import filecmp
import math
import shutil
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from itertools import count
from pathlib import Path

from ..errors import InputError
from ..scoring.judging import checked
from ..selection.policy import Selection
from ..selection.ranking import Ranking
from ..storage.files import COPY, replacing
from .options import add_device, add_scorer, load_scorer
from .scanning import Scan
from .score import print_ranking
from .terminal import say


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="image files and folders")
    parser.add_argument("--to", type=Path, required=True, metavar="FOLDER", help="where the copies go")
    how_many = parser.add_mutually_exclusive_group()
    how_many.add_argument("--keep", type=int, help="how many of the best to copy")
    how_many.add_argument("--share", type=_share, help="what share to copy, as 0.1 or 10%%")
    parser.add_argument("--min-score", type=float, help="copy only images that score this or more")
    parser.add_argument("--min-percentile", type=float, help="copy only images at this percentile or above")
    parser.add_argument("--diversity", type=float, default=0.0, help="0 to 1: trade score against likeness")
    add_scorer(parser)
    add_device(parser)


def _share(text: str) -> float:
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def run(options: Namespace) -> int:
    if all(getattr(options, name) is None for name in ("keep", "share", "min_score", "min_percentile")):
        raise InputError("Say what to copy, with --keep, --share, --min-score or --min-percentile.")
    if options.share is not None and not 0 < options.share <= 1:
        raise InputError(f"--share runs from 0 to 1, not {options.share:g}. For a percentage, write 10%.")
    if options.to.is_file() or any(
        path.resolve().is_relative_to(options.to.resolve()) for path in options.paths
    ):
        raise InputError(f"{options.to} is a file, or holds the images to pick from. Give --to a new folder.")
    scan = Scan(options.paths, leave_out=options.to)
    scorer = load_scorer(options)
    checked(_selection(options, scan.total), scorer.formula).check_size(scan.total)
    results = list(scan.verdicts(scorer, options.diversity > 0))
    selection = _selection(options, len(results))
    ranking = Ranking.of([path for path, _ in results], [verdict for _, verdict in results], selection)
    kept = ranking.split(selection)[0]
    copies = [replace(entry, image=_copy(entry.image, options.to)) for entry in kept.entries]
    if copies:
        print_ranking(replace(kept, entries=tuple(copies)))
    say(f"Picked {len(copies)} of {len(results)} images.")
    return scan.problems.status()


def _selection(options: Namespace, total: int) -> Selection:
    keep = options.keep if options.share is None else max(1, math.ceil(round(options.share * total, 6)))
    return Selection(keep, options.diversity, options.min_score, options.min_percentile, if_too_few="skip")


def _copy(source: Path, folder: Path) -> Path:
    """Under a free name, unless an earlier run has already put it there."""
    for number in count(1):
        target = folder / (source.name if number == 1 else f"{source.stem} ({number}){source.suffix}")
        if target.is_file() and filecmp.cmp(source, target, shallow=False):
            break
        if not target.exists() and not target.is_symlink():
            with source.open("rb") as original, replacing(target, COPY) as file:
                shutil.copyfileobj(original, file)
            break
    return target
