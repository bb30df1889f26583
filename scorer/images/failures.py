"""Tells failed generations from pictures, by their pixels alone, so that it holds under any head."""

from collections.abc import Sequence
from enum import IntEnum

import torch
from torch import Tensor
from torch.nn import functional as F

from .pixels import is_finite, to_bytes

# The store keeps states under this number. Raise it when a rule changes, and they are found again.
FAILURE_RULES = 2
# Levels of 255 that a blank frame may span. A VAE's rounding and JPEG leave two or three;
# more would begin to catch the faintest gradients.
_BLANK = 6
# Pixels that may stand out of a blank frame. A sky has more stars, and small pixel art has few pixels in all.
_STRAYS, _PIXELS_FOR_A_STRAY = 16, 2048
# How many of them may touch another. Past a speck of 2 x 2 they may be a moon, a letter or a line.
_TOUCHING = 4
# Noise has the same mean everywhere. This is how many times more the means of an 8 x 8 grid may
# vary than chance would make them. White noise gives under 2, and as JPEG under 4.
_EVEN = 4.0
_GRID, _CELL = 8, 16  # cells a side, and the most samples along one
# The correlation of neighbouring pixels. It spares fine, regular patterns and textures.
_UNRELATED = 0.4
# The mean absolute deviation over the standard one: 0.8 for Gaussian noise. It spares a starry sky.
_DENSE = 0.6


class State(IntEnum):
    """Whether an image is a real picture. The numbers are stored."""

    OK = 0
    BLACK = 1
    NOT_FINITE = 2
    FLAT = 3
    NOISE = 4

    @property
    def problem(self) -> str:
        return ("", "all black", "non-finite pixels", "one colour", "pure noise")[self]


def inspected(batch: Tensor, value_range: tuple[float, float] | None) -> tuple[Tensor, Tensor]:
    """Gives frames (B, C, H, W) as uint8 RGB, and each one's signs of failure, still on the device."""
    levels, extremes = to_bytes(batch, value_range)
    # Rows first: reducing a channels-last image in one step is many times slower.
    rows = levels.permute(0, 2, 3, 1) if levels.stride(1) == 1 else levels.permute(0, 2, 1, 3)
    across = 1 if levels.stride(1) == 1 else 2
    black, flat = _is_blank(levels, rows.amin(1).movedim(across, 1), rows.amax(1).movedim(across, 1))
    signs = torch.stack([black, flat, _is_noise(levels)], dim=1)
    return levels, torch.cat([extremes, signs.float()], dim=1)


def state_of(signs: Sequence[float], value_range: tuple[float, float] | None) -> State:
    least, most, black, flat, noise = signs
    if not is_finite(least, most, value_range):
        return State.NOT_FINITE
    if flat:
        return State.BLACK if black else State.FLAT
    return State.NOISE if noise else State.OK


def _is_blank(levels: Tensor, lows: Tensor, highs: Tensor) -> tuple[Tensor, Tensor]:
    """Whether each frame's ground is black, and whether there is nothing on it but stray pixels.

    `lows` and `highs` are each column's extremes, (B, W, 3). Strays can lie in only a few columns,
    so no others are read again.
    """
    height, width = levels.shape[2:]
    allowed = min(_STRAYS, height * width // _PIXELS_FOR_A_STRAY, width // 4)
    lows, highs = lows.float(), highs.float()
    # The middle one of this many columns has no stray.
    ground = (lows + highs)[:, : 2 * allowed + 1].sort(1).values[:, allowed, None] / 2
    oddness = torch.maximum(ground - lows, highs - ground)
    odd, plain = oddness.amax(2).argsort(dim=1, descending=True).tensor_split([allowed], dim=1)
    plain = plain[:, :, None].expand(-1, -1, 3)
    low, high = lows.gather(1, plain).amin(1), highs.gather(1, plain).amax(1)
    black, flat = high.amax(1) <= _BLANK, (high - low).amax(1) <= _BLANK
    if not allowed or (levels.is_cpu and not flat.any()):  # asking an accelerator would mean waiting
        return black, flat
    columns = levels.gather(3, odd[:, None, None].expand(-1, 3, height, -1)).float()
    stray = (columns < high[..., None, None] - _BLANK) | (columns > low[..., None, None] + _BLANK)
    stray = stray.any(1).float()  # (B, H, allowed)
    beside = ((odd[:, :, None] - odd[:, None]).abs() <= 1).float()
    across = F.pad(stray @ beside, (0, 0, 1, 1))
    around = across[:, :-2] + across[:, 1:-1] + across[:, 2:]  # strays in the 3 x 3 about each pixel
    touching = (stray * (around > 1)).sum((1, 2))
    return black, flat & (stray.sum((1, 2)) <= allowed) & (touching <= _TOUCHING)


def _is_noise(levels: Tensor) -> Tensor:
    height, width = levels.shape[2:]
    down, across = min(_CELL, height // _GRID), min(_CELL, width // _GRID)
    if min(down, across) < 2:  # too few pixels to tell
        return torch.zeros(len(levels), dtype=torch.bool, device=levels.device)
    rows, columns = (
        torch.arange(_GRID * count, device=levels.device) * length // (_GRID * count)
        for count, length in ((down, height - 1), (across, width - 1))
    )

    def sample(below: int, right: int) -> Tensor:
        return levels[:, :, rows[:, None] + below, columns + right].float()

    here = sample(0, 0)
    mean = here.mean((2, 3), keepdim=True)
    here = here - mean
    variance = here.square().mean((1, 2, 3))
    cells = here.unflatten(3, (_GRID, across)).unflatten(2, (_GRID, down)).mean((3, 5))
    noise = cells.square().mean((1, 2, 3)) * (down * across) < _EVEN * variance
    noise &= here.abs().mean((1, 2, 3)) > _DENSE * variance.sqrt()
    for neighbour in (sample(1, 0), sample(0, 1)):
        noise &= (here * (neighbour - mean)).mean((1, 2, 3)).abs() < _UNRELATED * variance
    return noise
