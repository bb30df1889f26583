"""What we are timed against. All of it has random weights, which run as fast as real ones."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import timm
import tokenizers
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional as F

from dino_aesthetic.backbones.siglip import SIGLIP2_BASE
from dino_aesthetic.backbones.siglip_text import TOKENIZER
from dino_aesthetic.heads.head import Head
from dino_aesthetic.heads.headfile import write_head
from dino_aesthetic.heads.models import MODELS
from dino_aesthetic.heads.modules import PublishedHead

DEFAULT = MODELS["dinov3-base"].backbone
HEAD_FILE = MODELS["dinov3-base"].head.name
TOWERS = {
    "LAION tower": "vit_large_patch14_clip_224",
    "PickScore tower": "vit_huge_patch14_clip_224",
    "predictor v2.5 tower": "vit_so400m_patch14_siglip_384",
}


def write_random_weights(folder: Path) -> None:
    """Files in the real formats, so that our own loader runs."""
    for spec in (DEFAULT, MODELS["dinov2-small"].backbone):
        save_file(timm.create_model(spec.name, num_classes=0).state_dict(), folder / spec.weights.local_name)
    config = transformers.SiglipConfig(text_config={"vocab_size": 8, "bos_token_id": 1, "eos_token_id": 1})
    save_file(transformers.SiglipModel(config).state_dict(), folder / SIGLIP2_BASE.weights.local_name)
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 2, "fox": 3, "hen": 4}, "?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / TOKENIZER.local_name))
    write_head(Head(DEFAULT, PublishedHead(DEFAULT.layout)), folder / HEAD_FILE)


def load_recipe(folder: Path, device: torch.device) -> Callable[[Sequence[Any]], list[float]]:
    """The reference recipe: one image at a time, through Pillow, in float32."""
    overlay = {"file": str(folder / DEFAULT.weights.local_name)}
    model = timm.create_model(DEFAULT.name, pretrained=True, num_classes=0, pretrained_cfg_overlay=overlay)
    model = model.eval().to(device)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    head = PublishedHead(DEFAULT.layout).eval().to(device)
    head.load_state_dict(torch.load(folder / HEAD_FILE, weights_only=True)["state_dict"])

    def score(image: Path | Tensor) -> float:
        picture = (
            Image.open(image)
            if isinstance(image, Path)
            else Image.fromarray((image * 255).byte().cpu().numpy())
        )
        return float(head.net(F.normalize(model(transform(picture.convert("RGB"))[None].to(device)))))

    return lambda images: [score(image) for image in images]


def batched(architecture: str, device: torch.device, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
    """A timm model given whole batches, resized on the device in the cheapest sound way."""
    with torch.device("meta"):
        model: Any = timm.create_model(architecture, num_classes=0)
    model = model.to_empty(device=device).to(dtype).eval()
    for tensor in (*model.parameters(), *model.buffers()):
        nn.init.uniform_(tensor, 0.01, 0.03) if tensor.ndim < 2 else nn.init.uniform_(tensor, -0.03, 0.03)
    size = model.pretrained_cfg["input_size"][1:]

    def run(images: Tensor) -> Tensor:
        outputs = []
        for part in images.split(4 if device.type == "cpu" else 64):
            pixels = F.interpolate(part.to(device).permute(0, 3, 1, 2), size, mode="bicubic", antialias=True)
            outputs.append(model(((pixels - 0.45) / 0.225).to(dtype)))
        return torch.cat(outputs).float().cpu()

    return run
