"""Keeps a pipeline's own progress bars from burying the bar of the search."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def fleeting_step_bars(pipe: Any) -> Iterator[None]:
    """Clears the bar of each image when it is done, and keeps whatever the user has set.

    A combined pipeline's setter would give all its parts one setting, so each is set directly.
    """
    before = [(owner, getattr(owner, "_progress_bar_config", {})) for owner in _owners(pipe)]
    for owner, config in before:
        owner._progress_bar_config = {"leave": False, **config}
    try:
        yield
    finally:
        for owner, config in before:
            owner._progress_bar_config = config


def _owners(part: Any) -> list[Any]:
    """Whatever draws a bar: a pipeline, the pipelines that it combines, or a modular one's blocks."""
    found = [part] if _draws(part) else []
    inner = part.sub_blocks if hasattr(part, "sub_blocks") else getattr(part, "__dict__", {})
    for child in inner.values():
        if hasattr(child, "sub_blocks"):
            found += _owners(child)
        elif _draws(child):
            found.append(child)
    return found


def _draws(part: Any) -> bool:
    return hasattr(part, "set_progress_bar_config")
