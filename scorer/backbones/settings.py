"""Keeps the host's torch settings out of our numbers."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

from .state import SharedState


@contextmanager
def plain_torch() -> Iterator[None]:
    """Runs with torch's own defaults: float32 in full, new tensors on the CPU, and no autocast.

    Never yield to a caller inside it.
    """
    with ExitStack() as stack:
        stack.enter_context(_process_wide.held(_set_aside))
        if not torch.empty(0).is_cpu:
            stack.enter_context(torch.device("cpu"))
        # Autocast would bring in float16, in which DINOv3 overflows. DirectML's device has none.
        for device in ("cpu", "cuda", "mps", "xpu"):
            if torch.is_autocast_enabled(device):
                stack.enter_context(torch.autocast(device, enabled=False))
        yield


def _set_aside(undo: ExitStack) -> None:
    """Resets those of the settings that threads share which the host has changed."""
    if torch.get_default_dtype() != torch.float32:
        undo.callback(torch.set_default_dtype, torch.get_default_dtype())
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
        undo.callback(setattr, each, "fp32_precision", precision)
        each.fp32_precision = "ieee"
    if common != "highest":
        undo.callback(torch.set_float32_matmul_precision, common)
        torch.set_float32_matmul_precision("highest")


_process_wide = SharedState()
