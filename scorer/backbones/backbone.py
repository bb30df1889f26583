"""One shared, frozen backbone for each model, device and precision."""

import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from ..errors import ModelError
from ..images.failures import FAILURE_RULES
from .devices import choose_dtype, out_of_memory
from .hub import open_file
from .settings import plain_torch
from .spec import BackboneSpec
from .state import SharedState
from .transformer import check_timm
from .weights import fingerprint, read_state

_NO_ROOM = "The device is out of memory, even for one image. Free some, or load the scorer on the cpu."
T = TypeVar("T")
R = TypeVar("R")
N = TypeVar("N", bound="Network")
# Puts a network's weights on its device for as long as the context lasts.
Placement = Callable[["Network"], AbstractContextManager[object]]


def resident(network: "Network") -> AbstractContextManager[object]:
    if not network.is_on_device():
        network.encoder.to(network.device)
    return nullcontext()


@contextmanager
def offloaded(network: "Network") -> Iterator[None]:
    """Lends the device a copy of the weights. They never change, so nothing is copied back."""
    places = [
        (tensors, name, tensor)
        for module in network.encoder.modules()
        for tensors in (module._parameters, module._buffers)
        for name, tensor in tensors.items()
        if tensor is not None
    ]
    try:
        for tensors, name, tensor in places:
            tensors[name] = tensor.to(network.device)  # type: ignore[assignment]
        yield
    finally:
        for tensors, name, tensor in places:
            tensors[name] = tensor  # type: ignore[assignment]


@dataclass(frozen=True)
class Runtime:
    """Where and how networks run, and where their files may lie."""

    device: torch.device
    precision: str = "exact"
    placement: Placement = resident
    folders: tuple[Path, ...] = ()


class Network:
    """A frozen module that threads share, and whose weights a placement moves."""

    def __init__(self, runtime: Runtime) -> None:
        self._built: nn.Module | None = None
        self.runtime, self.device, self.precision = runtime, runtime.device, runtime.precision
        self._lock = threading.RLock()
        self._placed = SharedState()
        self._kept: set[Network] = set()

    @classmethod
    def shared(cls: type[N], *arguments: Any) -> N:
        """The one network that everyone with these arguments uses."""
        with _loading:
            return _networks.get((cls, arguments)) or _networks.setdefault((cls, arguments), cls(*arguments))

    @property
    def encoder(self) -> nn.Module:
        with self._lock:
            if self._built is None:
                # Weights made in ComfyUI's inference mode could not be moved outside it.
                with plain_torch(), torch.inference_mode(False):
                    self._built = self._build()
            return self._built

    def _build(self) -> nn.Module:
        raise NotImplementedError

    def keep(self, other: N) -> N:
        """Holds another network in memory for as long as this one is, so that it loads only once."""
        if other is not self:
            self._kept.add(other)
        return other

    def is_on_device(self) -> bool:
        """Whether every tensor is on the device, since a move may have stopped half-way."""
        tensors = (*self.encoder.parameters(), *self.encoder.buffers())
        return all(tensor.device.type == self.device.type for tensor in tensors)

    def placed(self) -> AbstractContextManager[None]:
        """Holds the weights on the device until the last of any threads is done."""
        return self._placed.held(self._place)

    def _place(self, undo: ExitStack) -> None:
        try:
            undo.enter_context(self.runtime.placement(self))
        except RuntimeError as error:
            if out_of_memory(error):
                raise ModelError(_NO_ROOM) from error
            raise


class Backbone(Network):
    def __init__(self, spec: BackboneSpec, runtime: Runtime) -> None:
        super().__init__(runtime)
        self.spec = spec
        dtype = choose_dtype(self.precision, self.device)
        self._dtype = dtype
        check_timm()
        with plain_torch(), torch.inference_mode(False):
            self.path, self._state = open_file(
                spec.weights, runtime.folders, lambda path: (path, read_state(path, spec.reads))
            )
        whole = fingerprint(self._state)
        settings = f"{spec.layout.name} {self.precision} {dtype}"
        # Embeddings are interchangeable exactly when this is equal.
        self.identity = f"{spec.stored_name} {whole} {settings} failures {FAILURE_RULES}"
        # What release 0.2 stored them under, if its features can be trusted.
        trusted = self.device.type != spec.once_wrong_on
        self.identity_0_2 = f"{spec.stored_name} {whole} {settings}" if trusted else None
        # Views for each forward pass. A CPU is fastest while a layer's output fits its cache,
        # and a GPU stays under 1 GB.
        self.chunk = {"cpu": 4, "cuda": 32 if dtype == torch.float32 else 64}.get(self.device.type, 16)
        # Importing timm takes seconds, which a run that finds all its images in the store can save.
        if "timm" in sys.modules:
            _ = self.encoder

    def _build(self) -> nn.Module:
        encoder = self.spec.build(self._state, self._dtype, self.path)
        self._state = {}
        return encoder

    def encode(self, views: list[Tensor], patches: bool = False) -> Tensor:
        """A row of features for each view, on the CPU, then any `patches`. Call it inside `placed`."""

        def forward(part: list[Tensor]) -> Tensor:
            if all(view.is_cpu for view in part):
                # As bytes, in one transfer. From pinned memory, it does not hold up this thread.
                pinned = self.device.type == "cuda"
                batch = torch.empty(len(part), *part[0].shape, dtype=torch.uint8, pin_memory=pinned)
                batch = torch.stack(part, out=batch).to(self.device, non_blocking=pinned)
            else:
                batch = torch.stack([view.to(self.device) for view in part])
            features: Tensor = self.encoder(batch, patches)
            return features

        singles = [view for stack in views for view in stack]
        with self._lock, plain_torch(), torch.inference_mode():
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


# Weak, so that a network is freed with its last scorer.
_networks: "weakref.WeakValueDictionary[object, Any]" = weakref.WeakValueDictionary()
_loading = threading.Lock()
