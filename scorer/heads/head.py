"""A head, with what it needs to be used: all that a head file holds."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ..backbones.settings import plain_torch
from ..backbones.spec import BackboneSpec
from .calibration import Calibration
from .modules import HeadModule


@dataclass(frozen=True, eq=False)
class Head:
    backbone: BackboneSpec
    module: HeadModule
    calibration: Calibration | None = None
    notes: dict[str, Any] = field(default_factory=dict)  # how it was made
    framing: str = "center"

    def __post_init__(self) -> None:
        # float64 keeps a score from depending on its row, so that equal images tie exactly.
        tensors = (*self.module.parameters(), *self.module.buffers())
        if any(tensor.dtype != torch.float64 or tensor.requires_grad for tensor in tensors):
            object.__setattr__(self, "module", deepcopy(self.module).double().requires_grad_(False))
        self.module.eval()

    def scores(self, features: Tensor) -> Tensor:
        with plain_torch(), torch.no_grad():
            return torch.cat([self.module(part.double()) for part in features.split(256)])
