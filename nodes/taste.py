"""Nodes that learn, keep and blend tastes. A taste travels inside the scorer that they give."""

import math
from typing import Any

from torch import Tensor

from ..scorer import InputError, Scorer, Taste
from ..scorer.selection.policy import Selection
from ..scorer.taste.evidence import preference
from ..scorer.taste.learning import extended, saved_over
from . import host, names
from .base import IMAGES, OPTIONAL_SCORER, SCORER, Inputs, Node, Unread, frames, one, sheet_of
from .selecting import ranking_of

_STRENGTH = {
    "strength": (
        "FLOAT",
        {
            "default": 1.0,
            "min": 0.0,
            "max": 2.0,
            "step": 0.05,
            "tooltip": "0 is the generic score, and 1 the taste as it was learned.",
        },
    )
}
_NAME = {
    "name": ("STRING", {"default": "my taste", "tooltip": "The taste's file in models/aesthetic/tastes."})
}
_OUTPUTS = {
    "scorer": (SCORER, "Scores with the taste. Any other node takes it."),
    "report": ("STRING", "How well the taste predicts held-out picks, beside the generic head."),
}
_IF_EXISTS = ["add to it", "replace it"]


def _result(scorer: Scorer, taste: Taste, strength: float = 1.0) -> tuple[Scorer, str]:
    return scorer.with_taste(taste, strength), str(taste.report)


def _taste_in(scorer: Scorer, name: str) -> Taste:
    if scorer.taste is None:
        raise InputError(
            f"{name} has no taste in it. Connect it from Learn Taste, Record Pick or Load Taste."
        )
    return scorer.taste


class LearnTaste(Node):
    TITLE = "Learn Taste"
    DESCRIPTION = "Learns what you like from a few liked and disliked images. Liked ones alone will do."
    INPUT_IS_LIST = True
    OUTPUTS = _OUTPUTS

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        kinds = ("liked", "disliked")
        return {
            "required": {
                f"{kind}_folder": (
                    "STRING",
                    {
                        "default": "",
                        "tooltip": f"A folder of {kind} images inside ComfyUI's input folder, or empty.",
                    },
                )
                for kind in kinds
            }
            | _STRENGTH,
            "optional": OPTIONAL_SCORER
            | {kind: ("IMAGE", {"tooltip": f"Images that you {kind[:-1]}, of any sizes."}) for kind in kinds},
        }

    @classmethod
    def IS_CHANGED(cls, liked_folder: Any = None, disliked_folder: Any = None, **_: Any) -> object:
        return names.folder_fingerprint(liked_folder, disliked_folder)

    def run(
        self,
        liked_folder: list[str],
        disliked_folder: list[str],
        strength: list[float],
        scorer: list[Scorer] | None = None,
        liked: list[Tensor] | None = None,
        disliked: list[Tensor] | None = None,
    ) -> tuple[Scorer, str]:
        unread = Unread()
        good = [*names.input_images(one(liked_folder, "liked_folder"), unread), *frames(liked)]
        bad = [*names.input_images(one(disliked_folder, "disliked_folder"), unread), *frames(disliked)]
        if not good and not bad:
            raise InputError(
                "There is nothing to learn from. Connect liked or disliked images, or name a folder."
            )
        judge = self.scorer(one(scorer, "scorer"))
        progress = host.progress(len(good) + len(bad))
        taste = judge.learn_taste(good, bad, extend=judge.taste, progress=progress, unreadable=unread)
        personal, text = _result(judge, taste, one(strength, "strength"))
        return personal, unread.after(text)


