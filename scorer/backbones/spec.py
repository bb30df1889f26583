"""How a backbone describes itself. A family subclasses this, and takes a line in `families.py`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from .hub import HubFile
from .layout import Layout


@dataclass(frozen=True)
class BackboneSpec(ABC):
    name: str  # stored in every file
    model: str  # the named model that runs on it, for messages
    weights: HubFile
    size: int  # the side of the square that it sees
    fingerprint: str | None = None  # of the hub's weights, where we have seen them
    # What a prompt counts for by default. Only a backbone that can read needs no other download for it.
    prompt_weight: float = 0.0

    @property
    @abstractmethod
    def layout(self) -> Layout: ...

    @abstractmethod
    def views(self, levels: Tensor, framing: str) -> Tensor:
        """Whole uint8 frames (B, 3, H, W) as (B, views, 3, size, size), on their device."""

    def reads(self, tensor: str) -> bool:
        """Whether the encoder needs this tensor of the weight file."""
        return True

    @abstractmethod
    def build(self, state: dict[str, Tensor], dtype: torch.dtype, path: Path) -> nn.Module:
        """A module, on the CPU, from uint8 (B, 3, size, size) to float32 (B, layout.size)."""

    def header(self) -> dict[str, str]:
        """What a file says of the features that it belongs to."""
        return {"backbone": self.name, "features": self.layout.name}
