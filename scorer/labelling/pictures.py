"""The pictures of a folder that can be offered, with their features."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from ..embedding.stages import Progress, embed
from ..errors import ImageError, InputError
from ..images.folders import Problem, find_images
from ..images.inputs import content_key
from ..scorer import Scorer
from .database import Seen

MAX_IMAGES = 20_000


class Pictures:
    """A picture is known by its number. Those past `paths` were chosen on earlier, and aren't offered."""

    def __init__(
        self,
        scorer: Scorer,
        folder: Path,
        kept: Mapping[bytes, NDArray[np.float32]],
        problem: Problem,
        progress: Progress | None,
    ) -> None:
        """`kept` are the features of the pictures that were chosen on, by their keys."""
        found = list(find_images([folder], inside=folder, problem=problem))
        if len(found) > MAX_IMAGES:
            raise InputError(
                f"{folder} has over {MAX_IMAGES:,} images. Label a folder with a sample of them."
            )
        self.paths: list[Path] = []
        features: dict[bytes, NDArray[np.float32]] = {}
        for each in embed(found, scorer.formula.readers[0], progress):
            path = found[each.position]
            if each.error or each.embedding.state:
                problem(path, each.error or f"It is a failed image ({each.embedding.state.problem}).")
            elif (key := _key(path)) not in features:
                self.paths.append(path)
                features[key] = each.embedding.views.mean(axis=0)
        if len(self.paths) < 2:
            raise InputError(f"{folder} needs at least two different, readable images. Add some.")
        features |= kept  # as the taste file knows those pictures
        self.numbers = {key: number for number, key in enumerate(features)}
        self.features = torch.from_numpy(np.stack(list(features.values())))
        self._keys = list(features)
        self._withdrawn = set(range(len(self.paths), len(features)))

    def offered(self) -> list[int]:
        return [image for image in range(len(self.paths)) if image not in self._withdrawn]

    def are_intact(self, images: Iterable[int]) -> bool:
        """Whether their files are still those that were read. Any that is not is never offered again."""
        images = set(images)
        for image in images - self._withdrawn:
            try:
                if _key(self.paths[image]) != self._keys[image]:
                    self._withdrawn.add(image)
            except ImageError:
                self._withdrawn.add(image)
        return self._withdrawn.isdisjoint(images)

    def seen(self, image: int) -> Seen:
        return Seen(self.paths[image], self._keys[image], self.features[image].numpy())


def _key(path: Path) -> bytes:
    return content_key(path, "center")  # the database's keys are always these, whatever the framing
