"""The gradient trainer that every neural head shares."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy

import torch
from torch import Tensor, nn

from ...backbones.settings import plain_torch

Row = dict[str, float]


@contextmanager
def repeatable(seed: int) -> Iterator[None]:
    """Seeds torch and allows gradients, whatever mode the host is in, and leaves no trace."""
    with plain_torch(), torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        yield


def history_row(sides: dict[str, Row]) -> Row:
    """The measures of some sides as one row, under names such as "val_loss"."""
    return {f"{side}_{name}": sides[side][name] for side in sides for name in sides[side] if name != "pairs"}


def descend(
    module: nn.Module,
    losses: Callable[[], Iterable[Tensor]],
    measure: Callable[[str], Row],
    epochs: int,
    learning_rate: float,
    weight_decay: float,
    best_by: str | None = None,
    anneal: bool = False,
) -> tuple[list[Row], int]:
    """Runs AdamW over each epoch's `losses`, and leaves the module at its best epoch.

    The best has the lowest `best_by` if that is a loss, or else the highest; by default it is the last.
    Gives what `measure` said of each side after each epoch, and the place of the best.
    """
    optimiser = torch.optim.AdamW(module.parameters(), learning_rate, weight_decay=weight_decay, fused=True)
    history: list[Row] = []
    best, weights = 0, None
    sign = -1 if best_by and best_by.endswith("loss") else 1
    for epoch in range(epochs):
        if anneal:
            optimiser.param_groups[0]["lr"] = learning_rate * (1 - epoch / epochs)
        module.train()
        for loss in losses():
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        module.eval()
        with torch.no_grad():
            sides = {side: measure(side) for side in ("train", "val")}
        history.append({"epoch": epoch + 1, **history_row(sides)})
        if weights is None or not best_by or sign * history[-1][best_by] > sign * history[best][best_by]:
            best, weights = epoch, deepcopy(module.state_dict())
    if weights is not None:
        module.load_state_dict(weights)
    return history, best
