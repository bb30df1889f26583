"""Reads the command line, and runs one of the commands."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence

from ..errors import AestheticError
from . import calibrate, doctor, evaluate, label, panel, pick, ray, score, taste, train
from .terminal import discard_output, say

COMMANDS = (score, pick, taste, label, train, evaluate, calibrate, panel, ray, doctor)


def dispatch(arguments: Sequence[str] | None) -> int:
    """Returns 0, or 1 if some files could not be read, or 2 on an error."""
    parser = argparse.ArgumentParser("dino-aesthetic", description="Picks the best of your images.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in COMMANDS:
        command = commands.add_parser(
            module.__name__.rpartition(".")[2], help=module.__doc__, description=module.__doc__
        )
        module.configure(command)
        command.set_defaults(run=module.run)
    options = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Windows would otherwise write a redirected file in a code page that lacks most letters.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            status = options.run(options)
        sys.stdout.flush()
        return int(status or 0)
    except BrokenPipeError:  # the reader, such as head, has all that it wants
        discard_output()
        return 0
    except (AestheticError, OSError) as error:
        say(f"error: {error}")
        return 2
