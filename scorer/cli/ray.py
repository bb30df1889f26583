"""Score images on a Ray cluster, into Parquet."""

from argparse import ArgumentParser, Namespace

from ..integrations.ray import score_to_parquet
from .options import add_scorer, load_scorer
from .terminal import say


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="folders, files or URIs that every worker can read"
    )
    parser.add_argument(
        "--to", required=True, metavar="FOLDER", help="a new folder or URI for the Parquet files"
    )
    parser.add_argument("--workers", type=int, default=1, help="each loads the model once (default: 1)")
    parser.add_argument("--gpus-per-worker", type=float, default=0, help="(default: 0)")
    parser.add_argument("--cpus-per-worker", type=float, default=1, help="(default: 1)")
    add_scorer(parser)
    parser.set_defaults(device="cpu", store=False)


def run(options: Namespace) -> None:
    score_to_parquet(
        options.paths,
        options.to,
        load_scorer(options),
        workers=options.workers,
        gpus_per_worker=options.gpus_per_worker,
        cpus_per_worker=options.cpus_per_worker,
    )
    say(f"Wrote {options.to}. Rows with a problem name the files that could not be scored.")
