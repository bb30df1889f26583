"""The layout of a feature vector: three statistics of the tokens at each of six depths."""

from torch import Tensor

# Stored in every file. Change it whenever the same image would give other numbers.
FEATURES = "blocks-2-4-6-8-10-12/class-mean-deviation/1"
DEPTHS = (2, 4, 6, 8, 10, 12)
STATISTICS = ("class", "mean", "deviation")
PARTS = len(DEPTHS) * len(STATISTICS)


def by_part(features: Tensor) -> Tensor:
    """View (images, features) as (images, parts, width); parts run depth by depth."""
    return features.unflatten(1, (PARTS, -1))


def last_block(features: Tensor, statistic: str) -> Tensor:
    return by_part(features)[:, PARTS - len(STATISTICS) + STATISTICS.index(statistic)]
