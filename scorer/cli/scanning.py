"""Scores the files under some paths, going on past those that can't be read."""

import glob
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ..errors import InputError
from ..images.folders import Problem, find_images
from ..scorer import Scorer
from ..scoring.judging import judged
from ..selection.verdict import Verdict
from .terminal import Problems, progress_bar, say


class Scan:
    def __init__(self, paths: Sequence[Path], leave_out: Path | None = None) -> None:
        """Counts the images now, so that a wrong path shows before the model loads."""
        self.problems = Problems()
        self._paths: list[Path] = []
        self._leave_out = leave_out.resolve() if leave_out else None
        for path in dict.fromkeys(paths):
            # The shells of Windows leave patterns to the program.
            found = [path] if path.exists() else sorted(map(Path, glob.glob(str(path))))
            self._paths += found
            if not found:
                self.problems(path, "There is no such file or folder. Check the path.")
        self.total = sum(1 for _ in self._files(lambda *_: None))
        if not self.total:
            list(self._files(self.problems))
            raise InputError(
                f"There are no images in {', '.join(map(str, paths))}. Give image files, or folders of them."
            )

    def verdicts(self, scorer: Scorer, subjects: bool = False) -> Iterator[tuple[Path, Verdict]]:
        others: Counter[str] = Counter()
        files = self._files(
            self.problems, lambda path: others.update([path.suffix.lower() or "no extension"])
        )
        with progress_bar(self.total) as progress:
            for each, verdict in judged(scorer.formula, files, progress, subjects, self.problems):
                yield each.item.original, verdict
        if others:
            kinds = ", ".join(f"{count} {kind}" for kind, count in others.most_common(8))
            say(f"Passed over files that are not pictures: {kinds}{', and more' * (len(others) > 8)}.")

    def _files(self, problem: Problem, other: Callable[[Path], object] = lambda _: None) -> Iterator[Path]:
        for path in find_images(self._paths, problem=problem, other=other):
            if not self._leave_out or not path.parent.resolve().joinpath(path.name).is_relative_to(
                self._leave_out
            ):
                yield path
