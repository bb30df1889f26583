"""DINOv2 and DINOv3: the class token, and the patches' mean and deviation, at six depths."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..images.pixels import crops_of
from .hub import HubFile
from .layout import Layout, shares
from .spec import BackboneSpec
from .transformer import embed_patches, empty_model, fill, import_timm, mean_and_deviation, run_blocks

_DEPTHS = (2, 4, 6, 8, 10, 12)
_PARTS = [(depth, statistic) for depth in _DEPTHS for statistic in ("class", "mean", "deviation")]
# Tuned on raters whom benchmarks/taste.py doesn't report. Later parts follow subject, earlier ones style.
_TASTE = {
    (4, "mean"): 0.03,
    (6, "class"): 0.05,
    (6, "mean"): 0.05,
    (8, "class"): 0.12,
    (8, "mean"): 0.13,
    (10, "class"): 0.13,
    (12, "class"): 0.13,
    (12, "mean"): 0.30,
    (12, "deviation"): 0.06,
}


def _emphasis(growth: float, statistics: tuple[float, float, float]) -> tuple[float, ...]:
    return shares([growth**step * weight for step in range(len(_DEPTHS)) for weight in statistics])


@dataclass(frozen=True)
class Dino(BackboneSpec):
    width: int = 768

    @cached_property
    def layout(self) -> Layout:
        return Layout(
            name="blocks-2-4-6-8-10-12/class-mean-deviation/1",
            width=self.width,
            parts=len(_PARTS),
            subject=_PARTS.index((12, "class")),
            pooled=_PARTS.index((12, "mean")),
            # Subject matter lives in the last blocks, and style and finish in the middle ones.
            emphases={
                "all depths": _emphasis(1.0, (1, 1, 1)),
                "late depths": _emphasis(1.6, (1, 1, 1)),
                "last patches": _emphasis(100.0, (0, 1, 0.2)),
            },
            taste_shares={_PARTS.index(part): share for part, share in _TASTE.items()},
            variety={_PARTS.index(part): _PARTS.index((part[0], "deviation")) for part in _TASTE},
        )

    def views(self, levels: Tensor, framing: str) -> Tensor:
        return crops_of(levels, self.size, framing)

    def build(self, state: dict[str, Tensor], dtype: torch.dtype, path: Path) -> nn.Module:
        model = empty_model(self.name, img_size=self.size)
        grid = list(model.patch_embed.grid_size)
        if "pos_embed" in state:
            state["pos_embed"] = import_timm().layers.resample_abs_pos_embed(state["pos_embed"], grid)
        fill(model, state, path, self.weights)
        table = None
        if getattr(model, "rope", None) is not None:
            # The table is not in the weight file, and the model's own may be on the meta device.
            rope = type(model.rope)(model.rope.dim, temperature=model.rope.temperature)
            table, model.rope = rope.eval().get_embed(grid), None
        return DinoEncoder(model, table, dtype)


class DinoEncoder(nn.Module):
    mean: Tensor
    deviation: Tensor
    cos: Tensor | None
    sin: Tensor | None

    def __init__(self, model: Any, rope: Tensor | None, dtype: torch.dtype) -> None:
        """Wraps timm's DINOv2 or DINOv3. `rope` is its table of sines, then cosines."""
        super().__init__()
        self.model = model.to(dtype).eval().requires_grad_(False)
        config = model.pretrained_cfg
        self.register_buffer("mean", torch.tensor(config["mean"]).view(3, 1, 1) * 255)
        self.register_buffer("deviation", torch.tensor(config["std"]).view(3, 1, 1) * 255)
        cos = sin = None
        if rope is not None:
            # Rows that turn by nothing stand for the prefix tokens, so that no slicing is needed.
            sin, cos = rope.view(len(rope), 2, 1, 2, -1)[..., 0, :].unbind(1)  # each one's halves are equal
            prefix = sin.new_zeros(model.num_prefix_tokens, *sin.shape[1:])
            sin, cos = torch.cat([prefix, sin]), torch.cat([prefix + 1, cos])
        self.register_buffer("cos", cos)
        self.register_buffer("sin", sin)

    def forward(self, crops: Tensor, patches: bool = False) -> Tensor:
        model = self.model
        x = embed_patches(model.patch_embed.proj, (crops - self.mean) / self.deviation)
        prefix = [t.expand(len(x), -1, -1) for t in (model.cls_token, model.reg_token) if t is not None]
        x = torch.cat([*prefix, x], dim=1)
        if model.pos_embed is not None:
            x.add_(model.pos_embed)
        turn = None
        if self.cos is not None and self.sin is not None:
            turn = partial(
                _turned, torch.stack([self.cos, self.sin], 2), torch.stack([-self.sin, self.cos], 2)
            )
        parts: list[Tensor] = []
        for depth, tokens in enumerate(run_blocks(model, x, turn=turn), start=1):
            if depth in _DEPTHS:
                parts += [
                    tokens[:, 0].float().clone(),
                    *mean_and_deviation(tokens[:, model.num_prefix_tokens :]),
                ]
        if patches:
            parts.append(tokens[:, model.num_prefix_tokens :].flatten(1).float())
        return torch.cat(parts, dim=1)


def _turned(from_first: Tensor, from_second: Tensor, vectors: Tensor) -> Tensor:
    """The vectors, rotated. The two tables say what each half of one adds to both halves of the result."""
    halves = vectors.unflatten(-1, (2, -1))
    first, second = halves.chunk(2, dim=-2)
    # Into new memory, since Apple GPUs have lost writes to strided views. `out` keeps the type.
    turned = torch.mul(first, from_first, out=halves.new_empty(halves.shape))
    return turned.addcmul_(second, from_second).flatten(-2)


def _timm_weights(name: str, megabytes: int, revision: str | None = None) -> HubFile:
    return HubFile(f"timm/{name}", "model.safetensors", f"{name}.safetensors", megabytes, revision)


_V3, _V2 = "vit_base_patch16_dinov3.lvd1689m", "vit_small_patch14_dinov2.lvd142m"
DINOV3_BASE = Dino(_V3, "dinov3-base", _timm_weights(_V3, 340), size=256, width=768)
DINOV2_SMALL = Dino(
    _V2,
    "dinov2-small",
    _timm_weights(_V2, 88, "4610ca143709d58a633b6397a74412c2c3842454"),
    size=224,
    width=384,
)
