"""Scores the files under some paths, going on past those that can't be read."""

import glob
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..errors import InputError
from ..images.folders import find_images
from ..scorer import Scorer, warn_failed
from ..selection.policy import Verdict
from .terminal import Problems, progress_bar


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
        self.total = sum(1 for _ in self._files(report=False))
        if not self.total:
            raise InputError(
                f"There are no images in {', '.join(map(str, paths))}. Give image files, or folders of them."
            )

    def verdicts(self, scorer: Scorer, likeness: bool = False) -> Iterator[tuple[Path, Verdict]]:
        with progress_bar(self.total) as progress:
            for job, verdict in scorer.attempt(self._files(report=True), progress, likeness):
                if verdict is None:
                    self.problems(job.item.original, job.error)
                    continue
                if verdict.problem:
                    warn_failed(str(job.item.original), verdict)
                yield job.item.original, verdict

    def _files(self, report: bool) -> Iterator[Path]:
        for path in find_images(self._paths, problem=self.problems if report else lambda *_: None):
            if not self._leave_out or not path.parent.resolve().joinpath(path.name).is_relative_to(
                self._leave_out
            ):
                yield path
