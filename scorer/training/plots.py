"""Plots, drawn without pyplot, so that the host's backend and figures are left alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..extras import require
from ..storage.files import PathLike, replacing
from .recipes.fit import Fit


def check_plot(path: PathLike) -> str:
    """The file's format. Call it before long work, so that a fault shows early."""
    require("matplotlib.figure", "plot")
    kind = Path(path).suffix.lower().lstrip(".")
    if kind not in ("png", "svg", "pdf", "jpg"):
        raise InputError(f"A plot's name ends in .png, .svg, .pdf or .jpg, which {path} doesn't. Rename it.")
    return kind


@contextmanager
def figure(path: PathLike, panels: int, size: tuple[float, float]) -> Iterator[Any]:
    """Axes side by side, saved when the context ends."""
    kind = check_plot(path)
    # Users' trait names must not be read as formulas.
    with require("matplotlib", "plot").rc_context({"text.parse_math": False}):
        canvas = require("matplotlib.figure", "plot").Figure(figsize=size, layout="constrained")
        axes = canvas.subplots(1, panels, squeeze=False)[0]
        for axis in axes:
            axis.spines[["top", "right"]].set_visible(False)
        yield axes
        with replacing(path) as file:
            canvas.savefig(file, format=kind, dpi=110)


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
