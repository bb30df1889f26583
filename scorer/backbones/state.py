"""A state that holds from the first thread that needs it until the last is done."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager


class SharedState:
    def __init__(self) -> None:
        self._lock, self._users, self._undo = threading.RLock(), 0, ExitStack()

    @contextmanager
    def held(self, begin: Callable[[ExitStack], object]) -> Iterator[None]:
        """Holds the state. `begin` sets it up for the first user, and stacks what ends it."""
        with self._lock:
            if not self._users:
                begin(self._undo)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()
