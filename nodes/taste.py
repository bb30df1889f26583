"""Nodes that learn, keep and blend tastes. A taste travels inside the scorer that they give."""

import math
from typing import Any

from torch import Tensor

from ..scorer import InputError, Scorer, Taste
from ..scorer.selection.policy import Selection
from ..scorer.taste.library import DEFAULT, measured, save_into
from . import host, names
from .base import IMAGES, OPTIONAL_SCORER, SCORER, Inputs, Node, Unread, frames, one
from .gallery.gallery import Gallery
from .gallery.judge import Judge
from .selection import ranking_of
from .wiring import HIDDEN, Wiring

_STRENGTH = {
    "strength": (
        "FLOAT",
        {
            "default": 1.0,
            "min": 0.0,
            "max": 2.0,
            "step": 0.05,
            "tooltip": "0 is the model alone, and 1 the taste as it was learned.",
        },
    )
}
_NAME = {"name": ("STRING", {"default": DEFAULT, "tooltip": "The taste's file in models/aesthetic/tastes."})}
_OUTPUTS = {
    "scorer": (SCORER, "Scores with the taste. Any other node takes it."),
    "report": ("STRING", "How many picks the taste has, and how well it guesses your choices."),
}
_SCORER_FOR_TASTE = {
    "scorer": (SCORER, {"tooltip": "From a loader or audience node. Without one: the taste's own model."})
}
_IF_EXISTS = ["add to it", "replace it"]


def _result(scorer: Scorer, taste: Taste, strength: float = 1.0) -> tuple[Scorer, str]:
    return scorer.with_taste(taste, strength), str(taste.report)


def _fingerprint(name: str | None) -> object:
    # A name that comes by a link isn't known yet, and NaN makes the host run the node every time.
    return names.taste_fingerprint([names.tastes().name(name)]) if name else math.nan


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
        written = one(liked_folder, "liked_folder"), one(disliked_folder, "disliked_folder")
        good = [*names.input_images(written[0], unread), *frames(liked)]
        bad = [*names.input_images(written[1], unread), *frames(disliked)]
        if not good and not bad:
            raise InputError(
                "There is nothing to learn from. Connect liked or disliked images, or name a folder."
            )
        given = self.scorer(one(scorer, "scorer"))
        progress = host.progress(len(good) + len(bad))
        folders = [folder for folder in map(names.input_folder, written) if folder]
        taste = given.learn_taste(
            good, bad, extend=given.taste, folders=folders, progress=progress, unreadable=unread
        )
        personal, text = _result(given, taste, one(strength, "strength"))
        return personal, unread.after(text)


class RecordPick(Node):
    TITLE = "Record Pick"
    DESCRIPTION = "Shows a batch. Click the image that you prefer, and the named taste learns from it."
    INPUT_IS_LIST = OUTPUT_NODE = True
    OUTPUTS = _OUTPUTS

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        return {"required": IMAGES | _NAME, "optional": _SCORER_FOR_TASTE, **HIDDEN}

    @classmethod
    def IS_CHANGED(cls, name: list[str | None] | None = None, **_: Any) -> object:
        return _fingerprint(name[0] if name else None)

    def run(
        self, images: list[Tensor], name: list[str], scorer: list[Scorer] | None = None, **hidden: Any
    ) -> dict[str, Any]:
        _refuse_preferred(hidden)
        library = names.tastes()
        title = library.name(one(name, "name"))
        stored = library.load(title)
        given = self.scorer(one(scorer, "scorer"), stored)
        taste = library.joined(title, stored, given.taste, given.generic or given.head)
        personal, text = _result(given, taste, given.strength)
        gallery = Gallery(Judge.using(personal, title, wired=True), Wiring.of(self, **hidden))
        ranked = ranking_of(personal, images, Selection()).entries
        return {"ui": gallery.whole(ranked, in_input_order=True), "result": (personal, text)}


def _refuse_preferred(hidden: dict[str, Any]) -> None:
    """Refuses an older API call, whose pick the host would drop in silence along with its input."""
    own = (one(hidden.get("graph"), "graph") or {}).get(one(hidden.get("node_id"), "node_id"), {})
    if own.get("inputs", {}).get("preferred", -1) != -1:
        raise InputError(
            "Record Pick no longer takes preferred. Remove it, and click the image in the node's gallery, "
            "or post the pick to /dino-aesthetic/mark."
        )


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
                        "tooltip": "Adding keeps what is saved under this name, but for images that have "
                        "left their folder. Replacing keeps only your clicks and labelled pairs."
                    },
                )
            }
        }

    @classmethod
    def IS_CHANGED(cls, name: str | None = None, **_: Any) -> object:
        return _fingerprint(name)

    def run(self, scorer: Scorer, name: str, if_exists: str = _IF_EXISTS[0]) -> tuple[Scorer, str]:
        taste, path = _taste_in(scorer, "scorer"), names.tastes().path(name)
        saved = save_into(path, taste, scorer.generic or scorer.head, replacing=if_exists == _IF_EXISTS[1])
        return _result(scorer, saved, scorer.strength)


class LoadTaste(Node):
    TITLE = "Load Taste"
    DESCRIPTION = "Puts a saved taste on a scorer."
    OUTPUTS = _OUTPUTS

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        name = {"name": (list(names.tastes().files()), {"tooltip": "A taste in models/aesthetic/tastes."})}
        return {"required": name | _STRENGTH, "optional": _SCORER_FOR_TASTE}

    @classmethod
    def IS_CHANGED(cls, name: str | None = None, **_: Any) -> object:
        return _fingerprint(name)

    def run(self, name: str, strength: float = 1.0, scorer: Scorer | None = None) -> tuple[Scorer, str]:
        taste = Taste.load(names.choose(name, names.tastes().files(), "models/aesthetic/tastes"))
        given = self.scorer(scorer, taste)
        return _result(given, measured(given.generic or given.head, taste), strength)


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
