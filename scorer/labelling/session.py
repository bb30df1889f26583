"""A labelling session: the choices on disk, the pair on show, and what has been learned."""

import sqlite3
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout

from ..embedding.stages import Progress, embed
from ..errors import ImageError, InputError, StorageError
from ..images.folders import Problem, find_images
from ..images.inputs import content_key
from ..scorer import Scorer
from ..storage.database import PICKS_APPLICATION, advice, open_database
from ..taste.labels import OUTCOMES
from ..taste.learning import Fitted, taste_of
from ..taste.picks import Picks
from ..taste.taste import Taste
from .choosing import Choice, Chooser, picks_of

MAX_IMAGES = 20_000
_FAVOURITES = 8
_SCHEMA = (
    """CREATE TABLE comparisons (
        id INTEGER PRIMARY KEY, case_id TEXT, prompt TEXT, image_a TEXT NOT NULL, image_b TEXT NOT NULL,
        key_a BLOB NOT NULL, key_b BLOB NOT NULL)""",
    """CREATE TABLE decisions (
        comparison_id INTEGER NOT NULL REFERENCES comparisons (id), session_id TEXT, label TEXT NOT NULL)""",
    # So that a choice still counts after its image is deleted from the folder.
    "CREATE TABLE features (key BLOB, backbone TEXT, features BLOB NOT NULL, PRIMARY KEY (key, backbone))",
)


