"""What a feature vector is made of, so that heads can read it without knowing the family."""

from collections.abc import Mapping
from dataclasses import dataclass

from torch import Tensor


@dataclass(frozen=True, eq=False)
class Layout:
    """A feature vector is `parts` vectors of one `width`, end to end. Parts are named by their place."""

    name: str  # stored in every file; change it whenever the same image would give other numbers
    width: int
    parts: int
    subject: int  # says what an image shows: copies and near-copies lie close in it
    pooled: int  # what a published-layout head reads
    # For training to choose between: how much each part may say, adding up to 1.
    emphases: Mapping[str, tuple[float, ...]]
    # The parts that taste follows, and their shares of the distance between two images.
    taste_shares: Mapping[int, float]
    # For each of those, the part that holds its variety within one image.
    variety: Mapping[int, int]

    @property
    def size(self) -> int:
        return self.parts * self.width

    def by_part(self, features: Tensor) -> Tensor:
        """Views (images, size) as (images, parts, width)."""
        return features.unflatten(1, (self.parts, self.width))

    def subjects(self, features: Tensor) -> Tensor:
        return self.by_part(features)[:, self.subject]


def shares(weights: list[float]) -> tuple[float, ...]:
    return tuple(weight / sum(weights) for weight in weights)
