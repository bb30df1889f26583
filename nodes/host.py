"""The one file that talks to ComfyUI's modules, which it imports on use."""

import asyncio
import sys
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import torch
from PIL import Image

from ..scorer import AestheticError
from ..scorer.backbones.backbone import Network, offloaded
from ..scorer.display.sheet import write_sheet
from ..scorer.embedding.stages import Progress

_FOLDER = "aesthetic"
_WORKING_BYTES = 600 << 20  # on the device, beyond the weights
_PARTS = 100  # of one seed on a progress bar
_NAME = "dino-aesthetic"  # of our routes, our message and our part of the temp folder
_LARGEST_REQUEST = 16 << 10

Route = Callable[[dict[str, Any]], dict[str, Any]]


def model_folders() -> tuple[Path, ...]:
    """Gives models/aesthetic, and any folders that extra_model_paths.yaml lists as aesthetic."""
    paths = import_module("folder_paths")
    own = Path(paths.models_dir) / _FOLDER
    with suppress(OSError):  # messages send people there, so it should exist
        own.mkdir(exist_ok=True)
    paths.add_model_folder_path(_FOLDER, str(own))
    return tuple(dict.fromkeys(Path(folder) for folder in paths.get_folder_paths(_FOLDER)))


def input_folder() -> Path:
    return Path(import_module("folder_paths").get_input_directory())


def default_device() -> torch.device:
    return torch.device(import_module("comfy.model_management").get_torch_device())


@contextmanager
def managed(network: Network) -> Iterator[None]:
    """Has ComfyUI's memory manager put a network's weights on its device."""
    memory = import_module("comfy.model_management")
    if network not in _patchers:
        # Not the dynamic patcher: it only stages ComfyUI's own layers, and copies others on every load.
        _patchers[network] = import_module("comfy.model_patcher").ModelPatcher(
            network.encoder, load_device=network.device, offload_device=torch.device("cpu")
        )
    memory.load_models_gpu([_patchers[network]], memory_required=_WORKING_BYTES, force_full_load=True)
    # With --novram the host loads nothing, since its own layers fetch their weights as they run.
    with nullcontext() if network.is_on_device() else offloaded(network):
        yield


# Weak, so that "free memory" frees the weights along with the nodes that hold the scorer.
_patchers: "weakref.WeakKeyDictionary[Network, Any]" = weakref.WeakKeyDictionary()


def progress(total: int) -> Progress:
    """Gives a function that advances the node's progress bar, and raises once Cancel is pressed."""
    update: Progress = import_module("comfy.utils").ProgressBar(total).update
    return update


@contextmanager
def nested_progress(total: int) -> Iterator[Progress]:
    """Opens a progress bar that shows the bars of core nodes run meanwhile as parts of itself."""
    utils = import_module("comfy.utils")
    bar, host_hook = utils.ProgressBar(total * _PARTS), utils.PROGRESS_BAR_HOOK
    done = shown = 0

    def inner(value: float, steps: float, preview: Any, *more: Any, **named: Any) -> None:
        nonlocal shown
        shown = max(shown, done * _PARTS + int((_PARTS - 1) * value / max(steps, 1)))
        host_hook(shown, total * _PARTS, preview, *more, **named)

    def advance(count: int) -> None:
        nonlocal done
        done += count
        bar.update_absolute(done * _PARTS)

    utils.set_progress_bar_global_hook(host_hook and inner)
    try:
        yield advance
    finally:
        utils.set_progress_bar_global_hook(host_hook)


def blocker(message: str | None = None) -> Any:
    """Makes an output that skips the nodes that follow it: silently, or with a message."""
    return import_module("comfy_execution.graph").ExecutionBlocker(message)


def preview(sheet: Image.Image) -> dict[str, Any]:
    folder = Path(import_module("folder_paths").get_temp_directory())
    folder.mkdir(parents=True, exist_ok=True)
    name = f"dino_aesthetic_{uuid.uuid4().hex}.jpg"
    with (folder / name).open("xb") as file:
        write_sheet(sheet, file, lossless=False)
    return {"images": [{"filename": name, "subfolder": "", "type": "temp"}]}


def gallery_folder() -> Path:
    folder = Path(import_module("folder_paths").get_temp_directory()) / _NAME
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def view_of(path: Path) -> str:
    """Gives the address at which the host serves a file of the gallery's folder."""
    return "/view?" + urlencode({"type": "temp", "subfolder": _NAME, "filename": path.name})


def announce() -> None:
    """Tells every open page that a batch or a taste has changed."""
    if server := _server():
        server.send_sync(f"{_NAME}.changed", {})


def serve(routes: Mapping[str, Route]) -> None:
    if server := _server():
        for name, route in routes.items():
            server.routes.post(f"/{_NAME}/{name}")(_handler(route))


def _server() -> Any:
    """Gives the host's server, or None where the pack is imported without a running host."""
    return getattr(getattr(sys.modules.get("server"), "PromptServer", None), "instance", None)


def _handler(route: Route) -> Callable[[Any], Any]:
    answer = import_module("aiohttp.web").json_response

    async def handle(request: Any) -> Any:
        body = None
        # A page of another site can't send this type unless the host lets it.
        if (
            request.content_type == "application/json"
            and 0 < (request.content_length or 0) <= _LARGEST_REQUEST
        ):
            with suppress(ValueError, RecursionError):
                body = await request.json()
        if not isinstance(body, dict):
            return answer({"error": "Send a JSON object of up to 16 kB, as application/json."}, status=400)
        try:
            return answer(await asyncio.to_thread(route, body))  # the server's own thread must stay free
        except AestheticError as error:
            return answer({"error": str(error)}, status=400)

    return handle


def core_inputs(node: str) -> dict[str, Any]:
    return dict(_core(node).INPUT_TYPES()["required"])


def run_core(node: str, method: str, **inputs: Any) -> Any:
    """Runs a core node for its first output, so that a seed gives the same image in that node."""
    try:
        return getattr(_core(node)(), method)(**inputs)[0]
    finally:
        _tidy_up()


def _tidy_up() -> None:
    """Frees what a host with dynamic VRAM frees after each node, or models would crowd each other out."""
    if not getattr(sys.modules.get("comfy.memory_management"), "aimdo_enabled", False):
        return
    for module, function in (
        ("comfy.model_prefetch", "cleanup_prefetch_queues"),
        ("comfy.model_management", "reset_cast_buffers"),
        ("comfy_aimdo.model_vbar", "vbars_reset_watermark_limits"),
    ):
        # They arrived in different versions, each of which imports those that it has.
        getattr(sys.modules.get(module), function, lambda: None)()


def _core(node: str) -> Any:
    return import_module("nodes").NODE_CLASS_MAPPINGS[node]
