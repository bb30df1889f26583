"""Reads the command line, and runs one of the commands."""

import argparse
import ast
import io
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.resources import files

from ..errors import AestheticError
from ..extras import version_of
from .terminal import discard_output, say

# Each is a module with `configure` and `run`, whose docstring is its help.
COMMANDS = (
    "score",
    "pick",
    "compare",
    "taste",
    "label",
    "train",
    "evaluate",
    "calibrate",
    "panel",
    "ray",
    "doctor",
)


def dispatch(arguments: Sequence[str] | None) -> int:
    """Runs the command that the arguments name, and returns its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    options = _parser(arguments[0] if arguments else None).parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Windows would otherwise write a redirected file in a code page that lacks most letters.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            status = options.run(options)
        sys.stdout.flush()
        return int(status or 0)
    except BrokenPipeError:  # the next program, such as head, has all that it wants
        discard_output()
        return 0
    except (AestheticError, OSError) as error:
        say(f"error: {error}")
        return 2


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    """Builds the parser. It imports only the chosen command, since torch takes seconds to load."""
    parser = argparse.ArgumentParser("dino-aesthetic", description="Picks the best of your images.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {version_of('dino-aesthetic')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        source = files(__package__).joinpath(f"{name}.py").read_text(encoding="utf-8")
        purpose = ast.get_docstring(ast.parse(source))
        command = commands.add_parser(name, help=purpose, description=purpose)
        if name == chosen:
            module = import_module(f".{name}", __package__)
            module.configure(command)
            command.set_defaults(run=module.run)
    return parser
