"""Draws how a fit went."""

from ..display.plots import figure
from ..storage.files import PathLike
from .recipes.fit import Fit


def plot_curves(fit: Fit, path: PathLike) -> None:
    step, *columns = fit.history[0]
    measures = list(dict.fromkeys(column.partition("_")[2] for column in columns))
    steps = [row[step] for row in fit.history]
    with figure(path, len(measures), (4.5 * len(measures), 3.6)) as axes:
        for axis, measure in zip(axes, measures, strict=True):
            for side in ("train", "val"):
                axis.plot(steps, [row[f"{side}_{measure}"] for row in fit.history], marker=".", label=side)
            axis.axvline(steps[fit.best], color="grey", linestyle=":", label="kept")
            if step == "penalty":
                axis.set_xscale("log")
                axis.set_xticks(steps, [f"{value:g}" for value in steps])
            axis.set(xlabel=step, ylabel=measure)
            axis.legend(frameon=False)
