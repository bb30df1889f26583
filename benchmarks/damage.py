"""Spoils pictures in the ways that generation fails, to see whether a head rejects them. None is trained on.

Each kind takes a (3, H, W) picture in 0..1, a severity from 0 to 1, and a random generator.
Sizes are in pixels of a picture about 256 on its short side, which is what the backbone sees.
"""

import io
import math
import string
from collections.abc import Callable

import numpy as np
import torch
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from torch import Tensor
from torch.nn import functional as F

Damage = Callable[[Tensor, float, Generator], Tensor]
KINDS: dict[str, Damage] = {}


def damage(picture: Image.Image, kind: str, random: Generator) -> Image.Image:
    return _image(KINDS[kind](_tensor(picture.convert("RGB")), random.uniform(), random))


def _kind(function: Damage) -> Damage:
    KINDS[function.__name__] = function
    return function


# Broken structure: melted shapes, twisted anatomy, extra limbs, doubled subjects.


@_kind
def melted(x: Tensor, severity: float, random: Generator) -> Tensor:
    cell = random.uniform(18, 48)
    return _warp(x, _field(x, 2, cell, random) * cell * (0.12 + 0.16 * severity))


@_kind
def twisted(x: Tensor, severity: float, random: Generator) -> Tensor:
    return _warp(x, _field(x, 2, 16, random) * (5 + 6 * severity) * _blob(x, 0.3, random))


@_kind
def rippled(x: Tensor, severity: float, random: Generator) -> Tensor:
    """Straight lines that wobble."""
    return _warp(x, _field(x, 2, random.uniform(6, 12), random) * (1.2 + 1.8 * severity))


@_kind
def stretched(x: Tensor, severity: float, random: Generator) -> Tensor:
    """Proportions that drift along one axis, as far from the trained resolution."""
    across, down = _field(x, 2, 30, random) * (10 + 12 * severity)
    still = torch.zeros_like(across)
    shift = [across[:1] + still, still] if random.uniform() < 0.5 else [still, down[:, :1] + still]
    return _warp(x, torch.stack(shift))


@_kind
def scrambled(x: Tensor, severity: float, random: Generator) -> Tensor:
    """Details that are right alone but don't join up."""
    cell = random.uniform(12, 28)
    steps = _field(x, 2, cell, random).mul(4).tanh()
    return _warp(x, steps * (3 + 5 * severity))


@_kind
def ghosted(x: Tensor, severity: float, random: Generator) -> Tensor:
    angle = random.uniform(0, 2 * math.pi)
    shift = torch.tensor([math.cos(angle), math.sin(angle)]).view(2, 1, 1) * (5 + 20 * severity)
    return x.lerp(_warp(x, shift), random.uniform(0.35, 0.5))


@_kind
def duplicated(x: Tensor, severity: float, random: Generator) -> Tensor:
    out = x
    for _ in range(3 + round(4 * severity)):
        shift = torch.tensor(random.choice([-1, 1], 2) * random.uniform(15, 60, 2)).float().view(2, 1, 1)
        out = out.lerp(_warp(x, shift), _blob(x, 0.15, random))
    return out


