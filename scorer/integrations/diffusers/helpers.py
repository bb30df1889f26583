"""Reranking and best-of-N for diffusers pipelines."""

import inspect
import secrets
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from ...errors import InputError
from ...scorer import Scorer
from ...scoring.formula import Formula
from ...scoring.verdicts import FRAMES, checked
from ...selection.policy import Selection, check_count
from ...selection.ranking import Ranking
from ...selection.search import Candidate, SeedSearch
from ...selection.verdict import warn_if_failed
from ...storage.files import PathLike
from .arguments import checked_arguments
from .bars import fleeting_step_bars
from .generation import Generation, execution_device, is_offloaded, spans_processes
from .instructions import with_own_prompts
from .outputs import read_output
from .processes import Processes
from .prompts import group_images, split_prompts, text_of

SEED_LIMIT = 2**32  # a CPU generator ignores higher bits


def rerank(
    output: Any,
    pipe: Any = None,
    scorer: Scorer | PathLike | None = None,
    keep: int | None = None,
    *,
    prompts: int | Sequence[str] = 1,
    prompt_weight: float | None = None,
    diversity: float = 0.0,
    min_score: float | None = None,
    min_percentile: float | None = None,
    if_too_few: str | None = None,
    frames: int = FRAMES,
) -> Ranking:
    """Ranks a pipeline's images or clips, best first.

    An output doesn't say how many prompts it came from. For several, pass them or their
    number as `prompts`, or the prompt of every image. Images are then ranked, and `keep`
    counts, within each. Each is judged against its own prompt, at `prompt_weight`: by default
    1 for siglip2-base, and 0 for models that would need it downloaded. A prompt that may be
    an editing instruction counts only with a weight; pass `pipe`, so that this can be told.
    """
    found = read_output(output, pipe)
    groups = group_images(prompts, len(found.images))
    texts = {at: group.text for group in groups for at in group.positions if group.text is not None}
    own = [texts[position] for position in sorted(texts)] or None
    formula = with_own_prompts(_scorer_for(pipe, scorer).formula, own, prompt_weight, pipe)
    formula.check_count(len(found.images))
    selection = Selection.for_ranking(keep, diversity, min_score, min_percentile, if_too_few)
    checked(selection, formula).check_size(max(len(group.positions) for group in groups))
    verdicts = found.verdicts(formula, frames, diversity > 0)
    for position, verdict in enumerate(verdicts):
        warn_if_failed(f"The image at position {position}", verdict.problem)
    entries = []
    reached = True
    for prompt, group in enumerate(groups):
        images = [found.images[position] for position in group.positions]
        ranking = Ranking.of(images, [verdicts[position] for position in group.positions], selection)
        kept = ranking.split(selection)[0]
        reached &= kept.reached
        for entry in kept.entries:
            position = group.positions[entry.index]
            nsfw, audio = found.flags[position], found.audio[position]
            entries.append(replace(entry, index=position, prompt=prompt, nsfw=nsfw, audio=audio))
    return Ranking(tuple(entries), len(verdicts), found.stacked, reached)


