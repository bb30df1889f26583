"""The inputs that nodes share, how one is declared, and how its values arrive."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from torch import Tensor

from ..scorer import ImageArray, InputError, Selection

Input = tuple[Any, dict[str, Any]]
Inputs = dict[str, dict[str, Any]]
Run = Callable[..., Any]
SCORER = "DINO_AESTHETIC_SCORER"
NO_MINIMUM = -1000.0
# The widget's choices, which saved workflows hold, and the library's names for them.
_IF_NONE_PASS = {"skip what follows": "skip", "keep the best": "best", "fill up to keep": "fill"}


def field(kind: str | list[str], tooltip: str, **options: Any) -> Input:
    """Declares an input of a type, or a widget with a list of choices."""
    return kind, {"tooltip": tooltip, **options}


def number(default: float, limits: tuple[float, float], tooltip: str, **options: Any) -> Input:
    """Declares a widget for a whole number or a fraction, whichever its default is."""
    kind = "INT" if isinstance(default, int) else "FLOAT"
    return field(kind, tooltip, default=default, min=limits[0], max=limits[1], **options)


IMAGES = {"images": field("IMAGE", "A batch, or a list of batches of any sizes.")}
OPTIONAL_SCORER = {
    "scorer": field(SCORER, "From a loader, taste or audience node. Without one: dinov3-base.")
}
KEEP = {"keep": number(1, (1, 4096), "How many of the best to keep.")}
_VARIETY = "0 goes by score alone. Higher passes over near-copies. The best image stays first."
DIVERSITY = {"diversity": number(0.0, (0.0, 1.0), _VARIETY, step=0.05)}


def selection_inputs(if_none_pass: str) -> dict[str, Input]:
    """The optional widgets that `selection_of` reads."""
    score = "Only images that score this or more pass. -1000 is no minimum."
    percentile = "Only images at this percentile or above pass; needs a calibrated scorer. 0 is no minimum."
    too_few = (
        "When too few images pass, you get those that do. If none does: nothing, or the best one. "
        "'fill up to keep' always gives keep images."
    )
    return {
        "min_score": number(NO_MINIMUM, (NO_MINIMUM, 1000.0), score, step=0.01),
        "min_percentile": number(0.0, (0.0, 100.0), percentile, step=1.0),
        "if_none_pass": field(list(_IF_NONE_PASS), too_few, default=if_none_pass),
        **DIVERSITY,
    }


def selection_of(inputs: dict[str, Any], if_none_pass: str) -> Selection:
    """Takes the widgets for a selection out of a node's inputs. An API call may have left any out."""
    least = inputs.pop("min_score", NO_MINIMUM)
    return Selection(
        inputs.pop("keep", None),
        inputs.pop("diversity", 0.0),
        None if least <= NO_MINIMUM else least,
        inputs.pop("min_percentile", 0.0) or None,
        _IF_NONE_PASS[inputs.pop("if_none_pass", if_none_pass)],
    )


def lists(*names: str) -> Callable[[Run], Run]:
    """Leaves only these inputs as lists, since a node that takes lists gets even its widgets as lists."""

    def decorate(run: Run) -> Run:
        @wraps(run)
        def unpacked(node: object, **inputs: list[Any]) -> Any:
            single = {
                name: _one(values, name) for name, values in inputs.items() if values and name not in names
            }
            return run(node, **single, **{name: inputs[name] for name in names if name in inputs})

        return unpacked

    return decorate


def _one(values: Sequence[Any], name: str) -> Any:
    if any(value is not values[0] and value != values[0] for value in values):
        raise InputError(f"{name} got a list of {len(values)} different values. Connect a single one.")
    return values[0]


def frames(batches: Sequence[Tensor] | None) -> list[ImageArray]:
    """Each image, with the layout and range that ComfyUI promises, so that none is refused."""
    return [
        ImageArray(image, "HWC", (0, 1) if batch.is_floating_point() else None)
        for batch in batches or []
        for image in batch
    ]