@_kind
def fused(x: Tensor, severity: float, random: Generator) -> Tensor:
    """Two compositions that the sampler never chose between."""
    other = x.flip(1, 2) if random.uniform() < 0.5 else x.flip(2).roll(x.shape[1] // 4, 1)
    return x.lerp(other, torch.sigmoid(4 * (_field(x, 1, 50, random) - 0.7 + 0.7 * severity)))


@_kind
def seams(x: Tensor, severity: float, random: Generator) -> Tensor:
    """Tiles that were sampled or decoded apart."""
    cell = random.uniform(40, 90)
    moved = _warp(x, _field(x, 2, cell, random, "nearest") * (2 + 6 * severity))
    return moved + _field(x, 1, cell, random, "nearest") * (0.03 + 0.05 * severity)


# Lost detail: too few steps, a weak upscaler, a bad inpaint.


@_kind
def blurred(x: Tensor, severity: float, random: Generator) -> Tensor:
    return _blur(x, 1.2 + 3 * severity)


@_kind
def smeared(x: Tensor, severity: float, random: Generator) -> Tensor:
    return x.lerp(_blur(melted(x, 1, random), 3 + 5 * severity), _blob(x, 0.25, random))


@_kind
def streaked(x: Tensor, severity: float, random: Generator) -> Tensor:
    """Texture dragged into brush marks."""
    flow = _field(x, 2, random.uniform(15, 60), random) * (2.5 + 5 * severity)
    return torch.stack([_warp(x, flow * step) for step in (-1, -0.5, 0, 0.5, 1)]).mean(dim=0)


@_kind
def waxy(x: Tensor, severity: float, random: Generator) -> Tensor:
    return _tensor(_image(x).filter(ImageFilter.MedianFilter(5 + 2 * round(2 * severity))))


@_kind
def pixelated(x: Tensor, severity: float, random: Generator) -> Tensor:
    small = F.interpolate(x[None], scale_factor=1 / (3 + 4 * severity), mode="area")
    return F.interpolate(small, x.shape[1:])[0]


@_kind
def compressed(x: Tensor, severity: float, random: Generator) -> Tensor:
    file = io.BytesIO()
    _image(x).save(file, "JPEG", quality=round(16 - 12 * severity))
    return _tensor(Image.open(file))


# Leftover noise and decoder faults.


@_kind
def noisy(x: Tensor, severity: float, random: Generator) -> Tensor:
    return x + _field(x, int(random.choice([1, 3])), 1, random, "nearest") * (0.04 + 0.12 * severity)


@_kind
def blotchy(x: Tensor, severity: float, random: Generator) -> Tensor:
    """Noise left in the latent, which decodes to coloured blots."""
    return x + _field(x, 3, random.uniform(3, 14), random) * (0.04 + 0.1 * severity)


@_kind
def gridded(x: Tensor, severity: float, random: Generator) -> Tensor:
    """The same pattern in every patch, as a transformer leaves at the wrong resolution."""
    period = int(random.integers(4, 13))
    tile = torch.from_numpy(random.standard_normal((1, period, period))).float()
    pattern = tile.repeat(1, x.shape[1] // period + 1, x.shape[2] // period + 1)
    return x + pattern[:, : x.shape[1], : x.shape[2]] * (0.03 + 0.07 * severity)


@_kind
def holed(x: Tensor, severity: float, random: Generator) -> Tensor:
    """Blocks lost to overflow."""
    lost = _field(x, 1, random.uniform(12, 40), random, "nearest") > 1.6 - 0.6 * severity
    return torch.where(lost, float(random.choice([0, 0, 0.5, 1])), x)


@_kind
def fringed(x: Tensor, severity: float, random: Generator) -> Tensor:
    shifts = _field(x, 6, 200, random).view(3, 2, *x.shape[1:]) * (2 + 3 * severity)
    return torch.cat([_warp(channel[None], shift) for channel, shift in zip(x, shifts, strict=True)])


# Wrong tone: guidance too high, or the wrong VAE.


@_kind
def burnt(x: Tensor, severity: float, random: Generator) -> Tensor:
    grey = x.mean(dim=0)
    vivid = grey + (x - grey) * (1.6 + 1.5 * severity)
    return x.mean() + (vivid - x.mean()) * (1.6 + severity) + (x - _blur(x, 3)) * (0.5 + severity)


@_kind
def bleeding(x: Tensor, severity: float, random: Generator) -> Tensor:
    """Colours that leave their objects."""
    stray = _warp(_blur(x, 5), _field(x, 2, 40, random) * 25) + _field(x, 3, 40, random) * (
        0.05 + 0.08 * severity
    )
    return x.mean(dim=0) + (stray - stray.mean(dim=0)) * (1.1 + 0.6 * severity)


@_kind
def overflowed(x: Tensor, severity: float, random: Generator) -> Tensor:
    """Highlights and shadows pushed past the range, which come back in false colours."""
    pushed = (x - x.mean()) / (x.std() + 1e-3) * (0.28 + 0.14 * severity) + 0.5
    return torch.where((pushed < 0) | (pushed > 1), pushed % 1, pushed)


@_kind
def washed_out(x: Tensor, severity: float, random: Generator) -> Tensor:
    haze = torch.from_numpy(random.normal(0.52, 0.04, (3, 1, 1))).float()
    return x.lerp(x.mean(dim=0), 0.4 * severity).lerp(haze, 0.45 + 0.3 * severity)


@_kind
def banded(x: Tensor, severity: float, random: Generator) -> Tensor:
    levels = round(7 - 4 * severity)
    return (x * levels).round() / levels


@_kind
def oversharpened(x: Tensor, severity: float, random: Generator) -> Tensor:
    return x + (x - _blur(x, random.uniform(1.5, 4))) * (2.5 + 4 * severity)


@_kind
def lettered(x: Tensor, severity: float, random: Generator) -> Tensor:
    """Nonsense text, as learned from watermarks and captions."""
    height, width = x.shape[1:]
    ink = Image.new("L", (width, height))
    for _ in range(2 + round(4 * severity)):
        text = "".join(random.choice(list(string.ascii_letters), int(random.integers(6, 16))))
        place = (width * random.uniform(0.3, 0.7), height * random.uniform(0.15, 0.85))
        font = ImageFont.load_default(int(random.integers(14, 32)))
        ImageDraw.Draw(ink).text(place, text, 255, font, anchor="mm")
    mask = _warp(_tensor(ink.convert("RGB")), _field(x, 2, 6, random))
    return x.lerp(torch.full_like(x, float(x.mean() < 0.55)), mask * random.uniform(0.7, 1))


def _tensor(picture: Image.Image) -> Tensor:
    return torch.from_numpy(np.array(picture)).permute(2, 0, 1) / 255


def _image(x: Tensor) -> Image.Image:
    return Image.fromarray((x.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).contiguous().numpy())


def _blur(x: Tensor, radius: float) -> Tensor:
    return _tensor(_image(x).filter(ImageFilter.GaussianBlur(radius)))


def _field(x: Tensor, channels: int, cell: float, random: Generator, mode: str = "bicubic") -> Tensor:
    """Standard normal noise of the picture's size, which changes every `cell` pixels."""
    shape = [max(2, round(side / cell)) for side in x.shape[1:]]
    coarse = torch.from_numpy(random.standard_normal((1, channels, *shape))).float()
    return F.interpolate(coarse, x.shape[1:], mode=mode)[0]


def _coordinates(x: Tensor) -> Tensor:
    return torch.stack(torch.meshgrid(torch.arange(x.shape[2]), torch.arange(x.shape[1]), indexing="xy"))


def _blob(x: Tensor, radius: float, random: Generator) -> Tensor:
    """A soft disc, near enough to the centre to survive the crop."""
    height, width = x.shape[1:]
    short = min(height, width)
    centre = (
        torch.tensor([width / 2, height / 2])
        + torch.from_numpy(random.uniform(-0.25, 0.25, 2)).float() * short
    )
    distance = (_coordinates(x) - centre.view(2, 1, 1)).square().sum(dim=0, keepdim=True).sqrt()
    return torch.sigmoid((radius * short - distance) / 4)


def _warp(x: Tensor, shift: Tensor) -> Tensor:
    # Bicubic, so that a warp can't be told by the blur that it brings.
    places = (_coordinates(x) + shift).permute(1, 2, 0) / torch.tensor([x.shape[2] - 1, x.shape[1] - 1])
    return F.grid_sample(x[None], places[None] * 2 - 1, "bicubic", "reflection", align_corners=True)[0]
