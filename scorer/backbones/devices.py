"""Chooses the device and the number format."""

import torch

from ..errors import InputError

PRECISIONS = ("exact", "fast")
_AMD_WITH_BFLOAT16 = ("gfx908", "gfx90a", "gfx94", "gfx95", "gfx11", "gfx12")  # CDNA, and RDNA 3 on


def choose_device(device: str | torch.device | None) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if device is None or device == "auto":
        device = next((name for name, found in available.items() if found), "cpu")
    try:
        chosen = torch.device(device)
    except RuntimeError as error:
        raise InputError(f"Unknown device {device!r}. Use cpu, cuda, cuda:1 or mps.") from error
    if chosen.type in available and not available[chosen.type]:
        raise InputError(f"This torch finds no {chosen.type} device. Leave the device out, or use cpu.")
    # One spelling for each device, so that all its users share a backbone.
    if chosen.type != "cuda":
        return torch.device(chosen.type) if chosen.type in ("cpu", "mps") else chosen
    index = torch.cuda.current_device() if chosen.index is None else chosen.index
    if index >= torch.cuda.device_count():
        raise InputError(f"There is no {chosen}. Use cuda:0 to cuda:{torch.cuda.device_count() - 1}.")
    return torch.device("cuda", index)


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    """The number format: bfloat16 only where the hardware has it, since emulating it is slow."""
    if precision not in PRECISIONS:
        raise InputError(f"Unknown precision {precision!r}. Use 'exact' or 'fast'.")
    if precision == "exact":
        return torch.float32
    if device.type == "cuda" and torch.version.hip:
        # AMD reports a capability of 9 or more for cards that lack it too.
        native = torch.cuda.get_device_properties(device).gcnArchName.startswith(_AMD_WITH_BFLOAT16)
    elif device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        # torch has no public test for this, and older versions have none at all.
        native = device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return torch.bfloat16 if native else torch.float32


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        kind = f"{card.name}, {card.total_memory / 2**30:.0f} GB"
    else:
        kind = f"{torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"
    return f"{device} ({kind}); fast is {str(choose_dtype('fast', device)).removeprefix('torch.')}"


def out_of_memory(error: RuntimeError) -> bool:
    # MPS and the CPU allocator raise a plain RuntimeError.
    text = str(error).lower()
    return isinstance(error, torch.cuda.OutOfMemoryError) or any(
        phrase in text for phrase in ("out of memory", "can't allocate memory", "not enough memory")
    )
