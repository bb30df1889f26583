"""The one file that talks to ComfyUI's modules. They are imported on use."""

import uuid
import weakref
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from ..scorer.backbones.backbone import Backbone
from ..scorer.display.sheet import write_sheet
from ..scorer.scorer import Progress

_FOLDER = "aesthetic"
_WORKING_BYTES = 600 << 20  # on the device, beyond the weights


def model_folders() -> tuple[Path, ...]:
    """models/aesthetic, and any others under that key in extra_model_paths.yaml."""
    paths = import_module("folder_paths")
    paths.add_model_folder_path(_FOLDER, str(Path(paths.models_dir) / _FOLDER))
    return tuple(dict.fromkeys(Path(folder) for folder in paths.get_folder_paths(_FOLDER)))


def input_folder() -> Path:
    return Path(import_module("folder_paths").get_input_directory())


def default_device() -> torch.device:
    return torch.device(import_module("comfy.model_management").get_torch_device())


def managed(backbone: Backbone) -> AbstractContextManager[object]:
    """Leaves it to ComfyUI's memory manager where the weights are."""
    memory = import_module("comfy.model_management")
    if backbone not in _patchers:
        patchers = import_module("comfy.model_patcher")
        patcher = getattr(patchers, "CoreModelPatcher", patchers.ModelPatcher)
        _patchers[backbone] = patcher(
            backbone.encoder, load_device=backbone.device, offload_device=torch.device("cpu")
        )
    memory.load_models_gpu([_patchers[backbone]], memory_required=_WORKING_BYTES, force_full_load=True)
    return nullcontext()


# Weak, so that "free memory" frees the weights along with the nodes that hold the scorer.
_patchers: "weakref.WeakKeyDictionary[Backbone, Any]" = weakref.WeakKeyDictionary()


def progress(total: int) -> Progress:
    """Each call also raises the host's exception if the user has pressed Cancel."""
    update: Progress = import_module("comfy.utils").ProgressBar(total).update
    return update


def blocker(message: str | None = None) -> Any:
    """An output that skips what follows it: silently, or with a message if anything does follow."""
    return import_module("comfy_execution.graph").ExecutionBlocker(message)


def preview(sheet: Image.Image) -> dict[str, Any]:
    folder = Path(import_module("folder_paths").get_temp_directory())
    folder.mkdir(parents=True, exist_ok=True)
    name = f"dino_aesthetic_{uuid.uuid4().hex}.jpg"
    with (folder / name).open("xb") as file:
        write_sheet(sheet, file, lossless=False)
    return {"images": [{"filename": name, "subfolder": "", "type": "temp"}]}


def core_inputs(node: str) -> dict[str, Any]:
    return dict(_core(node).INPUT_TYPES()["required"])


def run_core(node: str, method: str, **inputs: Any) -> Any:
    """A core node's first output. Going through the node itself is what makes a seed repeat there."""
    return getattr(_core(node)(), method)(**inputs)[0]


def _core(node: str) -> Any:
    return import_module("nodes").NODE_CLASS_MAPPINGS[node]
