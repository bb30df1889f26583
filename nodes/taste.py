"""Nodes that learn, keep and blend tastes. A taste travels inside the scorer that they give."""

import math
from typing import Any

from torch import Tensor

from ..scorer import InputError, Scorer, Selection, Taste
from ..scorer.taste.library import DEFAULT, measured, save_into
from . import host, names
from .base import Node, Unread
from .gallery import clicks
from .gallery.gallery import Gallery
from .gallery.judge import Judge
from .inputs import IMAGES, OPTIONAL_SCORER, SCORER, Inputs, field, frames, lists, number
from .selection import ranking_of
from .wiring import HIDDEN, Wiring

_STRENGTH = {
    "strength": number(1.0, (0.0, 2.0), "0 is the model alone, and 1 the taste as it was learned.", step=0.05)
}
_NAME = {"name": field("STRING", "The taste's file in models/aesthetic/tastes.", default=DEFAULT)}
_OUTPUTS = {
    "scorer": (SCORER, "Scores with the taste. Any other node takes it."),
    "report": ("STRING", "How many picks the taste has, and how well it guesses your choices."),
}
_SCORER_FOR_TASTE = {
    "scorer": field(SCORER, "From a loader or audience node. Without one: the taste's own model.")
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


class _Named(Node):
    """A node that runs again whenever the taste of its `name` has changed."""

    OUTPUTS = _OUTPUTS

    @classmethod
    def IS_CHANGED(cls, name: Any = None, **_: Any) -> object:
        name = name[0] if isinstance(name, list) else name
        # A name that comes by a link isn't known yet, and NaN makes the host run the node every time.
        return clicks.fingerprint([names.tastes().name(name)]) if name else math.nan


class LearnTaste(Node):
    TITLE = "Learn Taste"
    DESCRIPTION = "Learns what you like from a few liked and disliked images. Liked ones alone will do."
    INPUT_IS_LIST = True
    OUTPUTS = _OUTPUTS

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        folders, images = {}, {}
        for kind in ("liked", "disliked"):
            tooltip = f"A folder of {kind} images inside ComfyUI's input folder, or empty."
            folders[f"{kind}_folder"] = field("STRING", tooltip, default="")
            images[kind] = field("IMAGE", f"Images that you {kind[:-1]}, of any sizes.")
        return {"required": folders | _STRENGTH, "optional": OPTIONAL_SCORER | images}

    @classmethod
    def IS_CHANGED(cls, liked_folder: Any = None, disliked_folder: Any = None, **_: Any) -> object:
        return names.folder_fingerprint(liked_folder, disliked_folder)

    @lists("liked", "disliked")
    def run(
        self, liked_folder: str, disliked_folder: str, strength: float, **inputs: Any
    ) -> tuple[Scorer, str]:
        unread = Unread()
        good = [*names.input_images(liked_folder, unread), *frames(inputs.get("liked"))]
        bad = [*names.input_images(disliked_folder, unread), *frames(inputs.get("disliked"))]
        if not good and not bad:
            raise InputError(
                "There is nothing to learn from. Connect liked or disliked images, or name a folder."
            )
        given = self.scorer(inputs.get("scorer"))
        progress = host.progress(len(good) + len(bad))
        folders = [folder for folder in map(names.input_folder, (liked_folder, disliked_folder)) if folder]
        taste = given.learn_taste(
            good, bad, extend=given.taste, folders=folders, progress=progress, unreadable=unread
        )
        personal, text = _result(given, taste, strength)
        return personal, unread.after(text)


class RecordPick(_Named):
    TITLE = "Record Pick"
    DESCRIPTION = "Shows a batch. Click the image that you prefer, and the named taste learns from it."
    INPUT_IS_LIST = OUTPUT_NODE = True

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        return {"required": IMAGES | _NAME, "optional": _SCORER_FOR_TASTE, **HIDDEN}

    @lists("images")
    def run(
        self, images: list[Tensor], name: str, scorer: Scorer | None = None, **hidden: Any
    ) -> dict[str, Any]:
        library = names.tastes()
        title = library.name(name)
        stored = library.load(title)
        given = self.scorer(scorer, stored)
        taste = library.joined(title, stored, given.taste, given.generic or given.head)
        personal, text = _result(given, taste, given.strength)
        gallery = Gallery(Judge.using(personal, title, wired=True), Wiring.of(self, hidden))
        ranked = ranking_of(personal, images, Selection()).entries
        return {"ui": gallery.whole(ranked, in_input_order=True), "result": (personal, text)}


class SaveTaste(_Named):
    TITLE = "Save Taste"
    DESCRIPTION = "Writes a scorer's taste to models/aesthetic/tastes."
    OUTPUT_NODE = True

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        tooltip = (
            "Adding keeps what is saved under this name, but for images that have left their folder. "
            "Replacing keeps only the clicks and labelled pairs that were made for that name."
        )
        scorer = field(SCORER, "A scorer with a taste in it.")
        return {"required": {"scorer": scorer, **_NAME, "if_exists": field(_IF_EXISTS, tooltip)}}

    def run(self, scorer: Scorer, name: str, if_exists: str = _IF_EXISTS[0]) -> tuple[Scorer, str]:
        taste, path = _taste_in(scorer, "scorer"), names.tastes().path(name)
        saved = save_into(path, taste, scorer.generic or scorer.head, replacing=if_exists == _IF_EXISTS[1])
        return _result(scorer, saved, scorer.strength)


class LoadTaste(_Named):
    TITLE = "Load Taste"
    DESCRIPTION = "Puts a saved taste on a scorer."

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        name = {"name": field(list(names.tastes().files()), "A taste in models/aesthetic/tastes.")}
        return {"required": name | _STRENGTH, "optional": _SCORER_FOR_TASTE}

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
            scorer = field(SCORER, "A scorer with a taste in it. The blend uses scorer_a's model.")
            weight = number(1.0, (0.0, 100.0), f"How much scorer_{letter} counts.", step=0.1)
            return {f"scorer_{letter}": scorer, f"weight_{letter}": weight}

        return {"required": person("a") | person("b"), "optional": person("c") | person("d")}

    def run(self, **inputs: Any) -> tuple[Scorer, str]:
        letters = [letter for letter in "abcd" if inputs.get(f"scorer_{letter}") is not None]
        tastes = [_taste_in(inputs[f"scorer_{letter}"], f"scorer_{letter}") for letter in letters]
        weights = [inputs.get(f"weight_{letter}", 1.0) for letter in letters]
        return _result(inputs["scorer_a"], Taste.blend(tastes, weights))
