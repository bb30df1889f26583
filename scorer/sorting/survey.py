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
from ..scoring.prompt import for_generations, own_weight
from ..scoring.syntax import MAX_CHARACTERS, plain_prompt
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
    followed: str = ""  # its own prompt, or one lent to it, if it was scored against that


def survey(
    listing: Listing,
    formula: Formula,
    prompt_weight: float | None = None,
    progress: Progress | None = None,
    subjects: bool = False,
    lent_prompts: Mapping[Path, str] | None = None,
) -> Iterator[Shot]:
    """Scores a listing in its order and in constant memory. `lent_prompts` stand in for the files' own."""
    follows = bool(own_weight(formula, prompt_weight))
    is_read = follows or any(term.reads_prompts for term in formula.terms)  # as by a reward, at any weight
    images, unprompted = listing.images(), Counter[str]()
    while block := list(islice(images, _BLOCK)):
        prompts = [(lent_prompts or {}).get(path, header.origin.description) for path, header in block]
        worded = {prompt for prompt in set(prompts) if follows and plain_prompt(prompt)}
        own = for_generations(formula, prompts, prompt_weight) if is_read else formula
        for shot, position in _judged(listing, block, own, progress, subjects):
            if follows:
                # A block with no prompt at all has a score of one piece.
                terms = shot.verdict.terms or {formula.main.name: shot.verdict.score}
                followed = prompts[position] if prompts[position] in worded else ""
                shot = replace(shot, verdict=replace(shot.verdict, terms=terms), followed=followed)
            if follows and not shot.followed:
                unprompted[_why_unprompted(shot.header.origin)] += 1
            yield shot
    outcome = "no score was given" if formula.main.needs_prompts else f"{formula.main.name} alone counted"
    for why, count in unprompted.items():
        listing.note(f"{counted(count, 'image')} had {why}, so {outcome}.")


def _why_unprompted(origin: Origin) -> str:
    if not origin.prompt or (origin.description and not plain_prompt(origin.description)):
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
