"""The forward pass: timm's modules and weights, run with fewer and cheaper operations."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .layout import DEPTHS


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, by the faster route for the hardware."""
    if x.is_cpu and x.dtype != torch.float64 and torch.backends.mkl.is_available():
        # As a 1x1 convolution it runs in oneDNN, which unlike MKL uses AVX-512 on AMD too.
        # The dilation changes nothing, but keeps torch on that route with a single thread.
        rows = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
        out = F.conv2d(rows, weight[:, :, None, None], bias, dilation=2)
        return out.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)
    return F.linear(x, weight, bias)


def _through(layer: Any, x: Tensor) -> Tensor:
    return linear(x, layer.weight, layer.bias)


def _normalise(norm: Any, x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], norm.weight, norm.bias, norm.eps)


class Encoder(nn.Module):
    """Turns uint8 crops (B, 3, S, S) into float32 features, as laid out in `features.py`.

    It reads weights from timm's modules on every call, because ComfyUI swaps them.
    """

    mean: Tensor
    deviation: Tensor
    cos: Tensor | None
    sin: Tensor | None

    def __init__(self, model: Any, rope: Tensor | None, dtype: torch.dtype) -> None:
        """`model` is timm's DINOv2 or DINOv3, and `rope` its table of sines, then cosines."""
        super().__init__()
        self.model = model.to(dtype).eval().requires_grad_(False)
        config = model.pretrained_cfg
        self.register_buffer("mean", torch.tensor(config["mean"]).view(3, 1, 1) * 255)
        self.register_buffer("deviation", torch.tensor(config["std"]).view(3, 1, 1) * 255)
        cos = sin = None
        if rope is not None:
            # Rows that turn by nothing stand for the prefix tokens, so that no slicing is needed.
            sin, cos = rope.view(len(rope), 2, 1, 2, -1).unbind(1)
            prefix = sin.new_zeros(model.num_prefix_tokens, *sin.shape[1:])
            sin = torch.cat([prefix, sin * torch.tensor([[1.0], [-1.0]])])
            cos = torch.cat([prefix + 1, cos])[:, :, 0].contiguous()  # its halves are equal
        self.register_buffer("cos", cos)
        self.register_buffer("sin", sin)

    def forward(self, crops: Tensor) -> Tensor:
        model = self.model
        x = self._embed(crops)
        parts: list[Tensor] = []
        normed = _normalise(model.blocks[0].norm1, x)
        # A depth's statistics come from the next layer norm, which has to run anyway.
        norms = [block.norm1 for block in model.blocks[1:]] + [model.norm]
        for depth, (block, norm) in enumerate(zip(model.blocks, norms, strict=True), start=1):
            if hasattr(block, "gamma_1"):
                attention_scale, mlp_scale = block.gamma_1, block.gamma_2
            else:
                attention_scale, mlp_scale = block.ls1.gamma, block.ls2.gamma
            x.addcmul_(self._attend(block.attn, normed), attention_scale)
            hidden = _through(block.mlp.fc1, _normalise(block.norm2, x))
            x.addcmul_(_through(block.mlp.fc2, torch.ops.aten.gelu_(hidden)), mlp_scale)
            normed = _normalise(norm, x)
            if depth in DEPTHS:
                parts += self._statistics(normed)
        return torch.cat(parts, dim=1)

    def _embed(self, crops: Tensor) -> Tensor:
        model = self.model
        projection = model.patch_embed.proj
        side = projection.kernel_size[0]
        pixels = ((crops - self.mean) / self.deviation).to(projection.weight.dtype)
        # A matrix product, because cuDNN would run the convolution in TF32 by default.
        patches = pixels.unfold(2, side, side).unfold(3, side, side).permute(0, 2, 3, 1, 4, 5)
        x = linear(patches.flatten(3).flatten(1, 2), projection.weight.flatten(1), projection.bias)
        prefix = [t.expand(len(x), -1, -1) for t in (model.cls_token, model.reg_token) if t is not None]
        x = torch.cat([*prefix, x], dim=1)
        return x if model.pos_embed is None else x.add_(model.pos_embed)

    def _attend(self, attention: Any, x: Tensor) -> Tensor:
        batch, tokens, width = x.shape
        heads = attention.num_heads
        qkv = _through(attention.qkv, x).view(batch, tokens, 3 * heads, -1)
        if self.cos is not None and self.sin is not None:
            halves = qkv[:, :, : 2 * heads].unflatten(-1, (2, -1))
            crossed = (halves * self.sin).unbind(-2)
            for half, other in zip(halves.unbind(-2), reversed(crossed), strict=True):
                torch.addcmul(other, half, self.cos, out=half)
        query, key, value = qkv.transpose(1, 2).chunk(3, dim=1)
        mixed = F.scaled_dot_product_attention(query, key, value)
        return _through(attention.proj, mixed.transpose(1, 2).reshape(batch, tokens, width))

    def _statistics(self, tokens: Tensor) -> list[Tensor]:
        patches = tokens[:, self.model.num_prefix_tokens :]
        mean = patches.mean(dim=1, dtype=torch.float32)
        # torch.std_mean is twenty times slower on the CPU.
        deviation = (patches - mean[:, None]).square_().mean(dim=1).sqrt_()
        return [tokens[:, 0].float().clone(), mean, deviation]
