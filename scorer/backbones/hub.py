"""Finds a model's files: in a local folder, in the Hugging Face cache, or by download."""

import errno
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from ..errors import CorruptFileError, ModelError

WEIGHTS_VARIABLE = "DINO_AESTHETIC_WEIGHTS"
T = TypeVar("T")


@dataclass(frozen=True)
class HubFile:
    repository: str
    name: str
    local_name: str  # what it is called in a folder of weights
    megabytes: int
    revision: str | None = None  # the commit at which we have seen it

    @property
    def page(self) -> str:
        return f"https://huggingface.co/{self.repository}"


class DownloadError(ModelError):
    """A file that is not at hand, and could not be fetched."""


def weight_folders(folders: tuple[Path, ...]) -> tuple[Path, ...]:
    extra = os.environ.get(WEIGHTS_VARIABLE)
    return tuple(dict.fromkeys((*folders, Path(extra).expanduser()))) if extra else folders


def open_file(
    file: HubFile, folders: tuple[Path, ...], read: Callable[[Path], T], others: Iterable[HubFile] = ()
) -> T:
    """Reads a file, and downloads it if need be. A failure names the model's `others` too."""
    for folder in folders:
        if (folder / file.local_name).is_file():
            return read(folder / file.local_name)
    cached = _cached(file)
    if cached is not None:
        try:
            return read(cached)
        except CorruptFileError:
            pass  # a damaged download is fetched again
    try:
        path = _download(file, again=cached is not None)
    except Exception as error:  # the hub raises its HTTP library's errors, which vary by version
        damaged = f"The cached file {cached} is damaged. " if cached else ""
        raise DownloadError(
            f"{damaged}Could not download {file.name} from {file.page}. {_cause(error, file)}\n"
            + _by_hand([file, *others], folders)
        ) from error
    return read(path)


def is_at_hand(file: HubFile, folders: tuple[Path, ...]) -> bool:
    return any((folder / file.local_name).is_file() for folder in folders) or _cached(file) is not None


def _cached(file: HubFile) -> Path | None:
    """Looks in the cache without the network, so that a start is quick and works offline."""
    from huggingface_hub import try_to_load_from_cache

    for revision in dict.fromkeys([file.revision, None]):
        found = try_to_load_from_cache(file.repository, file.name, revision=revision)
        if isinstance(found, str):
            return Path(found)
    if file.revision:
        return None
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    try:  # where we haven't seen the repository, the file may lie in any of its folders
        snapshot = snapshot_download(file.repository, allow_patterns=f"*/{file.name}", local_files_only=True)
    except LocalEntryNotFoundError:
        return None
    return next(Path(snapshot).rglob(file.name), None)


def _download(file: HubFile, again: bool) -> Path:
    from huggingface_hub import constants, hf_hub_download, list_repo_files
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    if not constants.HF_HUB_OFFLINE:
        print(f"Downloading {file.name} ({file.megabytes:,} MB) from {file.page}, once.", file=sys.stderr)
    try:
        return Path(hf_hub_download(file.repository, file.name, revision=file.revision, force_download=again))
    except LocalEntryNotFoundError:
        raise
    except EntryNotFoundError:
        for path in list_repo_files(file.repository):
            if path.endswith(f"/{file.name}"):
                return Path(hf_hub_download(file.repository, path, force_download=again))
        raise


def _cause(error: BaseException, file: HubFile) -> str:
    from huggingface_hub import constants

    if constants.HF_HUB_OFFLINE:
        return "Offline mode is on. Unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE."
    # The hub reports a refusal as a missing cache entry, with the refusal as its cause.
    for each in (error, error.__cause__):
        status = getattr(getattr(each, "response", None), "status_code", None)
        if status in (401, 403):
            return (
                f"Access was refused ({status}). If that page asks you to accept its terms, do so, "
                "and log in with `hf auth login` or HF_TOKEN."
            )
        if status == 404:
            return "It is no longer there (404). Update dino-aesthetic."
        if isinstance(each, OSError) and each.errno == errno.ENOSPC:
            return f"The disk is full. Free {file.megabytes:,} MB, or move the cache with HF_HOME."
    reason = str(error.__cause__ or error).strip().partition("\n")[0] or type(error).__name__
    return f"Check the connection ({reason})."


def _by_hand(files: list[HubFile], folders: tuple[Path, ...]) -> str:
    place = folders[0] if folders else f"a folder, and name it in {WEIGHTS_VARIABLE}"
    lines = [f"Or put these files in {place}:"]
    for file in dict.fromkeys(files):
        renamed = f", renamed to {file.local_name}" if file.local_name != file.name else ""
        lines.append(f"  {file.name} from {file.page}{renamed}")
    return "\n".join(lines)