class Session:
    """Safe to share among a server's threads."""

    _choices: list[Choice]
    _rows: list[int | None]  # the id of each choice in the database
    _pair: tuple[int, int] | None
    _state: dict[str, Any]

    def __init__(
        self,
        scorer: Scorer,
        folder: Path,
        database: Path,
        taste: Path,
        problem: Problem,
        progress: Progress | None = None,
    ) -> None:
        self.scorer, self.folder, self.taste_path = scorer, folder.resolve(), taste
        self._database, self._id, self._lock = database.resolve(), uuid.uuid4().hex, threading.Lock()
        self._head = scorer.head
        if taste.resolve() == self._database:
            raise InputError(f"{taste} can't hold both the taste and the choices. Give each its own name.")
        self._taste = Taste.stored(taste) or Taste.empty(self._head.backbone)
        self._taste.check_backbone(self._head.backbone)
        self._connection = open_database(database, "a database of picks", PICKS_APPLICATION, _SCHEMA)
        self._claim = FileLock(f"{database}.lock", timeout=0, thread_local=False)
        try:
            self._claim.acquire()
        except Timeout as error:
            raise StorageError(
                f"{database} is open in another labelling run. Close that one first."
            ) from error
        self._gone: set[int] = set()
        self._read_images(problem, progress)
        self._generic = self._head.scores(self._features)
        self._chooser = Chooser(self._head.backbone.layout, self._features, self._generic)
        # The picks of this database, and those from elsewhere that they hide until an undo.
        self._own, self._hidden = self._picks(self._choices), Picks.none(self._head.backbone.layout)
        if self._own:
            self._save(self._choices)
        self._show(None)

    def state(self) -> dict[str, Any]:
        with self._lock:
            if not self._is_intact():
                self._show(None)
            return self._state

    def choose(self, turn: str, label: str) -> None:
        """`turn` is that of the state that the person saw."""
        if label not in OUTCOMES:
            raise InputError(f"Unknown label {label!r}. Use one of: {', '.join(OUTCOMES)}.")
        with self._lock:
            self._check(turn)
            if self._pair is None:
                return
            if not self._is_intact():
                self._show(None)
                raise InputError("One of those files was changed or removed, so that was not counted.")
            choices = [*self._choices, (*self._pair, label)]
            self._save(choices, first=lambda: self._insert(choices[-1]))
            self._show(None)

    def undo(self, turn: str) -> None:
        with self._lock:
            self._check(turn)
            if self._choices:
                left, right, _ = self._choices[-1]
                self._forget_from(len(self._choices) - 1)
                self._show((left, right) if max(left, right) < len(self.paths) else None)

    def start_over(self, turn: str) -> None:
        """Takes back every choice of this database. The taste keeps its picks from elsewhere."""
        with self._lock:
            self._check(turn)
            self._forget_from(0)
            self._show(None)

    def close(self) -> None:
        with self._lock:
            self._connection.close()
            self._claim.release()

    def _check(self, turn: str) -> None:
        if turn != self._state["turn"]:
            raise InputError("That was not counted: this page had fallen behind another tab. Choose again.")

    def _is_intact(self) -> bool:
        """Whether the pair's files are still those that were read. Any that is not is never shown again."""
        for image in self._pair or ():
            try:
                if content_key(self.paths[image], "center") != self._keys[image]:
                    self._gone.add(image)
            except ImageError:
                self._gone.add(image)
        return self._gone.isdisjoint(self._pair or ())

    def _forget_from(self, first: int) -> None:
        # The taste file goes first. If a kill follows, the database still has the choices to restore.
        self._save(self._choices[:first])
        rows = [(row,) for row in self._rows[first:]]
        with self._writing():
            self._connection.executemany("DELETE FROM decisions WHERE comparison_id = ?", rows)
            self._connection.executemany("DELETE FROM comparisons WHERE id = ?", rows)
        self._choices, self._rows = self._choices[:first], self._rows[:first]

    def _read_images(self, problem: Problem, progress: Progress | None) -> None:
        found = list(find_images([self.folder], inside=self.folder, problem=problem))
        if len(found) > MAX_IMAGES:
            raise InputError(
                f"{self.folder} has over {MAX_IMAGES:,} images. Label a folder with a sample of them."
            )
        self.paths: list[Path] = []
        rows: dict[bytes, Any] = {}
        for each in embed(found, self.scorer.formula.readers[0], progress):
            path = found[each.position]
            if each.error or each.embedding.state:
                problem(path, each.error or f"It is a failed image ({each.embedding.state.problem}).")
            # The database's keys are always these, whatever the framing.
            elif (key := content_key(path, "center")) not in rows:
                self.paths.append(path)
                rows[key] = each.embedding.views.mean(axis=0)
        if len(self.paths) < 2:
            raise InputError(f"{self.folder} needs at least two different, readable images. Add some.")
        kept = self._connection.execute(
            "SELECT key, features FROM features WHERE backbone = ?", (self._head.backbone.name,)
        )
        for key, features in kept:
            rows[key] = np.frombuffer(features, "<f4")  # as the taste file knows that image
        self._keys, self._features = list(rows), torch.from_numpy(np.stack(list(rows.values())))
        place = {key: row for row, key in enumerate(rows)}
        stored = self._connection.execute(
            "SELECT id, key_a, key_b, label FROM comparisons JOIN decisions ON id = comparison_id ORDER BY id"
        ).fetchall()
        usable = [
            (row, place[a], place[b], label) for row, a, b, label in stored if a in place and b in place
        ]
        self._rows = [row[0] for row in usable]
        self._choices = [row[1:] for row in usable]

    def _keep_features(self, images: tuple[int, int]) -> None:
        backbone = self._head.backbone.name
        rows = [
            (self._keys[image], backbone, self._features[image].numpy().astype("<f4").tobytes())
            for image in images
        ]
        self._connection.executemany("INSERT OR IGNORE INTO features VALUES (?, ?, ?)", rows)

    def _name(self, image: int) -> str:
        """Relative to the database where it can be, which is how `train` reads it."""
        path, home = self.paths[image], self._database.parent
        return _as_text((path.relative_to(home) if path.is_relative_to(home) else path).as_posix())

    def _picks(self, choices: list[Choice]) -> Picks:
        seen = sorted({image for left, right, _ in choices for image in (left, right)})
        row = {image: place for place, image in enumerate(seen)}
        picks = picks_of((row[left], row[right], label) for left, right, label in choices)
        return Picks.none(self._head.backbone.layout).extended(self._features[seen], picks, recorded=True)

    def _save(self, choices: list[Choice], first: Callable[[], None] = lambda: None) -> None:
        """Puts these choices into the taste file as it is now, since others may be adding to it too."""
        own, hidden = self._picks(choices), self._hidden

        def change(stored: Taste | None) -> Taste:
            nonlocal hidden
            others = self._hidden
            if stored is not None:
                stored.check_backbone(self._head.backbone)
                others = others.merged(stored.picks.beyond(self._own))
            picks = others.merged(own)  # past the limit of picks, this refuses before anything is written
            hidden = others.only(others.seen_in(own))
            first()
            return taste_of(self._head, picks)

        self._taste = Taste.update(self.taste_path, change)
        self._own, self._hidden = own, hidden

    def _insert(self, choice: Choice) -> None:
        pair, label = choice[:2], choice[2]
        with self._writing():
            cursor = self._connection.execute(
                "INSERT INTO comparisons (image_a, image_b, key_a, key_b) VALUES (?, ?, ?, ?)",
                (*map(self._name, pair), *(self._keys[image] for image in pair)),
            )
            self._connection.execute(
                "INSERT INTO decisions VALUES (?, ?, ?)", (cursor.lastrowid, self._id, label)
            )
            self._keep_features(pair)
        self._choices, self._rows = [*self._choices, choice], [*self._rows, cursor.lastrowid]

    def _show(self, pair: tuple[int, int] | None) -> None:
        picks = self._taste.picks
        shown = len(self.paths)
        opinion = self._generic[:shown]
        if picks:
            opinion = Fitted.over(picks, self._head).opinion(self._features[:shown], opinion)
        self._pair = pair
        while self._pair is None or not self._is_intact():
            offered = [image for image in range(shown) if image not in self._gone]
            self._pair = self._chooser.next_pair(self._choices, offered) if len(offered) > 1 else None
            if self._pair is None:
                break
        best = (image for image in opinion.argsort(descending=True).tolist() if image not in self._gone)
        self._state = {
            "turn": uuid.uuid4().hex,
            "folder": self.folder.name,
            "choices": len(self._choices),
            "pair": [self._describe(image) for image in self._pair or ()],
            "favourites": [self._describe(image) for image in islice(best, _FAVOURITES)],
            "report": str(self._taste.report) if picks else "",
            "taste": str(self.taste_path),
        }

    def _describe(self, image: int) -> dict[str, Any]:
        return {"id": image, "name": _as_text(self.paths[image].relative_to(self.folder).as_posix())}

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            with self._connection:
                yield
        except sqlite3.Error as error:
            raise StorageError(
                f"That could not be saved to {self._database} ({error}). Earlier choices are safe. "
                + advice(error)
            ) from error


def _as_text(name: str) -> str:
    """A file's name need not be UTF-8, which SQLite's must. `train` then finds the file by its key."""
    return name.encode(errors="replace").decode()
