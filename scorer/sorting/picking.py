"""Picks from folders: lists, scores, chooses, names the copies, and makes them."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..embedding.stages import Progress
from ..errors import InputError
from ..images.folders import Problem, warn_unread
from ..scorer import Scorer
from ..scoring.judging import checked
from ..storage.files import PathLike, check_target
from .choosing import Outcome, Reason, Rules, choose
from .copying import Parcel
from .destination import Destination, alone_in
from .groups import group_of, note_unknown_prompts
from .listing import Listing, Note, Paths, counted, warn
from .manifest import MANIFEST_FILE, MANIFEST_NAME, Row, score_cell, version_of, write_manifest
from .sidecars import Sidecars
from .stars import Stars
from .survey import Shot, survey

Bar = Callable[[int], AbstractContextManager[Progress | None]]  # given the images of each stage


class Picker:
    """Making one checks the paths, which takes no model. `run` does the work."""

    def __init__(
        self,
        paths: Paths,
        to: PathLike,
        rules: Rules,
        *,
        rejects: PathLike | None = None,
        stars: bool = False,
        flat: bool = False,
        add: bool = False,
        problem: Problem = warn_unread,
        note: Note = warn,
    ) -> None:
        self._rules, self._stars, self._flat, self._add, self._note = rules, stars, flat, add, note
        self._folders = [Path(to), *([Path(rejects)] if rejects else [])]
        paths = [paths] if isinstance(paths, (str, os.PathLike)) else list(paths)
        for folder in self._folders:
            _check_folder(folder, paths)
        if rejects and self._folders[0].resolve().is_relative_to(self._folders[1].resolve()):
            raise InputError(f"{to} would lie among the rejects. Give --rejects a folder of its own.")
        self.listing = Listing(paths, self._folders, problem, note)
        if rules.diversity:
            images = self.listing.images(quietly=True)
            largest = max(Counter(group_of(*image, rules.per) for image in images).values(), default=1)
            rules.selection(largest).check_size(largest)

    def run(
        self,
        scorer: Scorer,
        prompt_weight: float | None = None,
        dry_run: bool = False,
        bar: Bar = lambda _: nullcontext(),
    ) -> list[Outcome]:
        """Returns what became of each file."""
        rules, listing = self._rules, self.listing
        checked(rules.selection(1), scorer.formula)
        with ExitStack() as locks:
            for folder in () if dry_run else self._folders:
                locks.enter_context(alone_in(folder))
            destinations = [
                Destination(folder, of_picks=not place) for place, folder in enumerate(self._folders)
            ]
            with bar(listing.total) as progress:
                shots = list(survey(listing, scorer.formula, prompt_weight, progress, rules.diversity > 0))
            outcomes = choose(shots, rules, scorer.formula.store)
            if rules.per == "prompt":
                note_unknown_prompts((each.shot for each in outcomes if each.shot and each.rank), self._note)
            outcomes += [
                Outcome(path, Reason.UNREADABLE, detail=why) for path, why in listing.unusable.items()
            ]
            outcomes, rows = self._placed(outcomes, destinations, shots)
            for destination in destinations:
                self._deliver(destination, rows, dry_run, bar)
        return outcomes

    def _placed(
        self, outcomes: list[Outcome], destinations: list[Destination], shots: Sequence[Shot]
    ) -> tuple[list[Outcome], list[Row]]:
        """Gives each file that is to be copied its name."""
        listing, sidecars = self.listing, Sidecars()
        scores = np.sort([shot.verdict.score for shot in shots if not shot.verdict.problem])
        placed, rows = [], []
        used: set[Path] = set()
        for outcome in outcomes:
            source = listing.real(outcome.source)
            version, target = version_of(source), None
            picked = outcome.reason is Reason.PICKED
            # The best file of a picture may lack the caption that one of its copies has.
            images = [source, *map(listing.real, outcome.copies)]
            beside = tuple((sidecar, image) for image in images for sidecar in sidecars.of(image))
            used.update(sidecar for sidecar, _ in beside)
            if picked or (len(destinations) > 1 and source.is_file() and os.access(source, os.R_OK)):
                stars = None
                if self._stars and outcome.shot:
                    stars = Stars.of(_percentile(outcome.shot, scores), (sidecar for sidecar, _ in beside))
                subfolder = Path() if self._flat else listing.relative(outcome.source).parent
                destination = destinations[0 if picked else 1]
                target = destination.add(
                    Parcel(source, beside, stars),
                    subfolder if picked else outcome.reason.value / subfolder,
                    version,
                )
                outcome = replace(
                    outcome, destination=destination.given / target.relative_to(destination.folder)
                )
            placed.append(outcome)
            cells = (score_cell(outcome.score), outcome.reason.value, outcome.detail, version)
            rows.append(Row(str(source), str(target or ""), *cells))
        listing.note_others(sidecar.suffix.lower() for sidecar in used)
        return placed, rows

    def _deliver(self, destination: Destination, rows: list[Row], dry_run: bool, bar: Bar) -> None:
        destination.review({} if self._add else {row.source: row.source_version for row in rows})
        if destination.carried:
            earlier = counted(len(destination.carried), "image")
            self._note(f"{destination.given} also holds {earlier} from earlier runs.")
        if dry_run:
            for path in destination.outdated:
                self._note(f"{path} has lost its place, and would be moved aside.")
            return
        destination.set_outdated_aside(self._note)
        # The manifest comes first, so that a run that is cut short has left its plan.
        own = rows if destination.of_picks else [row for row in rows if row.reason != Reason.PICKED]
        write_manifest(destination.folder, own + destination.carried)
        with bar(len(destination)) as progress:
            destination.fill(self._note, progress)


def _check_folder(folder: Path, paths: Sequence[PathLike]) -> None:
    if folder.is_file() or any(Path(path).resolve().is_relative_to(folder.resolve()) for path in paths):
        raise InputError(f"{folder} is a file, or holds the images to pick from. Give a new folder.")
    check_target(folder / MANIFEST_NAME, MANIFEST_FILE)


def _percentile(shot: Shot, scores: NDArray[np.float64]) -> float:
    """The model's own or, if it has none, among the images of this run."""
    verdict = shot.verdict
    if verdict.problem:
        return 0.0
    if verdict.percentile is not None:
        return verdict.percentile
    return 100 * (float(np.searchsorted(scores, verdict.score)) + 0.5) / len(scores)
