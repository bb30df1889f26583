"""Reranking and best-of-N for diffusers pipelines. diffusers itself is never imported."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from ..errors import InputError
from ..scorer import Scorer, warn_failed
from ..selection.policy import check_count
from ..selection.ranking import Entry, Ranking
from ..selection.search import Candidate, SeedSearch
from ..storage.files import PathLike
from .clips import FRAMES
from .generation import Generation, execution_device, is_offloaded, split_prompts
from .outputs import read_output
from .processes import Processes

SEED_LIMIT = 2**32  # a CPU generator ignores higher bits


def rerank(
    output: Any,
    pipe: Any = None,
    scorer: Scorer | PathLike | None = None,
    keep: int | None = None,
    *,
    prompts: int | Sequence[str] = 1,
    diversity: float = 0.0,
    min_score: float | None = None,
    min_percentile: float | None = None,
    frames: int = FRAMES,
) -> Ranking:
    """A pipeline's images or clips, best first.

    An output doesn't say how many prompts it came from. For several, pass them or their
    number as `prompts`; images are then ranked, and `keep` counts, within each.
    """
    found = read_output(output)
    groups = 1 if isinstance(prompts, str) else prompts if isinstance(prompts, int) else len(prompts)
    check_count("prompts", groups)
    size, left_over = divmod(len(found.images), groups)
    if left_over:
        raise InputError(f"{len(found.images)} images don't divide among {groups} prompts. Check prompts=.")
    scorer = _scorer_for(pipe, scorer)
    selection = scorer.selection(keep, diversity, min_score, min_percentile)
    verdicts = found.verdicts(scorer, frames, diversity > 0)
    for position, verdict in enumerate(verdicts):
        if verdict.problem:
            warn_failed(f"The image at position {position}", verdict)
    entries: list[Entry] = []
    reached = True
    for prompt in range(groups):
        start = prompt * size
        ranking = Ranking.of(found.images[start : start + size], verdicts[start : start + size], selection)
        kept = ranking.split(selection)[0]
        reached &= kept.reached
        entries += [
            replace(entry, index=start + entry.index, prompt=prompt, nsfw=found.flags[start + entry.index])
            for entry in kept.entries
        ]
    return Ranking(tuple(entries), len(verdicts), found.stacked, reached)


def best_of_n(
    pipe: Any,
    prompt: str | Sequence[str] | None = None,
    n: int = 8,
    keep: int = 1,
    seed: int = 0,
    scorer: Scorer | PathLike | None = None,
    *,
    min_score: float | None = None,
    min_percentile: float | None = None,
    diversity: float = 0.0,
    batch_size: int = 1,
    frames: int = FRAMES,
    progress: bool = True,
    callback: Callable[[Candidate], object] | None = None,
    distributed: bool = True,
    **pipeline_arguments: Any,
) -> Ranking:
    """Generates with the seeds `seed`, `seed + 1` and so on, and returns the best `keep`.

    `pipe(prompt, generator=torch.Generator().manual_seed(s), ...)` gives a winner again.
    With a minimum, it stops once `keep` images pass; if too few do, the result holds the
    best found, and its `reached` is false. After Ctrl-C it holds the best so far, and its
    `interrupted` is true. Under `accelerate launch` the processes share the seeds.
    """
    from tqdm.auto import tqdm

    for name, value in (("n", n), ("keep", keep), ("batch_size", batch_size), ("frames", frames)):
        check_count(name, value)
    if not isinstance(seed, (int, np.integer)):
        raise InputError(f"seed must be a whole number, not {seed!r}.")
    calls = split_prompts(prompt, pipeline_arguments)
    scorer = _scorer_for(pipe, scorer)
    selection = scorer.selection(keep, diversity, min_score, min_percentile)
    processes = Processes(distributed)
    if processes.count > 1:
        texts = {
            name: value for name, value in pipeline_arguments.items() if isinstance(value, (str, int, float))
        }
        if len(set(processes.gather([repr((prompt, n, seed, batch_size, selection, texts))]))) > 1:
            raise InputError(
                "The processes called best_of_n with different arguments, so they can't share "
                "its seeds. Pass distributed=False for each to search alone."
            )

    searches: list[SeedSearch] = []
    interrupted = False
    bar = tqdm(total=n * len(calls), desc="Best of N", disable=not progress or processes.index > 0)

    def report(candidate: Candidate) -> None:
        bar.update()
        if callback and candidate.image is not None:  # it is with the process that made it
            callback(candidate)

    try:
        with bar, _fleeting_step_bars(pipe):
            for arguments in calls:
                searches.append(SeedSearch(selection, n, int(seed), SEED_LIMIT))
                generate = _generator(Generation(pipe, arguments), scorer, processes, frames, diversity > 0)
                searches[-1].run(generate, batch_size * processes.count, report)
    except KeyboardInterrupt:
        if not any(search.tried for search in searches):
            raise
        interrupted = True
        warnings.warn("Interrupted; the result holds the best found so far.", stacklevel=2)

    entries = [
        replace(entry, prompt=number)
        for number, search in enumerate(searches)
        for entry in search.ranking().entries
    ]
    if interrupted:
        # The other processes may be gone, so each returns the winners that it made.
        entries = [entry for entry in entries if entry.image is not None]
    elif processes.count > 1:
        made = [
            (place, _on_host(entry.image)) for place, entry in enumerate(entries) if entry.image is not None
        ]
        images = dict(processes.gather(made))
        entries = [replace(entry, image=images[place]) for place, entry in enumerate(entries)]
    reached = all(search.reached for search in searches)
    if not reached and not interrupted:
        warnings.warn(
            f"Fewer than {keep} of {n} images met the minimum; these are the best found.", stacklevel=2
        )
    stacked = len({getattr(entry.image, "shape", None) for entry in entries} - {None}) == 1
    return Ranking(
        tuple(entries), sum(len(search.tried) for search in searches), stacked, reached, interrupted
    )


def _generator(
    generation: Generation, scorer: Scorer, processes: Processes, frames: int, likeness: bool
) -> Callable[[Sequence[int]], list[Candidate]]:
    def generate(seeds: Sequence[int]) -> list[Candidate]:
        mine = seeds[processes.index :: processes.count]
        remaining = iter(mine)
        made = {}
        for output in generation.outputs(mine):
            verdicts = output.verdicts(scorer, frames, likeness)
            for image, verdict, flag in zip(output.images, verdicts, output.flags, strict=True):
                seed = next(remaining)
                made[seed] = Candidate(seed, _alone(image), verdict, flag)
        # Only verdicts travel. Every process then makes the same choices, in the same order.
        others = processes.gather([replace(candidate, image=None) for candidate in made.values()])
        everyone = {candidate.seed: candidate for candidate in others} | made
        return [everyone[seed] for seed in seeds]

    return generate


def _alone(image: Any) -> Any:
    """A row would keep its whole batch in memory."""
    if isinstance(image, Tensor):
        return image.clone()
    return image.copy() if isinstance(image, np.ndarray) else image


def _on_host(image: Any) -> Any:
    return image.cpu() if isinstance(image, Tensor) else image


def _scorer_for(pipe: Any, scorer: Scorer | PathLike | None) -> Scorer:
    """A scorer that is passed in stays as it was loaded."""
    if isinstance(scorer, Scorer):
        return scorer
    return Scorer.load(scorer, device=execution_device(pipe), offload=is_offloaded(pipe))


@contextmanager
def _fleeting_step_bars(pipe: Any) -> Iterator[None]:
    """Clears the bar of each image when it is done, so that the bar of the search stays in view."""
    if not hasattr(pipe, "set_progress_bar_config"):
        yield
        return
    before = dict(getattr(pipe, "_progress_bar_config", {}))
    pipe.set_progress_bar_config(**{"leave": False, **before})
    try:
        yield
    finally:
        pipe.set_progress_bar_config(**before)
