"""Nodes that score, rank and filter finished images."""

from typing import Any

from torch import Tensor

from ..scorer import Ranking, Scorer, Selection
from ..scorer.display.report import report, summary
from ..scorer.scoring.extra import ExtraTerm
from . import host
from .base import (
    DIVERSITY,
    IMAGES,
    KEEP,
    MINIMUMS,
    NO_MINIMUM,
    OPTIONAL_SCORER,
    Inputs,
    Node,
    frames,
    if_none_pass,
    one,
    selection_of,
)
from .batches import Batches, Latent
from .gallery.gallery import Gallery, passing
from .gallery.judge import USE_TASTE, Personal
from .wiring import HIDDEN, Wiring

_SKIP = "skip what follows"
_ONE_BY_ONE = {
    "one_by_one": (
        "BOOLEAN",
        {
            "default": True,
            "tooltip": "Give a list of single images, each with its own score and file name. Off gives "
            "a batch, unless a file name is connected.",
        },
    )
}
_CARRIED = {
    "latents": ("LATENT", {"tooltip": "One for each image. They come out in the same order as the images."}),
    "masks": ("MASK", {"tooltip": "One for each image, or one for all. They follow the images."}),
    "batch_seed": (
        "INT",
        {
            "default": 0,
            "min": 0,
            "max": 2**64 - 1,
            "forceInput": True,
            "tooltip": "The batch's seed, for the file names.",
        },
    ),
}
_EXTRA = {
    "extra_scores": (
        "FLOAT",
        {
            "forceInput": True,
            "tooltip": "One number for each image, from any other pack. They add to the scores.",
        },
    ),
    "extra_weight": (
        "FLOAT",
        {
            "default": 1.0,
            "min": -1000.0,
            "max": 1000.0,
            "step": 0.05,
            "tooltip": "What extra_scores are multiplied by.",
        },
    ),
}
_OUTPUTS = {
    "latents": ("LATENT", "The images' latents, with their batch_index."),
    "masks": ("MASK", "The images' masks."),
    "scores": ("FLOAT", "A list with each image's score."),
    "indices": ("INT", "A list with each image's position in the input, from 0."),
    "filename": ("STRING", "For Save Image's filename_prefix."),
    "report": ("STRING", "A line for every image, best first."),
}


def ranking_of(scorer: Scorer, images: list[Tensor], selection: Selection) -> Ranking:
    each = frames(images)
    return scorer.order(each, selection, host.progress(len(each)))


def _with_extra(
    scorer: Scorer, images: list[Tensor], scores: list[Any] | None, weight: list[float] | None
) -> Scorer:
    if scores is None:
        return scorer
    return scorer.with_term(ExtraTerm.of(scores, sum(map(len, images)), one(weight, "extra_weight", 1.0)))


def _singly(one_by_one: list[bool] | None, wiring: Wiring) -> bool:
    return bool(one(one_by_one, "one_by_one") or wiring.used & {"filename", "rejected_filename"})


def _numbers(ranking: Ranking) -> tuple[list[Any], list[Any]]:
    if not ranking:
        return [host.blocker()], [host.blocker()]
    return ranking.scores.tolist(), ranking.indices


class Score(Personal, Node):
    TITLE = "Aesthetic Score"
    DESCRIPTION = "Scores each image, shows the scores, and passes the images through unchanged."
    INPUT_IS_LIST = OUTPUT_NODE = True
    OUTPUTS = {
        "images": ("IMAGE", "The input, unchanged."),
        "scores": ("FLOAT", "A list with each image's score, in input order. Higher is better."),
        "report": ("STRING", "A line for each image."),
    }
    OUTPUT_IS_LIST = (True, True, False)

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        return {"required": IMAGES, "optional": OPTIONAL_SCORER | USE_TASTE, **HIDDEN}

    def run(
        self,
        images: list[Tensor],
        scorer: list[Scorer] | None = None,
        use_taste: list[bool] | None = None,
        **hidden: Any,
    ) -> dict[str, Any]:
        judge = self.judge(self.scorer(one(scorer, "scorer")), one(use_taste, "use_taste"))
        ranked = ranking_of(judge.scorer, images, Selection()).entries
        entries = sorted(ranked, key=lambda entry: entry.index)
        result = (images, [entry.verdict.score for entry in entries], report(entries))
        gallery = Gallery(judge, Wiring.of(self, **hidden))
        return {"ui": gallery.whole(ranked, in_input_order=True), "result": result}


