"""Pairs of images, which every source is turned into, and the Bradley-Terry measures on them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class Pairs:
    first: Tensor
    second: Tensor
    # For a choice: 1 if the first won, 0 if it lost, 0.5 for a tie.
    # For least squares: by how much the first should lead.
    outcome: Tensor
    weight: Tensor

    @classmethod
    def join(cls, parts: Iterable["Pairs"]) -> "Pairs":
        none = torch.zeros(0, dtype=torch.long)
        columns = [(none, none, none.float(), none.float())]
        columns += [(part.first, part.second, part.outcome.float(), part.weight.float()) for part in parts]
        return cls(*(torch.cat(column) for column in zip(*columns, strict=True)))

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, rows: Tensor) -> "Pairs":
        return Pairs(self.first[rows], self.second[rows], self.outcome[rows], self.weight[rows])

    def within(self, images: Tensor) -> "Pairs":
        """The pairs that have both images in this mask."""
        return self[images[self.first] & images[self.second]]

    def leads(self, scores: Tensor) -> Tensor:
        return scores[self.first] - scores[self.second]

    def win_shares(self, images: int) -> Tensor:
        """Each image's share of wins, or NaN if it is in no pair."""
        both = torch.cat([self.first, self.second])
        wins = torch.bincount(both, torch.cat([self.outcome, 1 - self.outcome]), images)
        return wins / torch.bincount(both, minlength=images)

    def loss(self, leads: Tensor) -> Tensor:
        losses = F.binary_cross_entropy_with_logits(leads, self.outcome.to(leads.dtype), reduction="none")
        return (losses * self.weight).sum() / self.weight.sum()

    def hits(self, leads: Tensor) -> Tensor:
        """For each pair, 1 if the scores agree with the choice, 0 if not, and 0.5 if they are equal."""
        return (1 + leads.sign() * (self.outcome - 0.5).sign()) / 2

    def measure(self, leads: Tensor) -> dict[str, float]:
        """The loss and accuracy of these leads. Ties have no right answer, so count only in the loss."""
        accuracy = self.hits(leads)[self.outcome != 0.5].mean()
        return {"loss": float(self.loss(leads)), "accuracy": float(accuracy), "pairs": len(self)}

    def sharpness(self, leads: Tensor) -> float:
        """The factor that best turns these leads into the log-odds of winning."""
        spread = float(leads.square().mean().sqrt()) or 1.0
        factors = torch.logspace(-1.3, 0.8, 64) / spread
        return float(min(factors, key=lambda factor: float(self.loss(leads * factor))))


def partners(images: Tensor, rounds: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Random pairs in which each entry of `images` appears twice a round."""
    orders = torch.stack([images[torch.randperm(len(images), generator=generator)] for _ in range(rounds)])
    return orders.flatten(), orders.roll(1, dims=1).flatten()


def rivals(
    images: Tensor, prompts: Mapping[int, str], rounds: int, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Random pairs of those `images` that share a prompt."""
    numbers: dict[str, int] = {}
    known = [image for image in images.tolist() if image in prompts]
    batch = torch.tensor(
        [numbers.setdefault(prompts[image], len(numbers)) for image in known], dtype=torch.long
    )
    orders = (batch + torch.rand(rounds, len(known), generator=generator, dtype=torch.float64)).argsort(dim=1)
    first, second = orders[:, :-1].flatten(), orders[:, 1:].flatten()
    together, rows = batch[first] == batch[second], torch.tensor(known, dtype=torch.long)
    return rows[first[together]], rows[second[together]]


def sample_pairs(
    values: Tensor,
    rounds: int,
    gap: float,
    generator: torch.Generator,
    prompts: Mapping[int, str] | None = None,
) -> Pairs:
    """Choices between images whose `values` (NaN: left out) differ by `gap` or more.

    Each is weighted by the size of the difference. With `prompts`, a third are within one.
    """
    images = values.isfinite().nonzero()[:, 0]
    first, second = partners(images, rounds, generator)
    if prompts:
        within = rivals(images, prompts, rounds // 2, generator)
        first, second = torch.cat([first, within[0]]), torch.cat([second, within[1]])
    lead = values[first] - values[second]
    pairs = Pairs(first, second, (lead > 0).float(), lead.abs().float())
    return pairs[(lead.abs() >= gap) & (lead != 0)]
