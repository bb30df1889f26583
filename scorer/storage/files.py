"""Writes files atomically, and reads and writes the versioned safetensors that we store."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ..backbones.hub import CorruptFileError
from ..backbones.layout import FEATURES
from ..errors import ModelError, StorageError
from ..heads.models import ModelSpec, spec_of

FORMAT_VERSION = 1
PathLike = str | os.PathLike[str]
_KEY = "dino_aesthetic"


@contextmanager
def replacing(path: PathLike, overwrite: bool = True) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole and on disk."""
    path = Path(path)
    temporary = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not overwrite:
            path.touch(exist_ok=False)  # claims the name, or fails if another process has
        os.replace(temporary, path)
    except OSError as error:
        raise StorageError(
            f"Could not write {path} ({error.strerror or error}). Any earlier file is unchanged. "
            "Free some space, or choose another place."
        ) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_tensors(
    path: PathLike, role: str, spec: ModelSpec, tensors: Mapping[str, Tensor], details: dict[str, Any]
) -> None:
    header = {"format": FORMAT_VERSION, "role": role, "backbone": spec.backbone, "features": FEATURES}
    data = save(
        {name: tensor.detach().contiguous().clone() for name, tensor in tensors.items()},
        {_KEY: json.dumps({**header, **details}, sort_keys=True)},
    )
    with replacing(path) as file:
        file.write(data)


def read_tensors(path: PathLike, role: str) -> tuple[ModelSpec, dict[str, Tensor], dict[str, Any]]:
    """The backbone, tensors and details of a "head" or "taste" file."""
    if not Path(path).is_file():
        raise ModelError(f"There is no {role} file at {path}. Check the name.")
    with reading(path, role):
        with safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
            if _KEY not in metadata:
                raise ModelError(f"{path} is not a dino-aesthetic {role} file. Choose one that is.")
            # Copies, so that the file stays free to be replaced, on Windows too.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        details = json.loads(metadata[_KEY])
        if details["format"] > FORMAT_VERSION:
            raise newer_format(path, details["format"], FORMAT_VERSION)
        if details["role"] != role:
            raise ModelError(
                f"{path} is a {details['role']} file, not a {role}. Load it as a {details['role']}."
            )
        if details["features"] != FEATURES:
            raise ModelError(
                f"{path} reads the features {details['features']}, but this version makes {FEATURES}. "
                "Update dino-aesthetic."
            )
        check_finite(tensors)
        return spec_of(details["backbone"], path), tensors, details


def check_finite(tensors: Mapping[str, Tensor]) -> None:
    for name, tensor in tensors.items():
        if not tensor.isfinite().all():
            raise ValueError(f"{name} is not finite")


def newer_format(path: PathLike, found: int, known: int) -> ModelError:
    return ModelError(
        f"{path} has format {found}, and this version reads up to {known}. Update dino-aesthetic."
    )


@contextmanager
def reading(path: PathLike, role: str) -> Iterator[None]:
    """Turns whatever a damaged file provokes into one clear error."""
    try:
        yield
    except ModelError:
        raise
    except (
        SafetensorError,
        OSError,
        RuntimeError,
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
    ) as error:
        reason = " ".join(str(error).split())[:200]
        raise CorruptFileError(
            f"{path} is damaged, or is not a {role} file ({reason}). Download, copy or make it again."
        ) from error