class Rank(Personal, Node):
    TITLE = "Rank Batch"
    DESCRIPTION = "Puts the images in order, best first."
    INPUT_IS_LIST = OUTPUT_NODE = True
    OUTPUTS = {"images": ("IMAGE", "All the images, best first."), **_OUTPUTS}
    OUTPUT_IS_LIST = (True,) * 6 + (False,)

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        return {
            "required": IMAGES,
            "optional": OPTIONAL_SCORER | _CARRIED | DIVERSITY | _ONE_BY_ONE | _EXTRA | USE_TASTE,
            **HIDDEN,
        }

    def run(
        self,
        images: list[Tensor],
        scorer: list[Scorer] | None = None,
        latents: list[Latent] | None = None,
        masks: list[Tensor] | None = None,
        batch_seed: list[int] | None = None,
        diversity: list[float] | None = None,
        one_by_one: list[bool] | None = None,
        extra_scores: list[Any] | None = None,
        extra_weight: list[float] | None = None,
        use_taste: list[bool] | None = None,
        **hidden: Any,
    ) -> dict[str, Any]:
        wiring = Wiring.of(self, **hidden)
        batches = Batches(images, latents, masks, wiring)
        selection = Selection(diversity=one(diversity, "diversity", 0.0))
        judge = self.judge(self.scorer(one(scorer, "scorer")), one(use_taste, "use_taste"))
        ranking = ranking_of(_with_extra(judge.scorer, images, extra_scores, extra_weight), images, selection)
        seed = one(batch_seed, "batch_seed")
        out = batches.take(ranking.entries, _singly(one_by_one, wiring), seed)
        result = (out.images, out.latents, out.masks, *_numbers(ranking), out.names, report(ranking.entries))
        return {"ui": Gallery(judge, wiring, seed).whole(ranking.entries), "result": result}


class BestOfN(Personal, Node):
    TITLE = "Best of N"
    DESCRIPTION = "Keeps the best images of a batch, optionally only those above a minimum."
    INPUT_IS_LIST = OUTPUT_NODE = True
    OUTPUTS = {
        "images": ("IMAGE", "The kept images, best first."),
        "rejected": ("IMAGE", "The others, best first. If there are none, what follows is skipped."),
        **_OUTPUTS,
        "rejected_scores": ("FLOAT", "A list with each rejected image's score."),
        "rejected_filename": ("STRING", "For the filename_prefix of a Save Image of the rejected."),
    }
    OUTPUT_IS_LIST = (True,) * 7 + (False, True, True)

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        widgets = MINIMUMS | if_none_pass(_SKIP) | DIVERSITY | _ONE_BY_ONE | _EXTRA | USE_TASTE
        return {"required": IMAGES | KEEP, "optional": OPTIONAL_SCORER | _CARRIED | widgets, **HIDDEN}

    def run(
        self,
        images: list[Tensor],
        keep: list[int],
        scorer: list[Scorer] | None = None,
        latents: list[Latent] | None = None,
        masks: list[Tensor] | None = None,
        batch_seed: list[int] | None = None,
        min_score: list[float] | None = None,
        min_percentile: list[float] | None = None,
        if_none_pass: list[str] | None = None,
        diversity: list[float] | None = None,
        one_by_one: list[bool] | None = None,
        extra_scores: list[Any] | None = None,
        extra_weight: list[float] | None = None,
        use_taste: list[bool] | None = None,
        **hidden: Any,
    ) -> dict[str, Any]:
        wiring = Wiring.of(self, **hidden)
        batches = Batches(images, latents, masks, wiring)
        percentile = one(min_percentile, "min_percentile", 0.0)
        judge = self.judge(self.scorer(one(scorer, "scorer")), one(use_taste, "use_taste"), percentile > 0)
        with_extra = _with_extra(judge.scorer, images, extra_scores, extra_weight)
        selection = selection_of(
            with_extra,
            one(keep, "keep"),
            one(diversity, "diversity", 0.0),
            one(min_score, "min_score", NO_MINIMUM),
            percentile,
            one(if_none_pass, "if_none_pass", _SKIP),
        )
        ranking = ranking_of(with_extra, images, selection)
        kept, rejected = ranking.split(selection)
        singly, seed = _singly(one_by_one, wiring), one(batch_seed, "batch_seed")
        out, others = (batches.take(part.entries, singly, seed) for part in (kept, rejected))
        outcome = summary(kept, ranking, selection)
        result = (
            *(out.images, others.images, out.latents, out.masks, *_numbers(kept), out.names),
            *(f"{outcome}\n{report(ranking.entries)}", _numbers(rejected)[0], others.names),
        )
        note = outcome + passing(ranking, selection)
        return {
            "ui": Gallery(judge, wiring, seed).whole(ranking.entries, set(kept.indices), note),
            "result": result,
        }
