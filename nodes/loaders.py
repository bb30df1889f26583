"""Nodes that make a scorer from a model."""

import math
from typing import Any

import torch
from torch import Tensor

from ..scorer import FRAMINGS, MODELS, PRECISIONS, InputError, Scorer
from ..scorer.audience.predictions import audience_module, parse_audience
from ..scorer.scoring.loader import model_on
from . import host, names
from .base import Node, Unread, load
from .inputs import OPTIONAL_SCORER, SCORER, Inputs, field, frames, lists


class Loader(Node):
    TITLE = "Load Aesthetic Scorer"
    DESCRIPTION = "Chooses the model, device and precision. The other nodes work without it."
    OUTPUTS = {"scorer": (SCORER, "For any node's scorer input.")}

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        models = [*MODELS, *names.head_files()]
        default = model_on(None) if model_on(None) in models else models[0]
        devices = ["auto", "cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
        devices += ["mps"] * torch.backends.mps.is_available()
        model = (
            "siglip2-base agrees best with people (1.5 GB); dinov2-small is the quickest; dinov3-base is "
            "the published scorer. Head files in models/aesthetic are listed too."
        )
        precision = "fast uses bfloat16 where the hardware has it, and ranks nearly the same."
        framing = "auto is the model's own. center scores the central square, and full the whole image."
        required = {
            "model": field(models, model, default=default),
            "device": field(devices, "auto is the device that ComfyUI samples on."),
            "precision": field(list(PRECISIONS), precision),
        }
        return {"required": required, "optional": {"framing": field(["auto", *FRAMINGS], framing)}}

    @classmethod
    def IS_CHANGED(cls, model: str | None = None, **_: Any) -> object:
        return math.nan if model is None else names.fingerprint([names.head_files().get(model)])

    def run(
        self, model: str, device: str = "auto", precision: str = "exact", framing: str = "auto"
    ) -> tuple[Scorer]:
        source = model if model in MODELS else names.choose(model, names.head_files(), "models/aesthetic")
        scorer = load(source, device, precision)
        return (scorer if framing == "auto" else scorer.with_framing(framing),)


class Calibrate(Node):
    TITLE = "Calibrate Scorer"
    DESCRIPTION = "Gives a scorer percentiles against your own images, for min_percentile."
    INPUT_IS_LIST = True
    OUTPUTS = {
        "scorer": (SCORER, "The same scorer, with percentiles."),
        "report": ("STRING", "Any files that could not be read."),
    }

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        folder = field("STRING", "A folder inside ComfyUI's input folder, with typical images.", default="")
        images = field("IMAGE", "Typical images, instead of the folder or as well.")
        return {"required": {"folder": folder}, "optional": OPTIONAL_SCORER | {"images": images}}

    @classmethod
    def IS_CHANGED(cls, folder: list[str | None] | None = None, **_: Any) -> object:
        return names.folder_fingerprint(folder)

    @lists("images")
    def run(
        self, folder: str, scorer: Scorer | None = None, images: list[Tensor] | None = None
    ) -> tuple[Scorer, str]:
        unread = Unread()
        typical = [*names.input_images(folder, unread), *frames(images)]
        if not typical:
            raise InputError("There is nothing to calibrate on. Name a folder, or connect images.")
        calibrated = self.scorer(scorer).calibrate(typical, host.progress(len(typical)), unreadable=unread)
        return calibrated, unread.after("Calibrated.")


class Audience(Node):
    TITLE = "Audience"
    DESCRIPTION = "Sets an audience head to score for a described group of people."
    OUTPUTS = {
        "scorer": (SCORER, "Scores as that audience would."),
        "traits": ("STRING", "The traits and values that this head knows."),
    }

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        scorer = field(SCORER, "From Load Aesthetic Scorer, with a head that was trained with raters.")
        tooltip = (
            "A line for each trait: trait=value, or a weighted mix such as trait=one:2, other:1. "
            "Empty is everyone."
        )
        audience = field(
            "STRING", tooltip, default="", multiline=True, placeholder="age=18-27\nrater=r1:2, r2:1"
        )
        return {"required": {"scorer": scorer, "audience": audience}}

    def run(self, scorer: Scorer, audience: str) -> tuple[Scorer, str]:
        known = "\n".join(
            f"{trait.name}: {', '.join(trait.values)}" for trait in audience_module(scorer.head).traits.all
        )
        return scorer.for_audience(parse_audience(audience.splitlines())), known
