"""The result of any selection."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from .policy import Selection
from .verdict import Verdict, chances


@dataclass(frozen=True)
class Entry:
    """One ranked image."""

    image: Any
    index: int  # its position in the input, or in the order of generation
    verdict: Verdict
    chance: float
    passed: bool
    seed: int | None = None
    nsfw: bool | None = None
    prompt: int = 0
    audio: Any = None  # of a clip that has sound


@dataclass(frozen=True, repr=False, eq=False)
class Ranking:
    """Images, best first. With several prompts: prompt by prompt, best first within each."""

    entries: tuple[Entry, ...]
    tried: int  # how many images were scored
    stacked: bool = False  # the images came as one array or tensor
    reached: bool = True  # false when too few images met the minimum
    interrupted: bool = False  # Ctrl-C ended the search

    @classmethod
    def of(cls, images: Sequence[Any], verdicts: Sequence[Verdict], selection: Selection) -> "Ranking":
        """Ranks every image, in the selection's order."""
        shares, passed = chances(verdicts), [selection.passes(verdict) for verdict in verdicts]
        order = selection.order(verdicts)
        entries = (Entry(images[at], at, verdicts[at], shares[at], passed[at]) for at in order)
        return cls(tuple(entries), len(verdicts), reached=selection.reached(sum(passed), len(verdicts)))

    def split(self, selection: Selection) -> tuple["Ranking", "Ranking"]:
        """Splits the ranking into the images that the selection keeps, and the rest."""
        count = selection.kept(sum(entry.passed for entry in self.entries), len(self.entries))
        return replace(self, entries=self.entries[:count]), replace(self, entries=self.entries[count:])

    def per_prompt(self) -> list["Ranking"]:
        return [
            replace(self, entries=tuple(entry for entry in self.entries if entry.prompt == prompt))
            for prompt in dict.fromkeys(self.prompts)
        ]

    @property
    def best(self) -> Any:
        if not self.entries:
            raise InputError("No image reached the minimum, so there is no best. Lower the minimum.")
        return self.entries[0].image

    @property
    def images(self) -> Any:
        """The images in order: one array or tensor if they came as one, or else a list."""
        images = [entry.image for entry in self.entries]
        if not self.stacked or not images:
            return images
        return torch.stack(images) if isinstance(images[0], Tensor) else np.stack(images)

    @property
    def scores(self) -> Tensor:
        return torch.tensor(
            [entry.verdict.score for entry in self.entries], dtype=torch.float32, device="cpu"
        )

    @property
    def terms(self) -> dict[str, list[float]]:
        """Each term's part of the scores, by name. Empty if there is only one."""
        names = dict.fromkeys(name for entry in self.entries for name in entry.verdict.terms)
        main = next(iter(names), "")  # a score of one piece is all its own
        parts = [entry.verdict.terms or {main: entry.verdict.score} for entry in self.entries]
        return {name: [each.get(name, 0.0) for each in parts] for name in names}

    @property
    def indices(self) -> list[int]:
        return [entry.index for entry in self.entries]

    @property
    def chances(self) -> list[float]:
        """Each image's chance of being picked from all those scored for its prompt."""
        return [entry.chance for entry in self.entries]

    @property
    def problems(self) -> list[str]:
        """Why each image ranks last, which is empty for a real image."""
        return [entry.verdict.problem for entry in self.entries]

    @property
    def prompts(self) -> list[int]:
        return [entry.prompt for entry in self.entries]

    @property
    def percentiles(self) -> list[float] | None:
        return _if_known([entry.verdict.percentile for entry in self.entries])

    @property
    def seeds(self) -> list[int] | None:
        return _if_known([entry.seed for entry in self.entries])

    @property
    def nsfw_content_detected(self) -> list[bool] | None:
        return _if_known([entry.nsfw for entry in self.entries])

    @property
    def audio(self) -> list[Any] | None:
        """Each clip's sound, in the ranking's order, if the pipeline made any."""
        tracks = [entry.audio for entry in self.entries]
        return tracks if any(track is not None for track in tracks) else None

    def __len__(self) -> int:
        return len(self.entries)

    def __repr__(self) -> str:
        scores = [round(entry.verdict.score, 3) for entry in self.entries]
        return f"Ranking(indices={self.indices}, scores={scores}, seeds={self.seeds}, reached={self.reached})"


def _if_known(values: list[Any]) -> list[Any] | None:
    return None if not values or None in values else values
