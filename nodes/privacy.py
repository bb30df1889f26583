"""Keeps this machine's paths out of the texts that leave it."""

from pathlib import Path

from . import host


def without_paths(message: object) -> str:
    """Replaces each of the host's folders in a message with what the manual calls it."""
    known: dict[Path, str] = dict.fromkeys(host.model_folders(), "models/aesthetic")
    known |= {folder / "tastes": "models/aesthetic/tastes" for folder in known}
    known[host.input_folder()] = "input"
    spellings = {str(path): name for folder, name in known.items() for path in (folder, folder.resolve())}
    text = str(message)
    for path in sorted(spellings, key=len, reverse=True):
        # An OSError shows its path as a repr, with each backslash doubled.
        text = text.replace(repr(path)[1:-1], spellings[path]).replace(path, spellings[path])
    return text
