"""The few ComfyUI functions that nodes/host.py calls, and a way to load the pack as ComfyUI does."""

import importlib.util
import sys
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
        self.model, self.load_device = model, load_device


class FakeHost:
    def __init__(self, base, device="cpu"):
        self.base, self.device = Path(base), torch.device(device)
        self.models, self.input = self.base / "models" / "aesthetic", self.base / "input"
        self.models.mkdir(parents=True)
        self.input.mkdir()
        self.loads, self.progress, self.sampled, self.cancel_at = 0, 0, [], None

    def install(self, modules=sys.modules):
        host = self

        class KSampler:
            @staticmethod
            def INPUT_TYPES():
                return {"required": {"seed": ("INT", {}), "latent_image": ("LATENT", {"tooltip": "Latent."})}}

            def sample(self, seed, latent_image):
                host.sampled.append(seed)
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
                "comfy.utils": SimpleNamespace(
                    ProgressBar=lambda total: SimpleNamespace(update=self._update)
                ),
                "comfy_execution.graph": SimpleNamespace(ExecutionBlocker=Blocker),
                "nodes": SimpleNamespace(NODE_CLASS_MAPPINGS={"KSampler": KSampler, "VAEDecode": VAEDecode}),
            }
        )

    def _load(self, patchers, memory_required, force_full_load):
        self.loads += 1
        for patcher in patchers:
            patcher.model.to(patcher.load_device)

    def _update(self, count):
        self.progress += count
        if self.cancel_at is not None and self.progress >= self.cancel_at:
            raise Cancelled


def load_pack():
    name = "custom_nodes_dino-aesthetic"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, ROOT / "__init__.py")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
