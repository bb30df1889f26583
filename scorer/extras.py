"""Imports what only an extra installs, and tells what is installed."""

from importlib import import_module, metadata
from typing import Any

from .errors import AestheticError


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise AestheticError(
            f'This needs {module.partition(".")[0]}. In the project\'s folder, run: pip install ".[{extra}]"'
        ) from error


def version_of(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "(not installed)"
