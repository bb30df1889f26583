"""Show how far each group of raters stands from the rest, beside random groups of its size."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..display.plots import check_plot
from ..training.panel import panel, plot_panel
from .options import add_raters
from .terminal import print_table


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("ratings", type=Path, metavar="RATINGS", help="a table with image, rater and rating")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the distances and Gini indices")
    add_raters(parser)


def run(options: Namespace) -> None:
    if options.plot:
        check_plot(options.plot)
    groups = panel(options.ratings, options.raters, traits=options.traits, columns=dict(options.column))
    if options.plot:
        plot_panel(groups, options.plot)
    rows = (
        [group.trait, group.value, group.raters]
        + [f"{value:.3f}" for value in (group.distance, group.by_chance, group.chance_high, group.gini)]
        + ["beyond chance" if group.distance > group.chance_high else ""]
        for group in groups
    )
    print_table(
        ["trait", "value", "raters", "distance", "random", "random 95%", "trait's Gini", ""],
        rows,
        text=(0, 1),
    )