def best_of_n(
    pipe: Any,
    prompt: str | Sequence[str] | None = None,
    n: int = 8,
    keep: int = 1,
    seed: int | None = 0,
    scorer: Scorer | PathLike | None = None,
    *,
    prompt_weight: float | None = None,
    min_score: float | None = None,
    min_percentile: float | None = None,
    if_too_few: str = "fill",
    diversity: float = 0.0,
    batch_size: int = 1,
    frames: int = FRAMES,
    progress: bool = True,
    callback: Callable[[Candidate], object] | None = None,
    distributed: bool = False,
    **pipeline_arguments: Any,
) -> Ranking:
    """Generates with the seeds `seed`, `seed + 1` and so on, and returns the best `keep`.

    `pipe(prompt, generator=torch.Generator().manual_seed(s), ...)` gives a winner again.
    Each image is judged against its prompt too, as in `rerank`.
    With a minimum, it stops once `keep` images pass; if too few do, the result's `reached`
    is false, and `if_too_few` says what it holds. After Ctrl-C it holds the best so far, and its
    `interrupted` is true. `seed=None` starts from a random seed. With `distributed`, the
    processes of a launcher, which must all make the same call, share the seeds.
    """
    from tqdm.auto import tqdm

    for name, value in (("n", n), ("keep", keep), ("batch_size", batch_size), ("frames", frames)):
        check_count(name, value)
    if seed is not None and not isinstance(seed, (int, np.integer)):
        raise InputError(f"seed must be a whole number, or None for a random one, not {seed!r}.")
    given = checked_arguments(pipe, prompt, pipeline_arguments, inspect.signature(best_of_n).parameters)
    calls = split_prompts(pipe, given)
    if (distributed or seed is None) and spans_processes(pipe):
        raise InputError(
            "This pipeline's processes make each image together, so they all need the same seeds. "
            "Give each the same number as seed=, and leave distributed=False."
        )
    general = _scorer_for(pipe, scorer).formula
    if isinstance(general.prompts, tuple):
        raise InputError(
            "This scorer has a prompt for each image. Give it one, or let best_of_n use its own."
        )
    formulas = [with_own_prompts(general, text_of(call), prompt_weight, pipe, call) for call in calls]
    selection = checked(Selection(keep, diversity, min_score, min_percentile, if_too_few), formulas[0])
    processes = Processes(distributed)
    if not processes.agree(
        (type(pipe).__name__, given, n, seed, batch_size, frames, selection, prompt_weight)
    ):
        raise InputError(
            "The processes called best_of_n with different arguments, so they can't share "
            "its seeds. Pass distributed=False for each to search alone."
        )
    if seed is None:
        # Not from torch or random, which the program may have seeded.
        seed = processes.gather([secrets.randbelow(SEED_LIMIT)])[0]

    searches: list[SeedSearch] = []
    interrupted = False
    bar = tqdm(total=n * len(calls), desc="Best of N", disable=not progress or processes.index > 0)

    def report(candidate: Candidate) -> None:
        bar.update()
        if callback and candidate.image is not None:  # it is with the process that made it
            callback(candidate)

    try:
        with bar, fleeting_step_bars(pipe):
            for arguments, formula in zip(calls, formulas, strict=True):
                searches.append(SeedSearch(selection, n, int(seed), SEED_LIMIT))
                generate = _generator(Generation(pipe, arguments), formula, processes, frames, diversity > 0)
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
            (place, replace(entry, image=_on_host(entry.image), audio=_on_host(entry.audio)))
            for place, entry in enumerate(entries)
            if entry.image is not None
        ]
        by_place = dict(processes.gather(made))
        entries = [by_place[place] for place in range(len(entries))]
    reached = all(search.reached for search in searches)
    if not reached and not interrupted:
        filled = "" if if_too_few == "skip" else "; these are the best found"
        warnings.warn(f"Fewer than {min(keep, n)} of {n} images met the minimum{filled}.", stacklevel=2)
    stacked = len({getattr(entry.image, "shape", None) for entry in entries} - {None}) == 1
    tried = sum(len(search.tried) for search in searches)
    return Ranking(tuple(entries), tried, stacked, reached, interrupted)


def _generator(
    generation: Generation, formula: Formula, processes: Processes, frames: int, subjects: bool
) -> Callable[[Sequence[int]], list[Candidate]]:
    def generate(seeds: Sequence[int]) -> list[Candidate]:
        mine = seeds[processes.index :: processes.count]
        remaining = iter(mine)
        made = {}
        for output in generation.outputs(mine):
            verdicts = output.verdicts(formula, frames, subjects)
            for row, verdict in enumerate(verdicts):
                seed = next(remaining)
                image, audio = _alone(output.images[row]), _alone(output.audio[row])
                made[seed] = Candidate(seed, image, verdict, output.flags[row], audio)
        # Only verdicts travel. Every process then makes the same choices, in the same order.
        others = processes.gather([candidate.emptied() for candidate in made.values()])
        everyone = {candidate.seed: candidate for candidate in others} | made
        return [everyone[seed] for seed in seeds]

    return generate


def _alone(image: Any) -> Any:
    """Copies a row out of its batch, which it would otherwise keep in memory."""
    if isinstance(image, Tensor):
        return image.clone()
    return image.copy() if isinstance(image, np.ndarray) else image


def _on_host(image: Any) -> Any:
    return image.cpu() if isinstance(image, Tensor) else image


def _scorer_for(pipe: Any, scorer: Scorer | PathLike | None) -> Scorer:
    """Loads a scorer on the pipeline's device. One that is passed in stays as it was loaded."""
    if isinstance(scorer, Scorer):
        return scorer
    return Scorer.load(scorer, device=execution_device(pipe), offload=is_offloaded(pipe))
