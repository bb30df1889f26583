"""Scores the images of a listing, each against its own prompt if the model follows prompts."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from torch import Tensor

from ..embedding.stages import Progress
from ..images.inputs import Item
from ..metadata.headers import Header
from ..metadata.origin import Origin
from ..scoring.formula import Formula
from ..scoring.prompt import for_generations
from ..scoring.syntax import MAX_CHARACTERS
from ..scoring.verdicts import judged
from ..selection.verdict import Verdict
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
    """In the listing's order and in constant memory. `lent_prompts` stand in for the files' own."""
    follows = follows_own_prompts(formula, prompt_weight)
    images, unprompted = listing.images(), Counter[str]()
    while block := list(islice(images, _BLOCK)):
        prompts = [(lent_prompts or {}).get(path, header.origin.description) for path, header in block]
        # A reward gets the prompts even if they count for nothing themselves.
        own = for_generations(formula, prompts, prompt_weight) if follows or formula.needs_pixels else formula
        for shot, position in _judged(listing, block, own, progress, subjects):
            if follows and not prompts[position]:
                unprompted[_why_unprompted(shot.header.origin)] += 1
                shot = replace(shot, verdict=_unprompted(shot.verdict, formula))
            yield shot
    for why, count in unprompted.items():
        listing.note(f"{counted(count, 'image')} had {why}, so quality alone counted.")


def _why_unprompted(origin: Origin) -> str:
    if not origin.prompt:
        return "no prompt to follow"
    if origin.edits:
        return "an instruction for editing a picture, which may not describe the result"
    if len(origin.prompt) > MAX_CHARACTERS:
        return f"a prompt of over {MAX_CHARACTERS:,} characters"
    return "a partner whose prompt can't be scored against"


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
    for each, verdict in judged(formula, items, progress, subjects, listing.unreadable):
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
