"""Imports what only an extra installs."""

from importlib import import_module
from typing import Any

from .errors import AestheticError


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise AestheticError(
            f'This needs {module.partition(".")[0]}. In the project\'s folder, run: pip install ".[{extra}]"'
        ) from error
