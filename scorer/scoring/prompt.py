"""The term for how well an image follows its prompt. On any model, SigLIP reads it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
from torch import Tensor

from ..backbones.backbone import Backbone
from ..backbones.settings import plain_torch
from ..backbones.siglip_text import ROOM, TextTower
from ..embedding.stages import Embedded
from ..errors import InputError
from ..heads.head import Head
from ..heads.headfile import read_head_file
from ..heads.match import MatchHead
from ..heads.models import MATCH_HEAD
from .formula import Formula
from .quality import HeadTerm, mean_scores
from .syntax import pieces_of, plain_prompt
from .term import Numbers, check_weight

Prompts = str | Sequence[str]
_NAME = "prompt"
# As a caption, a prompt agreed a little better with people on folds 0 to 2 of the ratings.
_CAPTION = "this is a picture of {}."
_PIECE = 32  # tokens; a subject gets lost in a longer piece, and shorter ones take more passes


@dataclass(frozen=True, eq=False)
class PromptTerm(HeadTerm):
    directions: Mapping[str, Tensor] = field(default_factory=dict)  # of each prompt that says anything
    reads_prompts = True

    def for_prompts(self, prompts: Sequence[str]) -> "PromptTerm":
        plain = {prompt: text for prompt in dict.fromkeys(prompts) if (text := plain_prompt(prompt))}
        if not plain:
            return replace(self, directions={})
        module, tower = self.head.module, self.backbone.keep(TextTower.shared(self.backbone.runtime))
        assert isinstance(module, MatchHead)
        with plain_torch():
            vectors = prompt_vectors(tower, list(plain.values()))
            directions = [module.blend(pieces).float() for pieces in vectors]
        return replace(self, directions=dict(zip(plain, directions, strict=True)))

    def scores(self, images: Sequence[Embedded], prompts: Sequence[str] | None) -> Numbers:
        inputs = {  # its framing has one view
            row: np.append(images[row].embedding.views, self.directions[prompt].numpy())[None]
            for row, prompt in enumerate(prompts or ())
            if prompt in self.directions
        }
        scores = np.full(len(images), np.nan)
        if inputs:
            scores[list(inputs)] = mean_scores(self.head, list(inputs.values()))
        return scores


def with_prompts(formula: Formula, prompts: Prompts, weight: float) -> Formula:
    """The formula with these prompts, and `weight` times their match, in place of any that it had."""
    weight = check_weight(weight)
    given = prompts if isinstance(prompts, str) or not isinstance(prompts, Iterable) else tuple(prompts)
    words = [plain_prompt(prompt) for prompt in (given if isinstance(given, tuple) else [given])]
    others = tuple(term for term in formula.others if not isinstance(term, PromptTerm))
    formula = replace(formula, others=others).with_prompts(given)
    if not weight or not any(words) or formula.main.reads_prompts:
        return formula
    head, own = _match_head(), formula.main.backbone
    backbone = own.keep(Backbone.shared(head.backbone, own.runtime))
    return formula.with_term(PromptTerm(_NAME, weight, backbone, head))


def match_alone(formula: Formula, prompts: Prompts) -> Formula:
    """A formula for nothing but the match, which runs where this one does."""
    formula = with_prompts(replace(formula, others=(), measured=None), prompts, 1.0)
    term = formula.terms[-1]
    if not isinstance(term, HeadTerm) or not term.reads_prompts:
        raise InputError("The prompt has no words to match. Give some.")
    return replace(formula, main=term, others=())


def own_weight(formula: Formula, weight: float | None) -> float:
    """What the prompts that made the images count for. A `weight` of None is the model's own.

    A scorer that was given a prompt keeps it, unless a weight is asked for.
    """
    if weight is None and formula.prompts is not None:
        return 0.0
    if formula.main.reads_prompts:
        return 1.0
    return formula.main.backbone.spec.prompt_weight if weight is None else weight


def for_generations(formula: Formula, prompts: Prompts | None, weight: float | None) -> Formula:
    """The formula with the prompts that made the images, if they are known, at their `own_weight`."""
    if prompts is None and weight:
        raise InputError("prompt_weight needs the prompt's words. Pass them, or leave the weight out.")
    if prompts is None or (weight is None and formula.prompts is not None):
        return formula
    return with_prompts(formula, prompts, own_weight(formula, weight))


def names_for_generations(formula: Formula, weight: float | None) -> list[str]:
    """The names of the parts that `for_generations` may give a score, if there are several."""
    adds = own_weight(formula, weight) and not formula.main.reads_prompts
    names = list(dict.fromkeys([*formula.names, _NAME])) if adds else formula.names
    return names if len(names) > 1 else []


@cache
def _match_head() -> Head:
    return read_head_file(MATCH_HEAD, [MatchHead])


def prompt_vectors(tower: TextTower, prompts: Sequence[str]) -> tuple[Tensor, ...]:
    """The vectors of each prompt's pieces: one, unless it is too long to read whole."""

    def tokens(piece: str) -> tuple[int, ...]:
        return tower.tokens(_CAPTION.format(piece.strip(" ,.")))

    def length(piece: str) -> int:
        return len(tokens(piece))

    pieces = [[prompt] if length(prompt) <= ROOM else pieces_of(prompt, length, _PIECE) for prompt in prompts]
    return tower.vectors([tokens(piece) for each in pieces for piece in each]).split(
        [len(each) for each in pieces]
    )
