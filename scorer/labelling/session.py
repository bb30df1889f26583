"""A labelling session: the choices so far, the pair on show, and what has been learned."""

import threading
import uuid
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from ..embedding.stages import Progress
from ..errors import InputError
from ..images.folders import Unreadable
from ..scorer import Scorer
from ..sorting.listing import Note, warn
from ..taste.labels import OUTCOMES
from ..taste.learner import Fitted, taste_of
from ..taste.picks import Picks, merge
from ..taste.taste import Taste
from .database import Database, Row, as_text
from .owners import own_rows
from .pairs import Choice, Chooser, picks_of
from .pictures import Pictures

_FAVOURITES = 8


class Session:
    """One run of the labelling page, which a server's threads may share."""

    _pair: tuple[int, int] | None
    _turn: str  # names the pair on show, so that a choice can't land on another
    _best_first: list[int]

    def __init__(
        self,
        scorer: Scorer,
        folder: Path,
        database: Path,
        taste: Path,
        unreadable: Unreadable,
        progress: Progress | None = None,
        note: Note = warn,
    ) -> None:
        self.folder, self.taste_path, self.note = folder.resolve(), taste, note
        self._head, self._lock = scorer.head, threading.Lock()
        backbone = self._head.backbone
        if taste.resolve() == database.resolve():
            raise InputError(f"{taste} can't hold both the taste and the choices. Give each its own name.")
        self._taste = Taste.stored(taste) or Taste.empty(backbone)
        self._taste.check_backbone(backbone)
        self._database = Database(database, backbone.stored_name)
        self._pictures = Pictures(scorer, self.folder, self._database.features(), unreadable, progress, note)
        self.paths = self._pictures.paths
        self._generic = self._head.scores(self._pictures.features)
        self._chooser = Chooser(backbone.layout, self._pictures.features, self._generic)
        known = self._pictures.numbers
        rows = own_rows(self._database, taste, backbone, note)
        self._rows = [row for row in rows if row.left in known and row.right in known]
        # The picks of these choices, and those from elsewhere that they hide until an undo.
        self._own, self._hidden = self._picks(self._choices), Picks.none(backbone.layout)
        if self._own:
            self._save(self._choices, anew=True)
        self._show(None)

    def state(self) -> dict[str, Any]:
        """Describes what the page shows, without naming any place outside the folder."""
        with self._lock:
            if not self._pictures.are_intact(self._pair or ()):
                self._show(None)
            intact = (image for image in self._best_first if self._pictures.are_intact([image]))
            skips = sum(row.label == "skip" for row in self._rows)
            return {
                "turn": self._turn,
                "folder": self.folder.name,
                "choices": len(self._rows) - skips,
                "skips": skips,
                "pair": [self._describe(image) for image in self._pair or ()],
                "favourites": [self._describe(image) for image in islice(intact, _FAVOURITES)],
                "report": str(self._taste.report) if self._taste.picks else "",
                "taste": self.taste_path.name,
            }

    def choose(self, turn: str, label: str) -> None:
        """Stores a choice on the pair on show, if `turn` is that of the state that the person saw."""
        if label not in OUTCOMES:
            raise InputError(f"Unknown label {label!r}. Use one of: {', '.join(OUTCOMES)}.")
        with self._lock:
            self._check(turn)
            if self._pair is None:
                return
            if not self._pictures.are_intact(self._pair):
                self._show(None)
                raise InputError("One of those files was changed or removed, so that was not counted.")
            pair, name = list(map(self._pictures.seen, self._pair)), self._database.name_of(self.taste_path)
            added: list[Row] = []
            try:
                choices = [*self._choices, (*self._pair, label)]
                self._save(choices, first=lambda: added.append(self._database.add(pair, label, name)))
            except OSError:
                self._database.remove(added)  # the pair stays on show, and must not count twice
                raise
            self._rows += added
            self._show(None)

    def undo(self, turn: str) -> None:
        with self._lock:
            self._check(turn)
            if self._rows:
                left, right, _ = self._choices[-1]
                self._forget_from(len(self._rows) - 1)
                self._show((left, right))

    def start_over(self, turn: str) -> None:
        """Takes back every choice that was made here for this taste. It keeps its picks from elsewhere."""
        with self._lock:
            self._check(turn)
            self._forget_from(0)
            self._show(None)

    def close(self) -> None:
        with self._lock:
            self._database.close()

    @property
    def _choices(self) -> list[Choice]:
        numbers = self._pictures.numbers
        return [(numbers[row.left], numbers[row.right], row.label) for row in self._rows]

    def _check(self, turn: str) -> None:
        if turn != self._turn:
            raise InputError("That was not counted: this page had fallen behind another tab. Choose again.")

    def _forget_from(self, first: int) -> None:
        # The taste file goes first. If a kill follows, the database still has the choices to restore.
        self._save(self._choices[:first])
        self._database.remove(self._rows[first:])
        del self._rows[first:]

    def _picks(self, choices: Sequence[Choice]) -> Picks:
        seen = sorted({image for left, right, _ in choices for image in (left, right)})
        row = {image: place for place, image in enumerate(seen)}
        picks = picks_of((row[left], row[right], label) for left, right, label in choices)
        none = Picks.none(self._head.backbone.layout)
        return none.extended(self._pictures.features[seen], picks, recorded=True)

    def _save(
        self, choices: Sequence[Choice], first: Callable[[], None] = lambda: None, anew: bool = False
    ) -> None:
        """Merges these choices into the taste file. With `anew`, any that it has lost go in again."""
        own, hidden = self._picks(choices), self._hidden
        none = Picks.none(own.layout)

        def change(stored: Taste | None) -> Taste:
            nonlocal hidden
            base, theirs = none, none
            if stored is not None:
                stored.check_backbone(self._head.backbone)
                base, theirs = none if anew else self._own, stored.picks
            hidden = self._hidden.merged(theirs.beyond(self._own)).among(own)
            uncovered = self._hidden.beyond(hidden)
            # Past the limit of picks, this refuses before anything is written.
            taste = taste_of(self._head, uncovered.merged(merge(base, own, theirs)))
            first()
            return taste

        self._taste = Taste.update(self.taste_path, change)
        self._own, self._hidden = own, hidden

    def _show(self, pair: tuple[int, int] | None) -> None:
        """Moves on to this pair if it can still be shown, or else to the one that would teach the most."""
        opinion = self._generic
        if self._taste.picks:
            opinion = Fitted.over(self._taste.picks, self._head).opinion(self._pictures.features, opinion)
        while pair is None or not self._pictures.can_meet(pair):
            offered = self._pictures.offered()
            pair = self._chooser.next_pair(self._choices, offered) if len(offered) > 1 else None
            if pair is None:
                break
        self._pair, self._turn = pair, uuid.uuid4().hex
        self._best_first = opinion.argsort(descending=True).tolist()

    def _describe(self, image: int) -> dict[str, Any]:
        return {"id": image, "name": as_text(self.paths[image].relative_to(self.folder))}
