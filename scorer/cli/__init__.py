"""The `dino-aesthetic` command."""

import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs a command, and returns 0, or 1 if some files could not be read, or 2 on an error."""
    try:
        from .commands import dispatch  # here, because it takes seconds, in which people press Ctrl-C

        return dispatch(arguments)
    except KeyboardInterrupt:
        print(
            "Interrupted. What was embedded is stored, so the next run goes on from there.", file=sys.stderr
        )
        return 130
