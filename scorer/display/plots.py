"""Plots, drawn without pyplot, so that the host's backend and figures are left alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..extras import require
from ..storage.files import FileKind, PathLike, check_target, replacing

_MARK = "dino-aesthetic plot"
# How each format is told to carry the mark.
_MARKED: dict[str, dict[str, Any]] = {
    "png": {"metadata": {"Software": _MARK}},
    "svg": {"metadata": {"Creator": _MARK}},
    "pdf": {"metadata": {"Creator": _MARK}},
    "jpg": {"pil_kwargs": {"comment": _MARK}},
}
_PLOT_FILE = FileKind(
    "plot from an earlier run",
    lambda path: path.stat().st_size < 20 << 20 and _MARK.encode() in path.read_bytes(),
)


def check_plot(path: PathLike) -> str:
    """The file's format. Call it before long work, so that a fault shows early."""
    require("matplotlib.figure", "plot")
    kind = Path(path).suffix.lower().lstrip(".")
    if kind not in _MARKED:
        raise InputError(f"A plot's name ends in .png, .svg, .pdf or .jpg, which {path} doesn't. Rename it.")
    check_target(path, _PLOT_FILE)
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
        with replacing(path, _PLOT_FILE) as file:
            canvas.savefig(file, format=kind, dpi=110, **_MARKED[kind])
