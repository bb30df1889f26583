"""SigLIP 2's image tower: the patches' mean and deviation at six depths, and the vector that meets text."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..images.pixels import crops_of, resize_width_first
from .hub import HubFile
from .layout import Layout, shares
from .spec import BackboneSpec
from .transformer import embed_patches, empty_model, fill, mean_and_deviation, run_blocks, wrong_weights

ARCHITECTURE = "vit_base_patch16_siglip_224"  # timm's name for the same network
_DEPTHS = (2, 4, 6, 8, 10, 12)
_POOLED = (12, "pooled")
_PARTS = [*((depth, statistic) for depth in _DEPTHS for statistic in ("mean", "deviation")), _POOLED]
# Tuned on raters whom benchmarks/taste.py doesn't report.
_TASTE = {(6, "mean"): 0.1, (8, "mean"): 0.15, (10, "mean"): 0.15, (12, "mean"): 0.25, _POOLED: 0.35}
# From the names in Google's file to timm's.
_RENAMED = {
    "embeddings.patch_embedding": "patch_embed.proj",
    "embeddings.position_embedding.weight": "pos_embed",
    "encoder.layers": "blocks",
    "post_layernorm": "norm",
    "final_layer_norm": "norm",
    "layer_norm": "norm",
    "self_attn.out_proj": "attn.proj",
    "head.probe": "attn_pool.latent",
    "head.attention.out_proj": "attn_pool.proj",
    "head.layernorm": "attn_pool.norm",
    "head.mlp": "attn_pool.mlp",
}


def _emphasis(growth: float, deviation: float, pooled: float) -> tuple[float, ...]:
    steps = [growth ** (step + 1 - len(_DEPTHS)) for step in range(len(_DEPTHS))]
    return shares([*(step * weight for step in steps for weight in (1, deviation)), pooled])


def timm_names(state: dict[str, Tensor]) -> dict[str, Tensor]:
    """Either tower's tensors, with each block's queries, keys and values joined. It empties `state`."""
    renamed = {}
    for name in list(state):
        new = name.partition(".")[2]
        for theirs, ours in _RENAMED.items():
            new = new.replace(theirs, ours)
        if "q_proj" in name:
            joined = torch.cat([state.pop(name.replace("q_proj", f"{each}_proj")) for each in "qkv"])
            renamed[new.replace("self_attn.q_proj", "attn.qkv")] = joined
        elif not re.search("[kv]_proj", name):
            renamed[new] = state.pop(name)
    return renamed


@dataclass(frozen=True)
class Siglip(BackboneSpec):
    @cached_property
    def layout(self) -> Layout:
        return Layout(
            name="blocks-2-4-6-8-10-12/mean-deviation/pooled/1",
            width=768,
            parts=len(_PARTS),
            subject=_PARTS.index(_POOLED),
            pooled=_PARTS.index(_POOLED),
            # Finish lives in the middle blocks, and subject in the last. Compared on three folds.
            emphases={
                "all depths": _emphasis(1.0, 0.5, 1),
                "late depths": _emphasis(1.6, 0.3, 2),
                "last patches": _emphasis(100.0, 0.2, 1),
            },
            taste_shares={_PARTS.index(part): share for part, share in _TASTE.items()},
            variety={_PARTS.index(part): _PARTS.index((part[0], "deviation")) for part in _TASTE},
        )

    def views(self, levels: Tensor, framing: str) -> Tensor:
        if framing == "full":  # squashed, as transformers' processor does it
            return resize_width_first(levels, self.size, self.size, "bilinear")[:, None].clone()
        return crops_of(levels, self.size, framing, "bilinear")

    def reads(self, tensor: str) -> bool:
        return tensor.startswith("vision_model.")

    def build(self, state: dict[str, Tensor], dtype: torch.dtype, path: Path) -> nn.Module:
        model = empty_model(ARCHITECTURE, act_layer="gelu_tanh")
        try:
            weights = timm_names(state)
            weights["pos_embed"] = weights["pos_embed"][None]
            for kind in ("weight", "bias"):
                query, rest = weights.pop(f"head.attention.in_proj_{kind}").tensor_split([self.layout.width])
                weights |= {f"attn_pool.q.{kind}": query, f"attn_pool.kv.{kind}": rest}
        except KeyError as error:
            raise wrong_weights(path, self.weights) from error
        fill(model, weights, path, self.weights)
        return SiglipEncoder(model, dtype)


class SiglipEncoder(nn.Module):
    def __init__(self, model: Any, dtype: torch.dtype) -> None:
        super().__init__()
        self.model = model.to(dtype).eval().requires_grad_(False)
        # Before torch 2.12, the fused kernel for a single query mixed up a batch's keys on Apple GPUs.
        self.model.attn_pool.fused_attn = False

    def forward(self, views: Tensor, patches: bool = False) -> Tensor:
        model = self.model
        x = embed_patches(model.patch_embed.proj, views / 127.5 - 1).add_(model.pos_embed)
        parts: list[Tensor] = []
        for depth, tokens in enumerate(run_blocks(model, x, gelu="tanh"), start=1):
            if depth in _DEPTHS:
                parts += mean_and_deviation(tokens)
        parts.append(model.attn_pool(tokens).float())
        if patches:
            parts.append(tokens.flatten(1).float())
        return torch.cat(parts, dim=1)


_NAME, REVISION = "google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
SIGLIP2_BASE = Siglip(
    _NAME,
    "siglip2-base",
    HubFile(_NAME, "model.safetensors", "siglip2-base-patch16-224.safetensors", 1500, REVISION),
    size=224,
    prompt_weight=1.0,
    once_wrong_on="mps",
)
