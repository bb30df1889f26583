"""Picks from folders: lists, scores and chooses, then names the copies and makes them."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..embedding.stages import Progress
from ..errors import InputError
from ..images.folders import Unreadable, warn_unread
from ..scorer import Scorer
from ..scoring.formula import Formula
from ..scoring.verdicts import checked
from ..storage.files import PathLike, check_target
from .choosing import Outcome, Reason, Rules, choose
from .destination import Destination, alone_in
from .groups import group_of, note_unknown_prompts
from .listing import Listing, Note, Paths, warn
from .manifest import MANIFEST_FILE, MANIFEST_NAME, Row, score_cell, version_of
from .parcels import Parcel
from .sidecars import Sidecars
from .stars import Stars
from .survey import Shot, survey

Bar = Callable[[int], AbstractContextManager[Progress | None]]  # given the images of each stage


class Picker:
    """Copies the best images. Making one checks the paths, which takes no model; `run` does the work."""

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
        unreadable: Unreadable = warn_unread,
        note: Note = warn,
    ) -> None:
        self._rules, self._stars, self._flat, self._add, self._note = rules, stars, flat, add, note
        self._folders = [Path(to), *([Path(rejects)] if rejects else [])]
        paths = [paths] if isinstance(paths, (str, os.PathLike)) else list(paths)
        for folder in self._folders:
            _check_folder(folder, paths)
        if rejects and self._folders[0].resolve().is_relative_to(self._folders[1].resolve()):
            raise InputError(f"{to} would lie among the rejects. Give --rejects a folder of its own.")
        self.listing = Listing(paths, self._folders, unreadable, note)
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
        """Scores, chooses and copies, and returns what became of each file."""
        checked(self._rules.selection(1), scorer.formula)
        with ExitStack() as locks:
            for folder in () if dry_run else self._folders:
                locks.enter_context(alone_in(folder))
            destinations = [
                Destination(folder, not place, self._note) for place, folder in enumerate(self._folders)
            ]
            outcomes = self._chosen(scorer.formula, prompt_weight, bar)
            outcomes, rows = self._placed(outcomes, destinations)
            for destination in destinations:
                destination.report(dry_run)
                if not dry_run:
                    with bar(len(destination)) as progress:
                        destination.fill(rows, progress)
        return outcomes

    def _chosen(self, formula: Formula, prompt_weight: float | None, bar: Bar) -> list[Outcome]:
        rules, listing = self._rules, self.listing
        subjects = rules.diversity > 0

        def rescore(prompts: Mapping[Path, str]) -> list[Shot]:
            again = Listing(prompts, unreadable=lambda *_: None, note=lambda _: None)
            return list(survey(again, formula, prompt_weight, None, subjects, prompts))

        with bar(listing.total) as progress:
            shots = list(survey(listing, formula, prompt_weight, progress, subjects))
        outcomes = choose(shots, rules, formula.store, rescore)
        if rules.per == "prompt":
            note_unknown_prompts((each.shot for each in outcomes if each.shot and each.rank), self._note)
        return outcomes + [
            Outcome(path, Reason.UNREADABLE, detail=why) for path, why in listing.unusable.items()
        ]

    def _placed(
        self, outcomes: list[Outcome], destinations: list[Destination]
    ) -> tuple[list[Outcome], list[Row]]:
        """Gives each file that is to be copied its name, and every file its row of the manifest."""
        real, sidecars = self.listing.real, Sidecars()
        sources = [real(outcome.source) for outcome in outcomes]
        beside = {path for source in sources for path in sidecars.of(source).values()}
        self.listing.note_others(path.suffix.lower() for path in beside)
        versions = {str(source): version_of(source) for source in sources}
        linked = {os.path.realpath(path) for path in (*sources, *beside) if os.path.islink(path)}
        scores = np.sort(
            [each.shot.verdict.score for each in outcomes if each.shot and not each.shot.verdict.problem]
        )
        targets: dict[int, Path] = {}
        for destination, picked in zip(destinations, (True, False), strict=False):
            parcels = {
                number: self._parcel(outcome, sidecars, scores)
                for number, (outcome, source) in enumerate(zip(outcomes, sources, strict=True))
                if (outcome.reason is Reason.PICKED) == picked
                and os.path.isfile(source)
                and os.access(source, os.R_OK)
            }
            planned = destination.plan(list(parcels.values()), versions, linked, self._add)
            for number, target in zip(parcels, planned, strict=True):
                targets[number] = target
                shown = destination.given / target.relative_to(destination.folder)
                outcomes[number] = replace(outcomes[number], destination=shown)
        kept = {copy: self.listing.relative(each.source) for each in outcomes for copy in each.copies}
        rows = []
        for number, (each, source) in enumerate(zip(outcomes, map(str, sources), strict=True)):
            detail = f"of {kept[each.source].as_posix()}" if each.source in kept else each.detail
            cells = (score_cell(each.score), each.reason.value, detail, versions[source])
            rows.append(Row(source, str(targets.get(number, "")), *cells))
        return outcomes, rows

    def _parcel(self, outcome: Outcome, sidecars: Sidecars, scores: NDArray[np.float64]) -> Parcel:
        source, *copies = map(self.listing.real, (outcome.source, *outcome.copies))
        beside: dict[str, Path] = {}
        for image in (source, *copies):  # the best file of a picture may lack the caption that a copy has
            beside = sidecars.of(image, source.suffix) | beside
        subfolder = Path() if self._flat else self.listing.relative(outcome.source).parent
        if outcome.reason is not Reason.PICKED:
            subfolder = outcome.reason.value / subfolder
        stars = None
        if self._stars and outcome.shot:
            stars = Stars.of(_percentile(outcome.shot, scores), beside.values())
        return Parcel(source, subfolder, beside, stars, tuple(copies))


def _check_folder(folder: Path, paths: Sequence[PathLike]) -> None:
    if folder.is_file() or any(Path(path).resolve().is_relative_to(folder.resolve()) for path in paths):
        raise InputError(f"{folder} is a file, or holds the images to pick from. Give a new folder.")
    check_target(folder / MANIFEST_NAME, MANIFEST_FILE)


def _percentile(shot: Shot, scores: NDArray[np.float64]) -> float:
    """A file's percentile: the model's own or, if it has none, among the images of this run."""
    verdict = shot.verdict
    if verdict.problem:
        return 0.0
    if verdict.percentile is not None:
        return verdict.percentile
    return 100 * (float(np.searchsorted(scores, verdict.score)) + 0.5) / len(scores)
