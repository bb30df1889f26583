"""One shared, frozen backbone for each model, device and precision."""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor

from ..embedding.cache import FeatureCache
from ..errors import ModelError
from ..heads.models import ModelSpec
from .devices import choose_dtype, out_of_memory
from .hub import open_backbone
from .layout import FEATURES
from .weights import read_encoder

_NO_ROOM = "The device is out of memory, even for one image. Free some, or load the scorer on the cpu."
T = TypeVar("T")
R = TypeVar("R")
# Puts a backbone's weights on its device for as long as the context lasts.
Placement = Callable[["Backbone"], AbstractContextManager[object]]


def resident(backbone: "Backbone") -> AbstractContextManager[object]:
    # The encoder's own buffers move last, so a move that failed half-way is tried again.
    if backbone.encoder.mean.device.type != backbone.device.type:
        backbone.encoder.to(backbone.device)
    return nullcontext()


@contextmanager
def offloaded(backbone: "Backbone") -> Iterator[None]:
    try:
        backbone.encoder.to(backbone.device)
        yield
    finally:
        backbone.encoder.to("cpu")


class Backbone:
    def __init__(
        self,
        spec: ModelSpec,
        device: torch.device,
        precision: str,
        placement: Placement,
        folders: tuple[Path, ...],
    ) -> None:
        self.spec, self.device, self.precision = spec, device, precision
        self.placement, self.folders = placement, folders
        dtype = choose_dtype(precision, device)
        # Weights made in ComfyUI's inference mode could not be moved outside it.
        with torch.inference_mode(False):
            self.encoder, fingerprint = open_backbone(spec, folders, partial(read_encoder, spec, dtype))
        # Embeddings are interchangeable exactly when this is equal.
        self.identity = f"{spec.backbone} {fingerprint} {FEATURES} {precision} {dtype}"
        self.accelerated = device.type != "cpu"
        self.cache = FeatureCache()
        # Crops per forward pass. A CPU is fastest while a layer's output fits its cache.
        self.chunk = {"cpu": 4, "cuda": 32 if dtype == torch.float32 else 64}.get(device.type, 16)
        self._lock = threading.RLock()
        self._users = 0
        self._placed = ExitStack()

    @contextmanager
    def placed(self) -> Iterator[None]:
        """Holds the weights on the device until the last of any threads is done."""
        with self._lock:
            if not self._users:
                try:
                    self._placed.enter_context(self.placement(self))
                except RuntimeError as error:
                    if out_of_memory(error):
                        raise ModelError(_NO_ROOM) from error
                    raise
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._placed.close()

    def encode(self, crops: list[Tensor]) -> Tensor:
        """Features, on the CPU, of each image's stack of crops. Call it inside `placed`."""

        def forward(part: list[Tensor]) -> Tensor:
            # Crops of files come from the host, and go over in one transfer.
            if not all(crop.is_cpu for crop in part):
                part = [crop.to(self.device) for crop in part]
            features: Tensor = self.encoder(torch.stack(part).to(self.device))
            return features

        singles = [crop for stack in crops for crop in stack]
        # The host's autocast would bring in float16, in which DINOv3 overflows.
        with self._lock, torch.inference_mode(), torch.autocast(self.device.type, enabled=False):
            return torch.cat(halving(forward, singles, self.chunk)).cpu()


def halving(work: Callable[[list[T]], R], batch: list[T], chunk: int) -> list[R]:
    """Applies `work` chunk by chunk, and halves the chunk whenever memory runs out."""
    results, done = [], 0
    while done < len(batch):
        part = batch[done : done + chunk]
        try:
            results.append(work(part))
            done += len(part)
        except RuntimeError as error:
            if not out_of_memory(error):
                raise
            if len(part) == 1:
                raise ModelError(_NO_ROOM) from error
            chunk = len(part) // 2
    return results


# Weak, so that a backbone is freed with its last scorer.
_backbones: "weakref.WeakValueDictionary[object, Backbone]" = weakref.WeakValueDictionary()
_loading = threading.Lock()


def shared_backbone(
    spec: ModelSpec,
    device: torch.device,
    precision: str,
    placement: Placement,
    folders: tuple[Path, ...],
) -> Backbone:
    key = (spec, device, precision, placement, folders)
    with _loading:
        backbone = _backbones.get(key)
        if backbone is None:
            backbone = _backbones[key] = Backbone(*key)
        return backbone
