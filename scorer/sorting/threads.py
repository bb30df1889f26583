"""Works through many files in a few threads."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

In = TypeVar("In")
Out = TypeVar("Out")
_QUEUED = 256  # so that memory doesn't follow the job, and an error or Ctrl-C stops it soon


def in_threads(work: Callable[[In], Out], things: Iterable[In], threads: int) -> Iterator[Out]:
    """Yields the result of `work` for each thing, in order."""
    waiting = iter(things)
    with ThreadPoolExecutor(threads, thread_name_prefix="dino-aesthetic") as pool:
        while some := list(islice(waiting, _QUEUED)):
            yield from pool.map(work, some)
