"""Keeps the host's torch settings out of our numbers."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch


@contextmanager
def plain_torch() -> Iterator[None]:
    """Runs with torch's own defaults: float32 in full, new tensors on the CPU, and no autocast.

    Never yield to a caller inside it.
    """
    with ExitStack() as stack:
        stack.enter_context(_process_wide.plain())
        if not torch.empty(0).is_cpu:
            stack.enter_context(torch.device("cpu"))
        # Autocast would bring in float16, in which DINOv3 overflows. DirectML's device has none.
        for device in ("cpu", "cuda", "mps", "xpu"):
            if torch.is_autocast_enabled(device):
                stack.enter_context(torch.autocast(device, enabled=False))
        yield


class _ProcessWide:
    """The settings that threads share. Only those that the host has changed are touched."""

    def __init__(self) -> None:
        self._lock, self._users, self._undo = threading.Lock(), 0, ExitStack()

    @contextmanager
    def plain(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._set()
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()

    def _set(self) -> None:
        if torch.get_default_dtype() != torch.float32:
            self._undo.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(torch.float32)
        # From torch 2.9, each backend has a precision of its own, beside the older, common one.
        backends: list[Any] = []
        if hasattr(torch.backends, "fp32_precision"):
            mkldnn: Any = torch.backends.mkldnn
            backends = [torch.backends.cuda.matmul, mkldnn.matmul, mkldnn.conv]
        before = {each: each.fp32_precision for each in backends}
        common = "highest"
        with suppress(RuntimeError):  # it can't be read once a host has mixed the two
            common = torch.get_float32_matmul_precision()
        if common == "highest" and set(before.values()) <= {"none", "ieee"}:
            return
        for each, precision in before.items():
            self._undo.callback(setattr, each, "fp32_precision", precision)
            each.fp32_precision = "ieee"
        if common != "highest":
            self._undo.callback(torch.set_float32_matmul_precision, common)
            torch.set_float32_matmul_precision("highest")


_process_wide = _ProcessWide()
