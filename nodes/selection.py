"""Nodes that score, rank and filter finished images."""

from typing import Any

from torch import Tensor

from ..scorer import Ranking, Scorer, Selection
from ..scorer.display.report import report, summary
from ..scorer.scoring.extra import ExtraTerm
from . import host
from .base import Node
from .batches import Batches
from .gallery.gallery import Gallery, passing
from .gallery.judge import USE_TASTE, Personal
from .inputs import (
    DIVERSITY,
    IMAGES,
    KEEP,
    OPTIONAL_SCORER,
    Inputs,
    field,
    frames,
    lists,
    number,
    selection_inputs,
    selection_of,
)
from .wiring import HIDDEN, Wiring

_SKIP = "skip what follows"
_CARRIED = {
    "latents": field("LATENT", "One for each image. They come out in the same order as the images."),
    "masks": field("MASK", "One for each image, or one for all. They follow the images."),
    "batch_seed": number(0, (0, 2**64 - 1), "The batch's seed, for the file names.", forceInput=True),
}
_LAST = {
    "one_by_one": field(
        "BOOLEAN",
        "Give a list of single images, each with its own score and file name. Off gives "
        "a batch, unless a file name is connected.",
        default=True,
    ),
    "extra_scores": field(
        "FLOAT", "One number for each image, from any other pack. They add to the scores.", forceInput=True
    ),
    "extra_weight": number(1.0, (-1000.0, 1000.0), "What extra_scores are multiplied by.", step=0.05),
    **USE_TASTE,
}
_OUTPUTS = {
    "latents": ("LATENT", "The images' latents, with their batch_index."),
    "masks": ("MASK", "The images' masks."),
    "scores": ("FLOAT", "A list with each image's score."),
    "indices": ("INT", "A list with each image's position in the input, from 0."),
    "filename": ("STRING", "For Save Image's filename_prefix."),
    "report": ("STRING", "A line for every image, best first."),
}
_lists = lists("images", "latents", "masks", "extra_scores")


def ranking_of(scorer: Scorer, images: list[Tensor], selection: Selection) -> Ranking:
    each = frames(images)
    return scorer.order(each, selection, host.progress(len(each)))


class _Ranker(Personal, Node):
    INPUT_IS_LIST = OUTPUT_NODE = True

    def ranked(self, selection: Selection, inputs: dict[str, Any]) -> tuple[Ranking, Batches, Gallery]:
        """Ranks the node's images, and gives the makers of its outputs and its gallery."""
        images, wiring, seed = inputs["images"], Wiring.of(self, inputs), inputs.get("batch_seed")
        singly = bool(inputs.get("one_by_one") or wiring.used & {"filename", "rejected_filename"})
        batches = Batches(images, inputs.get("latents"), inputs.get("masks"), wiring, singly, seed)
        judge = self.judge(self.scorer(inputs.get("scorer")), inputs.get("use_taste", False), selection)
        scorer = judge.scorer
        if "extra_scores" in inputs:
            weight = inputs.get("extra_weight", 1.0)
            scorer = scorer.with_term(ExtraTerm.of(inputs["extra_scores"], sum(map(len, images)), weight))
        return ranking_of(scorer, images, selection), batches, Gallery(judge, wiring, seed)


class Score(_Ranker):
    TITLE = "Aesthetic Score"
    DESCRIPTION = "Scores each image, shows the scores, and passes the images through unchanged."
    OUTPUTS = {
        "images": ("IMAGE", "The input, unchanged."),
        "scores": ("FLOAT", "A list with each image's score, in input order. Higher is better."),
        "report": ("STRING", "A line for each image."),
    }
    OUTPUT_IS_LIST = (True, True, False)

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        return {"required": IMAGES, "optional": OPTIONAL_SCORER | USE_TASTE, **HIDDEN}

    @_lists
    def run(self, **inputs: Any) -> dict[str, Any]:
        ranking, _, gallery = self.ranked(Selection(), inputs)
        entries = sorted(ranking.entries, key=lambda entry: entry.index)
        result = (inputs["images"], [entry.verdict.score for entry in entries], report(entries))
        return {"ui": gallery.whole(ranking.entries, in_input_order=True), "result": result}


class Rank(_Ranker):
    TITLE = "Rank Batch"
    DESCRIPTION = "Puts the images in order, best first."
    OUTPUTS = {"images": ("IMAGE", "All the images, best first."), **_OUTPUTS}
    OUTPUT_IS_LIST = (True,) * 6 + (False,)

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        return {"required": IMAGES, "optional": OPTIONAL_SCORER | _CARRIED | DIVERSITY | _LAST, **HIDDEN}

    @_lists
    def run(self, **inputs: Any) -> dict[str, Any]:
        ranking, batches, gallery = self.ranked(selection_of(inputs, _SKIP), inputs)
        return {
            "ui": gallery.whole(ranking.entries),
            "result": (*batches.take(ranking), report(ranking.entries)),
        }


class BestOfN(_Ranker):
    TITLE = "Best of N"
    DESCRIPTION = "Keeps the best images of a batch, optionally only those above a minimum."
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
        optional = OPTIONAL_SCORER | _CARRIED | selection_inputs(_SKIP) | _LAST
        return {"required": IMAGES | KEEP, "optional": optional, **HIDDEN}

    @_lists
    def run(self, **inputs: Any) -> dict[str, Any]:
        selection = selection_of(inputs, _SKIP)
        ranking, batches, gallery = self.ranked(selection, inputs)
        kept, rejected = ranking.split(selection)
        (images, *rest), others = batches.take(kept), batches.take(rejected)
        outcome = summary(kept, ranking, selection)
        text = f"{outcome}\n{report(ranking.entries)}"
        ui = gallery.whole(ranking.entries, set(kept.indices), outcome + passing(ranking, selection))
        return {"ui": ui, "result": (images, others.images, *rest, text, others.scores, others.names)}
