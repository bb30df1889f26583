"""A node that needs nothing, so that the templates run on a fresh install."""

from pathlib import Path

from torch import Tensor

from ..scorer.images.inputs import items_of
from .base import Inputs, Node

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
        return ([item.pixels().permute(1, 2, 0)[None].float() / 255 for item in items_of(_FOLDER)],)
