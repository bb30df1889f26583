"""A node that needs nothing, so that the templates run on a fresh install."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..scorer.display.sheet import picture_of
from .base import Node
from .inputs import Inputs

_FOLDER = Path(__file__).parents[1] / "examples" / "images"


class SampleImages(Node):
    TITLE = "Sample Images"
    DESCRIPTION = "Three photographs and a spoiled copy of each, to try the other nodes on."
    OUTPUTS = {"images": ("IMAGE", "A list of six images.")}
    OUTPUT_IS_LIST = (True,)

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        return {"required": {}}

    def run(self) -> tuple[list[Tensor]]:
        pictures = map(picture_of, sorted(_FOLDER.glob("*.jpg")))
        return ([torch.from_numpy(np.array(picture))[None] / 255 for picture in pictures],)
