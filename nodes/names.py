"""Turns names from a workflow, which may be a stranger's, into paths inside ComfyUI's folders."""

import hashlib
import math
import re
import secrets
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath

from ..scorer import InputError, Taste
from ..scorer.heads.headfile import HEAD_EXTENSIONS
from ..scorer.heads.models import MODELS
from ..scorer.images.folders import Unreadable, find_images
from ..scorer.storage.files import version_stamp
from ..scorer.taste.inbox import Inbox
from . import host

TASTES = "tastes"
_LONGEST_NAME = 80
_LONGEST_BYTES = 200  # file systems allow 255, and the lock's name is longer than the taste's
_PLAIN = re.compile(r'(?!\.)[^<>:"/\\|?*]+')
_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)  # Windows reserves these
_SECRET = secrets.token_bytes(16)  # it need last no longer than the host's cache


def head_files() -> dict[str, Path]:
    not_heads = {file.local_name for model in MODELS.values() for file in model.downloads}
    found = _listed(host.model_folders(), HEAD_EXTENSIONS)
    return {
        name: path
        for name, path in found.items()
        if name not in not_heads and not name.startswith(f"{TASTES}/")
    }


def taste_files() -> dict[str, Path]:
    found = _listed((folder / TASTES for folder in host.model_folders()), (".safetensors",))
    return {name.rpartition(".")[0]: path for name, path in found.items()}


def _listed(folders: Iterable[Path], extensions: tuple[str, ...]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for folder in folders:
        for path in sorted(folder.rglob("*")):
            if path.suffix.lower() in extensions and not path.name.startswith(".") and path.is_file():
                found.setdefault(path.relative_to(folder).as_posix(), path)
    return found


def choose(name: str, known: dict[str, Path], where: str) -> Path:
    """Only what was listed can be opened."""
    if name not in known:
        raise InputError(
            f"There is no {name!r} in {where}, which has: {', '.join(known) or 'nothing'}. Put the "
            "file there, and press R."
        )
    return known[name]


def tastes_folder() -> Path:
    return host.model_folders()[0] / TASTES


def is_taste_name(name: str) -> bool:
    """Whether a taste has it, or any system would take it for one plain file's."""
    fits = len(name) <= _LONGEST_NAME and name.isprintable() and len(name.encode()) <= _LONGEST_BYTES
    return bool(fits and _PLAIN.fullmatch(name) and not _DEVICES.fullmatch(name)) or name in taste_files()


def taste_name(text: str) -> str:
    name = text.strip().removesuffix(".safetensors")
    if not is_taste_name(name):
        raise InputError(
            f"{name!r} can't name a taste. Use up to {_LONGEST_NAME} characters, with no dot at the start, "
            'and none of < > : " / \\ | ? *'
        )
    return name


def taste_path(text: str) -> Path:
    """Where the taste of this name is, or will be."""
    name = taste_name(text)
    return taste_files().get(name) or tastes_folder() / f"{name}.safetensors"


def name_of(taste: Taste) -> str | None:
    """That of the file that it grew from."""
    if taste.loaded is None:
        return None
    path = taste.loaded[0]
    return next((name for name, file in taste_files().items() if file.resolve() == path), path.stem)


def taste_fingerprint(tastes: Iterable[str]) -> str:
    """Changes with every click."""
    paths = [taste_path(name) for name in tastes if is_taste_name(name)]
    return fingerprint(file for path in paths for file in (path, *Inbox(path).files()))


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
    """A name that comes by a link isn't known yet, and NaN makes the host run the node every time."""
    names = [widget[0] if widget else None for widget in widgets]
    if None in names:
        return math.nan
    return fingerprint(path for name in names for path in input_images(name or "", lambda *_: None))
