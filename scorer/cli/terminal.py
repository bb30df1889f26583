"""Tables for standard output; progress and messages for standard error."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm


def printable(text: object, keep: str = "") -> str:
    """Escapes control characters, so that a file's name can't steer the terminal."""
    return re.sub(
        r"[\x00-\x1f\x7f-\x9f]",
        lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1],
        str(text),
    )


def say(message: object) -> None:
    tqdm.write(printable(message, keep="\n"), file=sys.stderr)


def discard_output() -> None:
    """Throws further output away, for when the next program, such as head, has left."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def cell(value: float | None, form: str) -> str:
    return "" if value is None else format(value, form)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], text: Sequence[int] = (0,)) -> None:
    """Prints a table, with the columns in `text` aligned left and the rest right."""
    lines = [list(header), *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (
            cell.ljust(width) if place in text else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(line, widths, strict=True))
        )
        print("  ".join(cells).rstrip())


@contextmanager
def progress_bar(total: int | None) -> Iterator[Callable[[int], object]]:
    with tqdm(total=total, unit=" images", file=sys.stderr, leave=False, disable=None) as bar:
        yield bar.update


class Unread:
    """Names each file that can't be used, and remembers that there was one."""

    def __init__(self) -> None:
        self.count = 0

    def __call__(self, path: Path, reason: str) -> None:
        self.count += 1
        say(f"{path}: {reason}")

    def status(self) -> int:
        if self.count:
            say(f"{self.count} could not be used.")
        return min(self.count, 1)
