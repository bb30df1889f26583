"""Moves waiting clicks into their tastes in the background, and tries again when that fails."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from ..errors import AestheticError
from ..heads.head import Head
from .inbox import Inbox
from .writes import settle

RETRY_SECONDS = 15.0


class Settler:
    """Works through tastes in the order that they are handed in, on one thread."""

    def __init__(self, heads: Callable[[], list[Head]], changed: Callable[[], None]) -> None:
        """The first of the `heads` that fits a taste tests it. `changed` hears of each new outcome."""
        self._heads, self._changed = heads, changed
        self._thread = ThreadPoolExecutor(1, "dino-aesthetic tastes")
        self._queued: dict[Path, Future[None]] = {}
        self._errors: dict[Path, str] = {}
        self._timers: dict[Path, threading.Timer] = {}

    def later(self, path: Path) -> Future[None]:
        queued = self._queued.get(path)
        if queued is None or queued.running() or queued.done():
            queued = self._queued[path] = self._thread.submit(self._settle, path)
        return queued

    def error(self, path: Path) -> str:
        """Says why the taste's clicks are still waiting, if its last save failed."""
        return self._errors.get(path, "") if Inbox(path).files() else ""

    def _settle(self, path: Path) -> None:
        if timer := self._timers.pop(path, None):
            timer.cancel()
        if not Inbox(path).files() and path not in self._errors:
            return
        try:
            if outline := Inbox(path).outline():
                settle(
                    path, next((head for head in self._heads() if head.backbone == outline.backbone), None)
                )
            self._errors.pop(path, None)
        except (AestheticError, OSError) as error:
            timer = self._timers[path] = threading.Timer(RETRY_SECONDS, self.later, [path])
            timer.daemon = True
            timer.start()
            text = f"Your latest clicks are kept, but are not in the taste's file yet. {error}"
            if self._errors.get(path) == text:
                return  # a page that heard of it would ask again, and so start another try
            self._errors[path] = text
            logging.warning("%s: %s", path.stem, text)
        self._changed()
