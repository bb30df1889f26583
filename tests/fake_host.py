"""The few ComfyUI functions that nodes/host.py calls, and a way to load the pack as ComfyUI does."""

import importlib.util
import sys
import weakref
from pathlib import Path
from types import SimpleNamespace

import torch

ROOT = Path(__file__).resolve().parents[1]


class Cancelled(Exception):
    pass


class Blocker:
    def __init__(self, message):
        self.message = message


class Patcher:
    def __init__(self, model, load_device, offload_device):
        self.model, self.load_device, self._away = model, load_device, None

    def unload(self):
        """With one device to test on, weights that are unloaded go to the meta device, and can't be run."""
        self._away = self.model.state_dict()
        self.model.to("meta")

    def move(self, device):
        if self._away is not None:
            self.model.load_state_dict(self._away, assign=True)  # new objects, as on current hosts
        self.model.to(device)


class FakeHost:
    def __init__(self, base, device="cpu"):
        self.base, self.device = Path(base), torch.device(device)
        self.models, self.input = self.base / "models" / "aesthetic", self.base / "input"
        self.models.mkdir(parents=True)
        self.input.mkdir()
        self.loads, self.progress, self.sampled, self.cancel_at = 0, 0, [], None
        self.shares, self.loaded, self.novram = [], weakref.WeakSet(), False

    def install(self, modules=sys.modules):
        host = self

        class ProgressBar:
            def __init__(self, total):
                self.total, self.current, self.hook = total, 0, utils.PROGRESS_BAR_HOOK

            def update_absolute(self, value):
                self.current = value
                self.hook(value, self.total, None, node_id=None)

            def update(self, count):
                host.progress += count
                self.update_absolute(self.current + count)

        utils = SimpleNamespace(ProgressBar=ProgressBar, PROGRESS_BAR_HOOK=self._report)
        utils.set_progress_bar_global_hook = lambda hook: setattr(utils, "PROGRESS_BAR_HOOK", hook)

        class KSampler:
            @staticmethod
            def INPUT_TYPES():
                return {"required": {"seed": ("INT", {}), "latent_image": ("LATENT", {"tooltip": "Latent."})}}

            def sample(self, seed, latent_image):
                host.sampled.append(seed)
                host.unload()  # the diffusion model needs the room
                steps = ProgressBar(4)
                for step in range(4):
                    steps.update_absolute(step + 1)
                return ({"samples": torch.rand(1, 3, 8, 8, generator=torch.Generator().manual_seed(seed))},)

        class VAEDecode:
            def decode(self, vae, samples):
                return (vae(samples["samples"]),)

        modules.update(
            {
                "folder_paths": SimpleNamespace(
                    models_dir=str(self.models.parent),
                    add_model_folder_path=lambda key, path: None,
                    get_folder_paths=lambda key: [str(self.models)],
                    get_input_directory=lambda: str(self.input),
                    get_temp_directory=lambda: str(self.base / "temp"),
                ),
                "comfy.model_management": SimpleNamespace(
                    get_torch_device=lambda: self.device, load_models_gpu=self._load
                ),
                "comfy.model_patcher": SimpleNamespace(ModelPatcher=Patcher),
                "comfy.utils": utils,
                "comfy_execution.graph": SimpleNamespace(ExecutionBlocker=Blocker),
                "nodes": SimpleNamespace(NODE_CLASS_MAPPINGS={"KSampler": KSampler, "VAEDecode": VAEDecode}),
            }
        )

    def _load(self, patchers, memory_required, force_full_load):
        self.loads += 1
        for patcher in patchers:
            if patcher not in self.loaded and not self.novram:
                patcher.move(patcher.load_device)
                self.loaded.add(patcher)

    def unload(self):
        for patcher in self.loaded:
            patcher.unload()
        self.loaded.clear()

    def _report(self, value, total, preview, node_id):
        self.shares.append(value / total)
        if self.cancel_at is not None and self.progress >= self.cancel_at:
            raise Cancelled


def load_pack():
    name = "custom_nodes_dino-aesthetic"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, ROOT / "__init__.py")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def module(name):
    return sys.modules[f"{load_pack().__name__}.{name}"]


def ask(route, **body):
    """As the front end would."""
    return module("nodes.gallery.routes").ROUTES[route](body)
