"""Adds a prompt to a formula. On any model, SigLIP reads it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from torch import Tensor

from ..backbones.backbone import shared_backbone
from ..backbones.settings import plain_torch
from ..backbones.siglip_text import ROOM, TextTower, shared_text_tower
from ..errors import InputError
from ..heads.headfile import read_head_file
from ..heads.match import MatchHead
from ..heads.models import MATCH_HEAD
from .formula import Formula
from .syntax import pieces_of, plain_prompt
from .terms import PromptTerm, check_weight

Prompts = str | Sequence[str]
# As a caption, a prompt agreed a little better with people on folds 0 to 2 of the ratings.
_CAPTION = "this is a picture of {}."
_PIECE = 32  # tokens; a subject gets lost in a longer piece, and shorter ones take more passes


def with_prompts(formula: Formula, prompts: Prompts, weight: float) -> Formula:
    """In place of any that it had. Rewards get them even if they count for nothing themselves."""
    weight = check_weight(weight)
    given = prompts if isinstance(prompts, str) or not isinstance(prompts, Iterable) else tuple(prompts)
    listed = given if isinstance(given, tuple) else (given,)
    plain = {prompt: text for prompt in listed if (text := plain_prompt(prompt))}
    others = tuple(term for term in formula.others if not isinstance(term, PromptTerm))
    formula = replace(formula, others=others, prompts=given)
    if not weight or not plain:
        return formula
    runtime = formula.main.backbone.runtime
    if "prompt" not in formula.loaded:
        head = read_head_file(MATCH_HEAD, [MatchHead])
        formula.loaded["prompt"] = head, shared_backbone(head.backbone, runtime), shared_text_tower(runtime)
    head, backbone, tower = formula.loaded["prompt"]
    with plain_torch():
        vectors = prompt_vectors(tower, list(plain.values()))
        directions = {
            prompt: head.module.blend(pieces).float() for prompt, pieces in zip(plain, vectors, strict=True)
        }
    return formula.with_term(PromptTerm("prompt", backbone, head, weight, directions))


def for_generations(formula: Formula, prompts: Prompts | None, weight: float | None) -> Formula:
    """With the prompts that made the images, if they are known. A `weight` of None is the model's own.

    A scorer that was given a prompt keeps it, unless a weight is asked for.
    """
    if prompts is None and weight:
        raise InputError("prompt_weight needs the prompt's words. Pass them, or leave the weight out.")
    if prompts is None or (weight is None and formula.prompts is not None):
        return formula
    return with_prompts(
        formula, prompts, formula.main.backbone.spec.prompt_weight if weight is None else weight
    )


def prompt_vectors(tower: TextTower, prompts: Sequence[str]) -> tuple[Tensor, ...]:
    """For each, the vectors of its pieces: one, unless it is too long to read whole."""

    def tokens(piece: str) -> tuple[int, ...]:
        return tower.tokens(_CAPTION.format(piece.strip(" ,.")))

    def length(piece: str) -> int:
        return len(tokens(piece))

    pieces = [[prompt] if length(prompt) <= ROOM else pieces_of(prompt, length, _PIECE) for prompt in prompts]
    return tower.vectors([tokens(piece) for each in pieces for piece in each]).split(
        [len(each) for each in pieces]
    )
