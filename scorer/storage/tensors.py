"""The versioned safetensors files that hold heads and tastes."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ..errors import CorruptFileError, ModelError
from .files import FileKind, PathLike, replacing

# By role: the version that is written, and the newest that is read.
FORMATS = {"head": 2, "taste": 2, "click": 1}
_KEY = "dino_aesthetic"


def role_of(path: Path) -> str | None:
    """What a tensor file holds, such as "head", or None if it is not one of ours."""
    try:
        with safe_open(path, framework="pt") as file:
            return str(json.loads((file.metadata() or {})[_KEY])["role"])
    except (SafetensorError, KeyError, TypeError, ValueError):
        return None


def tensor_file(role: str) -> FileKind:
    return FileKind(f"{role} file", lambda path: role_of(path) == role)


def write_tensors(path: PathLike, role: str, tensors: Mapping[str, Tensor], details: dict[str, Any]) -> None:
    data = save(
        {name: tensor.detach().contiguous().clone() for name, tensor in tensors.items()},
        {_KEY: json.dumps({"format": FORMATS[role], "role": role, **details}, sort_keys=True)},
    )
    with replacing(path, tensor_file(role)) as file:
        file.write(data)


def read_tensors(
    path: PathLike, role: str, leave_out: str | None = None
) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """A file's details, and its tensors but for those whose names end in `leave_out`."""
    if not Path(path).is_file():
        raise ModelError(f"There is no {role} file at {path}. Check the name.")
    with reading(path, role), safe_open(path, framework="pt") as file:
        metadata = file.metadata() or {}
        if _KEY not in metadata:
            raise ModelError(f"{path} is not a dino-aesthetic {role} file. Choose one that is.")
        details = json.loads(metadata[_KEY])
        if details["role"] != role:
            raise ModelError(
                f"{path} is a {details['role']} file, not a {role}. Load it as a {details['role']}."
            )
        if details["format"] > FORMATS[role]:
            raise newer_format(path, details["format"], FORMATS[role])
        names = [name for name in file.keys() if not (leave_out and name.endswith(leave_out))]  # noqa: SIM118
        # Copies, so that the file stays free to be replaced, on Windows too.
        tensors = {name: file.get_tensor(name).clone() for name in names}
        check_finite(tensors)
        return tensors, details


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
