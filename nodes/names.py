"""Turns names from a workflow, which may be a stranger's, into paths inside ComfyUI's folders."""

import hashlib
import math
import secrets
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from ..scorer import InputError
from ..scorer.images.folders import Unreadable, find_images
from ..scorer.scoring import loader
from ..scorer.storage.files import version_stamp
from ..scorer.taste.library import Library
from . import host

TASTES = "tastes"
_SECRET = secrets.token_bytes(16)  # it need last no longer than the host's cache


def head_files() -> dict[str, Path]:
    found: dict[str, Path] = {}
    for folder in host.model_folders():
        for name, path in loader.head_files(folder).items():
            if not name.startswith(f"{TASTES}/"):
                found.setdefault(name, path)
    return found


def tastes() -> Library:
    return Library([folder / TASTES for folder in host.model_folders()])


def choose(name: str, known: dict[str, Path], where: str) -> Path:
    """Gives the file of a listed name, so that nothing else can be opened."""
    if name not in known:
        raise InputError(
            f"There is no {name!r} in {where}, which has: {', '.join(known) or 'nothing'}. Put the "
            "file there, and press R."
        )
    return known[name]


def input_folder(name: str) -> Path | None:
    """A folder of ComfyUI's input folder; None for an empty name."""
    if not name.strip():
        return None
    root, written = host.input_folder(), PureWindowsPath(name.strip().strip('"'))
    for spelling in (root, root.absolute(), root.resolve()):
        if written.is_relative_to(spelling):  # its whole path, as a file manager copies it
            written = written.relative_to(spelling)
    folder = root.joinpath(*written.parts)
    # Judged by its text first: even looking at a network path would contact that host.
    escapes = written.anchor or any(":" in part or not part.strip(". ") for part in written.parts)
    if escapes or not folder.is_dir() or not folder.resolve().is_relative_to(root.resolve()):
        raise InputError(
            f"{name!r} is not a folder inside ComfyUI's input folder. Make one there, and give its name."
        )
    return folder


def input_images(name: str, unreadable: Unreadable) -> list[Path]:
    folder = input_folder(name)
    if folder is None:
        return []
    found = list(find_images([folder], inside=host.input_folder(), unreadable=unreadable))
    if not found:
        raise InputError(
            f"The input folder {name!r} has no images that can be read. Add some, or clear the name."
        )
    return found


def fingerprint(paths: Iterable[Path | None]) -> str:
    """A text that changes when any of the files does, which tells the host to run the node again.

    The host writes it into every saved image. So it is keyed, and not even a right guess can be checked.
    """
    versions = ascii([(str(path), version_stamp(path)) for path in paths if path])
    return hashlib.blake2b(versions.encode(), key=_SECRET, digest_size=8).hexdigest()


def folder_fingerprint(*widgets: list[str | None] | None) -> object:
    """A fingerprint of the images in the input folders that these widgets name."""
    names = [widget[0] if widget else None for widget in widgets]
    if None in names:  # a name that comes by a link isn't known yet, and NaN makes the node run every time
        return math.nan
    return fingerprint(path for name in names for path in input_images(name or "", lambda *_: None))
