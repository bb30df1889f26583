"""Nodes that score, rank and filter finished images."""

from typing import Any

from torch import Tensor

from ..scorer import Ranking, Scorer
from ..scorer.display.report import report
from ..scorer.selection.policy import Selection
from . import host
from .base import (
    DIVERSITY,
    IF_NONE_PASS,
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
    sheet_of,
)
from .batches import Batches, Latent

_ONE_BY_ONE = {
    "one_by_one": (
        "BOOLEAN",
        {
            "default": False,
            "tooltip": "Give a list of single images, not a batch, so that each has its own file name.",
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
_OUTPUTS = {
    "latents": ("LATENT", "The images' latents, with their batch_index."),
    "masks": ("MASK", "The images' masks."),
    "scores": ("FLOAT", "A list with each image's score."),
    "indices": ("INT", "A list with each image's position in the input, from 0."),
    "filename": ("STRING", "For Save Image's filename_prefix."),
    "report": ("STRING", "A line for every image, best first."),
}


def ordered(scorer: Scorer, images: list[Tensor], selection: Selection) -> Ranking:
    each = frames(images)
    return scorer.order(each, selection, host.progress(len(each)))


def _numbers(ranking: Ranking) -> tuple[list[Any], list[Any]]:
    if not ranking:
        return [host.blocker()], [host.blocker()]
    return ranking.scores.tolist(), ranking.indices


class Score(Node):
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
        return {"required": IMAGES, "optional": OPTIONAL_SCORER}

    def run(self, images: list[Tensor], scorer: list[Scorer] | None = None) -> dict[str, Any]:
        ranked = ordered(self.scorer(one(scorer, "scorer")), images, Selection()).entries
        entries = sorted(ranked, key=lambda entry: entry.index)
        result = (images, [entry.verdict.score for entry in entries], report(entries))
        return {"ui": sheet_of(ranked, in_input_order=True), "result": result}


class Rank(Node):
    TITLE = "Rank Batch"
    DESCRIPTION = "Puts the images in order, best first."
    INPUT_IS_LIST = OUTPUT_NODE = True
    OUTPUTS = {"images": ("IMAGE", "All the images, best first."), **_OUTPUTS}
    OUTPUT_IS_LIST = (True,) * 6 + (False,)

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        return {"required": IMAGES, "optional": OPTIONAL_SCORER | _CARRIED | DIVERSITY | _ONE_BY_ONE}

    def run(
        self,
        images: list[Tensor],
        scorer: list[Scorer] | None = None,
        latents: list[Latent] | None = None,
        masks: list[Tensor] | None = None,
        batch_seed: list[int] | None = None,
        diversity: list[float] | None = None,
        one_by_one: list[bool] | None = None,
    ) -> dict[str, Any]:
        batches = Batches(images, latents, masks)
        selection = Selection(diversity=one(diversity, "diversity", 0.0))
        ranking = ordered(self.scorer(one(scorer, "scorer")), images, selection)
        out = batches.take(ranking.entries, one(one_by_one, "one_by_one"), one(batch_seed, "batch_seed"))
        result = (out.images, out.latents, out.masks, *_numbers(ranking), out.names, report(ranking.entries))
        return {"ui": sheet_of(ranking.entries), "result": result}


class BestOfN(Node):
    TITLE = "Best of N"
    DESCRIPTION = "Keeps the best images of a batch, optionally only those above a minimum."
    INPUT_IS_LIST = OUTPUT_NODE = True
    OUTPUTS = {
        "images": ("IMAGE", "The kept images, best first."),
        "rejected": ("IMAGE", "The others, best first. If there are none, what follows is skipped."),
        **_OUTPUTS,
    }
    OUTPUT_IS_LIST = (True,) * 7 + (False,)

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        widgets = MINIMUMS | if_none_pass(IF_NONE_PASS[0]) | DIVERSITY | _ONE_BY_ONE
        return {"required": IMAGES | KEEP, "optional": OPTIONAL_SCORER | _CARRIED | widgets}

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
    ) -> dict[str, Any]:
        batches = Batches(images, latents, masks)
        judge = self.scorer(one(scorer, "scorer"))
        selection = selection_of(
            judge,
            one(keep, "keep"),
            one(diversity, "diversity", 0.0),
            one(min_score, "min_score", NO_MINIMUM),
            one(min_percentile, "min_percentile", 0.0),
        )
        ranking = ordered(judge, images, selection)
        kept, rejected = ranking.split(
            selection, real_only=True, at_least_one=one(if_none_pass, "if_none_pass") == IF_NONE_PASS[1]
        )
        separate = one(one_by_one, "one_by_one")
        out = batches.take(kept.entries, separate, one(batch_seed, "batch_seed"))
        others = batches.take(rejected.entries, separate).images
        text = f"Kept {len(kept)} of {len(ranking)}.\n{report(ranking.entries)}"
        result = (out.images, others, out.latents, out.masks, *_numbers(kept), out.names, text)
        return {"ui": sheet_of(ranking.entries, set(kept.indices)), "result": result}
