"""The search over seeds, for any host: try them in order, hold the best, stop when enough pass."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .policy import Selection, check_count
from .ranking import Ranking
from .verdict import Verdict, warn_if_failed

_DIVERSE_POOL = 3  # times `keep`; variety needs some images to choose between


@dataclass(frozen=True)
class Candidate:
    """One generation. `image` is whatever the host wants back if it wins."""

    seed: int
    image: Any
    verdict: Verdict
    nsfw: bool | None = None
    audio: Any = None

    @property
    def score(self) -> float:
        return self.verdict.score

    def emptied(self) -> "Candidate":
        """The candidate without its image and sound, which are large."""
        return replace(self, image=None, audio=None)


class SeedSearch:
    def __init__(self, selection: Selection, n: int, first_seed: int, seed_limit: int) -> None:
        """Prepares to try seeds that count up from `first_seed`, and wrap round at `seed_limit`."""
        check_count("n", n)
        check_count("keep", selection.keep)
        self.selection, self.n = selection, n
        self.keep = selection.wanted(n)
        self.tried: list[Candidate] = []  # without their images
        self._first_seed, self._seed_limit = first_seed, seed_limit
        self._held: list[tuple[int, Candidate]] = []  # in the order tried
        self._passed = 0

    @property
    def reached(self) -> bool:
        return self.selection.reached(self._passed, self.n)

    @property
    def done(self) -> bool:
        return len(self.tried) >= self.n or (self.selection.has_minimum and self.reached)

    def run(
        self,
        generate: Callable[[Sequence[int]], Iterable[Candidate]],
        step: int = 1,
        callback: Callable[[Candidate], object] | None = None,
    ) -> None:
        """Asks `generate` for `step` seeds at a time.

        Candidates count one by one, so that the result is the same for any step.
        """
        for start in range(0, self.n, step):
            offsets = range(start, min(start + step, self.n))
            seeds = [(self._first_seed + offset) % self._seed_limit for offset in offsets]
            for candidate in generate(seeds):
                self._add(candidate)
                if callback:
                    callback(candidate)
                if self.done:
                    return

    def ranking(self) -> Ranking:
        """The candidates that the selection keeps, of all that were tried so far."""
        tried = {entry.index: entry for entry in self.everything().entries}
        best = self._best(self._held, self.keep)
        entries = tuple(replace(tried[index], image=held.image, audio=held.audio) for index, held in best)
        return Ranking(entries, len(self.tried), reached=self.reached).split(self.selection)[0]

    def everything(self) -> Ranking:
        """Every candidate that was tried, ranked by score alone, without the images."""
        tried, by_score = self.tried, replace(self.selection, diversity=0.0)
        ranking = Ranking.of([None] * len(tried), [candidate.verdict for candidate in tried], by_score)
        entries = (
            replace(each, seed=tried[each.index].seed, nsfw=tried[each.index].nsfw)
            for each in ranking.entries
        )
        return replace(ranking, entries=tuple(entries))

    def _add(self, candidate: Candidate) -> None:
        index = len(self.tried)
        warn_if_failed(f"Seed {candidate.seed}, at position {index},", candidate.verdict.problem)
        self.tried.append(replace(candidate.emptied(), verdict=replace(candidate.verdict, subject=None)))
        self._passed += self.selection.passes(candidate.verdict)
        pool = self.keep * (_DIVERSE_POOL if self.selection.diversity else 1)
        self._held = sorted(self._best([*self._held, (index, candidate)], pool), key=lambda held: held[0])

    def _best(self, held: list[tuple[int, Candidate]], count: int) -> list[tuple[int, Candidate]]:
        order = replace(self.selection, keep=count).order([candidate.verdict for _, candidate in held])
        return [held[place] for place in order[:count]]
