"""Scores the images of a listing, each against its own prompt if the model follows prompts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from torch import Tensor

from ..embedding.stages import Progress
from ..images.inputs import Item
from ..scoring.following import for_generations
from ..scoring.formula import Formula
from ..scoring.judging import judged
from ..scoring.prompts import MAX_CHARACTERS
from ..selection.verdict import Verdict
from .headers import Header
from .listing import Listing, counted
from .miniatures import miniature_of, save_miniatures

# Files whose headers are read ahead. More would delay the first result; fewer would leave the
# backbone waiting between blocks more often.
_BLOCK = 2048


@dataclass(frozen=True, slots=True)
class Shot:
    """One scored file."""

    path: Path
    header: Header
    verdict: Verdict
    key: bytes = b""  # of its content
    miniature: bytes | None = None  # if it had to be decoded


def follows_own_prompts(formula: Formula, weight: float | None) -> bool:
    if weight is None:
        return formula.prompts is None and bool(formula.main.backbone.spec.prompt_weight)
    return bool(weight)


def term_names(formula: Formula, prompt_weight: float | None) -> list[str]:
    """Empty if the score is all of one piece."""
    names = formula.names
    if follows_own_prompts(formula, prompt_weight) and "prompt" not in names:
        names = [*names, "prompt"]
    return names if len(names) > 1 else []


def survey(
    listing: Listing,
    formula: Formula,
    prompt_weight: float | None = None,
    progress: Progress | None = None,
    subjects: bool = False,
    lent_prompts: Mapping[Path, str] | None = None,
) -> Iterator[Shot]:
    """In the listing's order and in constant memory. `lent_prompts` are for files that have none."""
    follows = follows_own_prompts(formula, prompt_weight)
    images, unprompted = listing.images(), 0
    while block := list(islice(images, _BLOCK)):
        prompts = [header.origin.prompt or (lent_prompts or {}).get(path, "") for path, header in block]
        prompts = [prompt if len(prompt) <= MAX_CHARACTERS else "" for prompt in prompts]
        # A reward gets the prompts even if they count for nothing themselves.
        own = for_generations(formula, prompts, prompt_weight) if follows or formula.needs_pixels else formula
        for shot, position in _judged(listing, block, own, progress, subjects):
            if follows and not prompts[position]:
                unprompted += 1
                shot = replace(shot, verdict=_unprompted(shot.verdict, formula))
            yield shot
    if unprompted:
        listing.note(f"{counted(unprompted, 'image')} had no prompt to follow, so quality alone counted.")


def _judged(
    listing: Listing,
    block: list[tuple[Path, Header]],
    formula: Formula,
    progress: Progress | None,
    subjects: bool,
) -> Iterator[tuple[Shot, int]]:
    taken: dict[Path, bytes] = {}
    fresh: dict[bytes, bytes] = {}

    def take(path: Path, levels: Tensor) -> None:
        taken[path] = miniature_of(levels)

    items = [Item(path, path, on_decoded=partial(take, path)) for path, _ in block]
    for each, verdict in judged(formula, items, progress, subjects, listing.problem):
        path, header = block[each.position]
        if path in taken:
            fresh[each.embedding.key] = taken[path]
        yield Shot(path, header, verdict, each.embedding.key, taken.get(path)), each.position
    save_miniatures(formula.store, fresh)


def _unprompted(verdict: Verdict, formula: Formula) -> Verdict:
    """The same whether or not the files beside it have prompts."""
    terms = {name: value for name, value in verdict.terms.items() if name != "prompt"}
    percentile = verdict.percentile
    if formula.calibration is not None and not verdict.problem:
        percentile = float(formula.calibration.percentiles(verdict.score))
    return replace(verdict, percentile=percentile, terms=terms or {formula.main.name: verdict.score})
