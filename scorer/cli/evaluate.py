"""Measure a model against people's ratings or choices, or cross-validate a recipe."""

import json
import math
from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from ..errors import InputError
from ..training import cross_validate, evaluate
from .options import (
    add_device,
    add_recipe,
    add_scorer,
    add_sources,
    assignment,
    load_scorer,
    read_sources,
    recipe_arguments,
)
from .terminal import print_table, progress_bar

_FOR_TRAINING = ("recipe", "regime", "epochs", "min_gap", "seed", "traits", "hold_out")


def configure(parser: ArgumentParser) -> None:
    add_sources(parser)
    parser.add_argument("--format", choices=("table", "jsonl"), default="table")
    add_scorer(parser)
    add_device(parser)
    parser.add_argument(
        "--cross-validate",
        action="store_true",
        help="train on the model's backbone for each given fold, and measure on that fold",
    )
    parser.add_argument(
        "--hold-out",
        type=assignment,
        metavar="TRAIT=VALUE",
        help="leave these raters out of training, and measure on them alone",
    )
    add_recipe(parser)


def run(options: Namespace) -> None:
    for name in ("taste", "strength", "audience") if options.cross_validate else _FOR_TRAINING:
        if getattr(options, name) not in (None, []):
            need = "doesn't go with" if options.cross_validate else "needs"
            raise InputError(f"--{name.replace('_', '-')} {need} --cross-validate.")
    dataset = read_sources(options)
    with progress_bar(len(dataset)) as progress:
        if options.cross_validate:
            results = cross_validate(
                dataset, hold_out=options.hold_out, progress=progress, **recipe_arguments(options)
            )
        else:
            results = evaluate(
                load_scorer(options),
                dataset,
                raters=options.raters,
                columns=dict(options.column),
                progress=progress,
            )
    measures = [(result, name, estimate) for result in results for name, estimate in result.measures.items()]
    if options.format == "table":
        rows = ([result.source, result.images, name, estimate] for result, name, estimate in measures)
        print_table(["source", "images", "measure", "value (95% interval)"], rows, text=(0, 2, 3))
        return
    for result, name, estimate in measures:
        numbers = {key: value if math.isfinite(value) else None for key, value in asdict(estimate).items()}
        print(json.dumps({"source": str(result.source), "images": result.images, "measure": name, **numbers}))
