"""Finds a model's files: in a local folder, in the Hugging Face cache, or by download."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ..errors import ModelError
from ..heads.models import PACKAGE_DATA, ModelSpec

WEIGHTS_VARIABLE = "DINO_AESTHETIC_WEIGHTS"
T = TypeVar("T")


class CorruptFileError(ModelError):
    """A weight file that is cut short, or is no weight file at all."""


def backbone_file(spec: ModelSpec) -> str:
    """What the backbone's weights are called in a local folder."""
    return f"{spec.backbone}.safetensors"


def weight_folders(folders: tuple[Path, ...]) -> tuple[Path, ...]:
    extra = os.environ.get(WEIGHTS_VARIABLE)
    return (*folders, Path(extra).expanduser()) if extra else folders


def open_backbone(spec: ModelSpec, folders: tuple[Path, ...], read: Callable[[Path], T]) -> T:
    return _open(spec, folders, backbone_file(spec), f"timm/{spec.backbone}", "model.safetensors", read)


def open_head(spec: ModelSpec, folders: tuple[Path, ...], read: Callable[[Path], T]) -> T:
    if spec.head_repository is None:
        return read(PACKAGE_DATA / spec.head_file)
    return _open(spec, folders, spec.head_file, spec.head_repository, spec.head_file, read)


def _open(
    spec: ModelSpec,
    folders: tuple[Path, ...],
    local_name: str,
    repository: str,
    name: str,
    read: Callable[[Path], T],
) -> T:
    for folder in folders:
        if (folder / local_name).is_file():
            return read(folder / local_name)
    cached = _cached(repository, name)
    if cached is not None:
        try:
            return read(cached)
        except CorruptFileError:
            pass  # a damaged download is fetched again
    try:
        path = _download(repository, name, again=cached is not None)
    except Exception as error:  # the hub raises its HTTP library's errors, which vary by version
        damaged = f"The cached file {cached} is damaged. " if cached else ""
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ModelError(
            f"{damaged}Could not download {name} from https://huggingface.co/{repository} "
            f"({reason}).\n{_by_hand(spec, folders)}"
        ) from error
    return read(path)


def _cached(repository: str, name: str) -> Path | None:
    """Looks without the network, so that a start is quick and works offline."""
    from huggingface_hub import constants

    root = Path(constants.HF_HUB_CACHE) / f"models--{repository.replace('/', '--')}"
    found = (path for path in root.glob(f"snapshots/*/**/{name}") if path.is_file())
    return max(found, key=lambda path: path.stat().st_mtime, default=None)


def _download(repository: str, name: str, again: bool) -> Path:
    from huggingface_hub import hf_hub_download, list_repo_files
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    try:
        return Path(hf_hub_download(repository, name, force_download=again))
    except LocalEntryNotFoundError:
        raise
    except EntryNotFoundError:
        # The published head's folder inside its repository is not documented.
        for path in list_repo_files(repository):
            if path.endswith(f"/{name}"):
                return Path(hf_hub_download(repository, path, force_download=again))
        raise


def _by_hand(spec: ModelSpec, folders: tuple[Path, ...]) -> str:
    place = folders[0] if folders else f"a folder, and name it in {WEIGHTS_VARIABLE}"
    lines = [
        f"Check the connection, or put these files in {place}:",
        f"  model.safetensors from https://huggingface.co/timm/{spec.backbone}, "
        f"renamed to {backbone_file(spec)}",
    ]
    if spec.head_repository:
        lines.append(f"  {spec.head_file} from https://huggingface.co/{spec.head_repository}")
        lines.append("Or choose the model dinov2-small, which is a smaller download.")
    return "\n".join(lines)
