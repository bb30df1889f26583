"""How a backbone describes itself. A family subclasses this, and takes a line in `families.py`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from .hub import HubFile
from .layout import Layout

# What files and rows that state no size were made at, as all of releases 0.1 and 0.2 are. Never change it.
UNSTATED_SIZES = {
    "vit_base_patch16_dinov3.lvd1689m": 256,
    "vit_small_patch14_dinov2.lvd142m": 224,
    "google/siglip2-base-patch16-224": 224,
}


@dataclass(frozen=True)
class BackboneSpec(ABC):
    name: str  # stored in every file
    model: str  # the named model that runs on it, for messages
    weights: HubFile
    size: int  # the side of the square that it sees
    # What a prompt counts for by default. Only a backbone that can read needs no other download for it.
    prompt_weight: float = 0.0
    once_wrong_on: str = ""  # the kind of device on which release 0.2 may have stored wrong features

    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    @abstractmethod
    def views(self, levels: Tensor, framing: str) -> Tensor:
        """Turns whole uint8 frames (B, 3, H, W) into (B, views, 3, size, size), on their device."""

    def reads(self, tensor: str) -> bool:
        """Whether the encoder needs this tensor of the weight file."""
        return True

    @abstractmethod
    def build(self, state: dict[str, Tensor], dtype: torch.dtype, path: Path) -> nn.Module:
        """A module, on the CPU, from uint8 (B, 3, size, size) to float32 (B, layout.size).

        If its second argument is true, each row goes on with the last block's patches, row by row.
        """

    @property
    def stored_name(self) -> str:
        """The name for rows of features in a database, which tells input sizes apart."""
        return self.name if self.size == UNSTATED_SIZES.get(self.name) else f"{self.name} at {self.size} px"

    def header(self) -> dict[str, str | int]:
        """What a file says of the features that it belongs to."""
        return {"backbone": self.name, "features": self.layout.name, "image_side": self.size}