class RecordPick(Node):
    TITLE = "Record Pick"
    DESCRIPTION = "Shows a numbered batch, and adds the image that you prefer to a saved taste."
    INPUT_IS_LIST = OUTPUT_NODE = True
    OUTPUTS = _OUTPUTS

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        tooltip = (
            "The number of the image that you prefer, from 0. -1 only shows the batch; it goes back to -1 "
            "after each run."
        )
        preferred = {"preferred": ("INT", {"default": -1, "min": -1, "max": 4095, "tooltip": tooltip})}
        return {"required": IMAGES | preferred | _NAME, "optional": OPTIONAL_SCORER}

    @classmethod
    def IS_CHANGED(cls, name: list[str | None] | None = None, **_: Any) -> object:
        return names.fingerprint([names.taste_path(name[0])]) if name and name[0] else math.nan

    def run(
        self, images: list[Tensor], preferred: list[int], name: list[str], scorer: list[Scorer] | None = None
    ) -> dict[str, Any]:
        judge, chosen = self.scorer(one(scorer, "scorer")), one(preferred, "preferred")
        path, batch = names.taste_path(one(name, "name")), frames(images)
        if chosen >= 0:
            evidence = preference(judge.formula.readers[0], batch, chosen, host.progress(len(batch)))
            generic = judge.generic or judge.head
            taste = Taste.update(path, lambda stored: extended(generic, stored, evidence, winner=True))
        else:
            taste = Taste.stored(path) or Taste.empty(judge.head.backbone)
        personal, text = _result(judge, taste)
        ranked = ranking_of(personal, images, Selection()).entries
        return {"ui": sheet_of(ranked, {chosen}, in_input_order=True, note=text), "result": (personal, text)}


class SaveTaste(Node):
    TITLE = "Save Taste"
    DESCRIPTION = "Writes a scorer's taste to models/aesthetic/tastes."
    OUTPUT_NODE = True
    OUTPUTS = _OUTPUTS

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        return {
            "required": {"scorer": (SCORER, {"tooltip": "A scorer with a taste in it."})}
            | _NAME
            | {
                "if_exists": (
                    _IF_EXISTS,
                    {
                        "tooltip": "Adding keeps all that is saved under this name. Replacing keeps "
                        "only the picks that were recorded one by one."
                    },
                )
            }
        }

    @classmethod
    def IS_CHANGED(cls, name: str | None = None, **_: Any) -> object:
        return names.fingerprint([names.taste_path(name)]) if name else math.nan

    def run(self, scorer: Scorer, name: str, if_exists: str = _IF_EXISTS[0]) -> tuple[Scorer, str]:
        taste = _taste_in(scorer, "scorer")

        generic, replacing = scorer.generic or scorer.head, if_exists == _IF_EXISTS[1]
        saved = Taste.update(
            names.taste_path(name), lambda stored: saved_over(generic, stored, taste, replacing)
        )
        return (scorer, str(taste.report)) if saved.same_as(taste) else _result(scorer, saved)


class LoadTaste(Node):
    TITLE = "Load Taste"
    DESCRIPTION = "Puts a saved taste on a scorer."
    OUTPUTS = _OUTPUTS

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        name = {"name": (list(names.taste_files()), {"tooltip": "A taste in models/aesthetic/tastes."})}
        return {"required": name | _STRENGTH, "optional": OPTIONAL_SCORER}

    @classmethod
    def IS_CHANGED(cls, name: str | None = None, **_: Any) -> object:
        return math.nan if name is None else names.fingerprint([names.taste_files().get(name)])

    def run(self, name: str, strength: float = 1.0, scorer: Scorer | None = None) -> tuple[Scorer, str]:
        taste = Taste.load(names.choose(name, names.taste_files(), "models/aesthetic/tastes"))
        return _result(self.scorer(scorer), taste, strength)


class BlendTastes(Node):
    TITLE = "Blend Tastes"
    DESCRIPTION = "Blends up to four people's tastes into a group's. Chain it for more."
    OUTPUTS = _OUTPUTS

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        def person(letter: str) -> dict[str, Any]:
            weight = {
                "default": 1.0,
                "min": 0.0,
                "max": 100.0,
                "step": 0.1,
                "tooltip": f"How much scorer_{letter} counts.",
            }
            return {
                f"scorer_{letter}": (
                    SCORER,
                    {"tooltip": "A scorer with a taste in it. The blend uses scorer_a's model."},
                ),
                f"weight_{letter}": ("FLOAT", weight),
            }

        return {"required": person("a") | person("b"), "optional": person("c") | person("d")}

    def run(self, **inputs: Any) -> tuple[Scorer, str]:
        letters = [letter for letter in "abcd" if inputs.get(f"scorer_{letter}") is not None]
        tastes = [_taste_in(inputs[f"scorer_{letter}"], f"scorer_{letter}") for letter in letters]
        return _result(
            inputs["scorer_a"],
            Taste.blend(tastes, [inputs.get(f"weight_{letter}", 1.0) for letter in letters]),
        )
