"""Which images compete with each other."""

from collections.abc import Iterable
from pathlib import Path

from ..metadata.headers import Header
from .listing import Note, counted
from .survey import Shot

GROUPINGS = ("prompt", "folder")


def group_of(path: Path, header: Header, per: str | None) -> str | Path:
    if per is None:
        return ""
    return (per == "prompt" and header.origin.topic) or path.parent


def grouped(shots: Iterable[Shot], per: str | None) -> list[list[Shot]]:
    groups: dict[str | Path, list[Shot]] = {}
    for shot in shots:
        groups.setdefault(group_of(shot.path, shot.header, per), []).append(shot)
    return list(groups.values())


def title_of(shot: Shot, per: str) -> str:
    """The title of the group that a file is in."""
    origin = shot.header.origin
    if isinstance(group_of(shot.path, shot.header, per), Path):
        return f"Folder {shot.path.parent}"
    return " | ".join(filter(None, (origin.prompt, *origin.texts)))


def note_unknown_prompts(shots: Iterable[Shot], note: Note) -> None:
    origins = [shot.header.origin for shot in shots]
    if none := sum(not origin.topic for origin in origins):
        note(f"{counted(none, 'image')} had no prompt in the metadata: grouped by folder.")
    if unsure := sum(bool(origin.topic and not origin.prompt) for origin in origins):
        note(f"{counted(unsure, 'image')} had a workflow with no certain prompt: grouped by its texts.")
