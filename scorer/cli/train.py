"""Train a head on ratings, pairs or picks."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..display.plots import check_plot
from ..errors import InputError
from ..heads.checkpoint import is_published
from ..heads.models import MODELS
from ..training import train
from .options import (
    add_device,
    add_output,
    add_reading,
    add_recipe,
    add_sources,
    check_output,
    read_sources,
    recipe_arguments,
)
from .terminal import print_table, progress_bar, say


def configure(parser: ArgumentParser) -> None:
    add_sources(parser)
    add_output(parser)
    parser.add_argument("--model", help=f"whose backbone to train on: {', '.join(MODELS)}")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the training curves")
    add_recipe(parser)
    add_reading(parser)
    add_device(parser)


def run(options: Namespace) -> None:
    check_output(options)
    if is_published(options.output):
        options.recipe = options.recipe or "published"
        if options.recipe.lower() != "published":
            raise InputError("Only --recipe published fits the .pt layout. Name the output .safetensors.")
    if options.plot:
        check_plot(options.plot)
    dataset = read_sources(options)
    with progress_bar(len(dataset)) as progress:
        training = train(dataset, progress=progress, **recipe_arguments(options))
    training.save(options.output)
    if options.plot:
        training.plot(options.plot)
    sides = training.split.sides()
    rows = (
        [
            side,
            int(sides[side].sum()),
            *(value if isinstance(value, int) else f"{value:.3f}" for value in row.values()),
        ]
        for side, row in training.metrics.items()
    )
    print_table(["split", "images", *training.metrics["train"]], rows)
    say(f"Wrote {options.output}. Pass it as --model, or put it in ComfyUI's models/aesthetic.")
