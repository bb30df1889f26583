"""The scorer: a shared backbone, a head, and the ways to ask them about images."""

from __future__ import annotations

import math
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from .backbones.backbone import Backbone, Placement, offloaded, resident, shared_backbone
from .backbones.devices import choose_device
from .backbones.hub import open_head, weight_folders
from .backbones.layout import last_block
from .embedding.cache import Embedding, State
from .embedding.stages import Embedder, Job
from .embedding.store import Store, default_store
from .errors import FailedImageWarning, InputError, ModelError
from .heads.calibration import Calibration
from .heads.headfile import Model, read_model
from .heads.models import MODELS, default_model
from .images.inputs import Images, is_batch, items_of
from .images.pixels import check_framing
from .selection.policy import Selection, Verdict
from .selection.ranking import Ranking
from .storage.files import PathLike

if TYPE_CHECKING:
    from .taste import Taste

Progress = Callable[[int], object]  # told how many more images are done


@dataclass(frozen=True, eq=False, repr=False)
class Scorer:
    """Scores images; higher is better. It never changes: `with_...` gives another scorer.

    `images` is one image or any iterable of them: paths, folders, PIL images, and arrays or
    tensors (uint8, uint16, or floats in 0..1; channels first or last), of mixed sizes.
    """

    backbone: Backbone
    model: Model
    name: str
    framing: str = "center"
    store: Store | None = None
    taste: Taste | None = None
    generic: Scorer | None = None  # what lies under the taste

    @staticmethod
    def load(
        model: PathLike | None = None,
        device: str | torch.device | None = None,
        precision: str = "exact",
        *,
        weights: PathLike | None = None,
        offload: bool = False,
    ) -> Scorer:
        """A named model or a head file. Loads are cached and thread-safe.

        `weights` is a folder to look in before the hub. With `offload`, the backbone is on
        the device only while it runs.
        """
        model = os.fspath(model or default_model())
        version = None
        if model not in MODELS and os.path.isfile(model):
            model, status = os.path.abspath(model), os.stat(model)
            version = (status.st_mtime_ns, status.st_size, status.st_ino)
        folders = weight_folders((Path(weights).resolve(),) if weights else ())
        chosen = choose_device(device)
        placement = offloaded if offload and chosen.type != "cpu" else resident
        with _loading:
            return _open_cached(version, model, chosen, precision, placement, folders)

    @staticmethod
    def of(model: Model, device: str | torch.device | None = None, precision: str = "exact") -> Scorer:
        """A head that is already in memory, on its backbone."""
        backbone = shared_backbone(model.spec, choose_device(device), precision, resident, weight_folders(()))
        return Scorer(backbone, model, f"a head on {model.spec.name}")

    @staticmethod
    def unload() -> None:
        """Forgets cached loads. A backbone is freed once no scorer refers to it."""
        _open_cached.cache_clear()

    @property
    def device(self) -> torch.device:
        return self.backbone.device

    def score(self, images: Images, progress: Progress | None = None) -> Tensor:
        """A float32 CPU tensor with one score for each image, in input order."""
        scores = [verdict.score for _, verdict in self.judge(images, progress)]
        return torch.tensor(scores, dtype=torch.float32)

    def rank(
        self,
        images: Images,
        keep: int | None = None,
        *,
        diversity: float = 0.0,
        min_score: float | None = None,
        min_percentile: float | None = None,
        progress: Progress | None = None,
    ) -> Ranking:
        """The images, best first: all of them, or the top `keep` that meet the minimums.

        `diversity`, from 0 to 1, trades score against likeness to the images placed before.
        """
        selection = self.selection(keep, diversity, min_score, min_percentile)
        ranking = self.order(images, selection, progress)
        return ranking.split(selection)[0]

    def order(self, images: Images, selection: Selection, progress: Progress | None = None) -> Ranking:
        """Every image in a selection's order, for callers that also want those left out."""
        originals, verdicts = zip(*self.judge(images, progress, selection.diversity > 0), strict=True)
        return replace(Ranking.of(originals, verdicts, selection), stacked=is_batch(images))

    def selection(
        self,
        keep: int | None = None,
        diversity: float = 0.0,
        min_score: float | None = None,
        min_percentile: float | None = None,
    ) -> Selection:
        if min_percentile is not None:
            self._calibration()
        return Selection(keep, diversity, min_score, min_percentile)

    def judge(
        self, images: Images, progress: Progress | None = None, likeness: bool = False
    ) -> Iterator[tuple[Any, Verdict]]:
        """Each image with its verdict, as soon as it is known, in constant memory."""
        empty = True
        for job, verdict in self.attempt(images, progress, likeness):
            if verdict is None:
                raise job.failure()
            if verdict.problem:
                warn_failed(job.item.name(job.position), verdict)
            empty = False
            yield job.item.original, verdict
        if empty:
            raise InputError("There are no images to score. Pass at least one; check the step before this.")

    def attempt(
        self, images: Images, progress: Progress | None = None, likeness: bool = False
    ) -> Iterator[tuple[Job, Verdict | None]]:
        """As `judge`, but an unreadable image gets no verdict, and its job's `error` says why."""
        for jobs in self._windows(images, progress):
            verdicts = iter(self.verdicts([job.embedding for job in jobs if job.embedding], likeness))
            for job in jobs:
                yield job, next(verdicts) if job.embedding else None

    def embed(self, images: Images, progress: Progress | None = None) -> Iterator[Job]:
        """Each image's finished job, in input order."""
        for jobs in self._windows(images, progress):
            yield from jobs

    def _windows(self, images: Images, progress: Progress | None) -> Iterator[list[Job]]:
        for jobs in Embedder(self.backbone, self.framing, self.store).run(items_of(images)):
            yield jobs
            if progress:
                progress(len(jobs))

    def verdicts(self, embeddings: Sequence[Embedding], likeness: bool = False) -> list[Verdict]:
        """An image with several crops, or a clip, gets the mean of their scores."""
        if not embeddings:
            return []
        features = torch.from_numpy(np.concatenate([each.views for each in embeddings]))
        counts = [len(each.views) for each in embeddings]
        starts = np.cumsum([0, *counts[:-1]])
        sums = np.add.reduceat(self.model.scores(features).numpy(), starts)
        scores = torch.from_numpy(sums / counts).float()
        scores[[each.state == State.NOT_FINITE for each in embeddings]] = math.nan
        percentiles: list[Any] = [None] * len(counts)
        vectors: list[Any] = [None] * len(counts)
        if self.model.calibration is not None:
            percentiles = self.percentiles(scores).tolist()
        if likeness:
            tokens = np.add.reduceat(last_block(features, "class").numpy(), starts)
            vectors = list(F.normalize(torch.from_numpy(tokens), dim=1).numpy())
        return [
            Verdict(
                score,
                0.0 if each.state and percentile is not None else percentile,
                each.state.problem or ("" if math.isfinite(score) else "a non-finite score"),
                vector,
                self.model.head.sharpness,
            )
            for each, score, percentile, vector in zip(
                embeddings, scores.tolist(), percentiles, vectors, strict=True
            )
        ]

    def percentiles(self, scores: Tensor | Sequence[float]) -> Tensor:
        """Where scores stand, from 0 to 100, among the images that this model was calibrated on."""
        return self._calibration().percentiles(torch.as_tensor(scores))

    def calibrate(self, images: Images, progress: Progress | None = None) -> Scorer:
        """This scorer, with percentiles against these images."""
        scores = [verdict.score for _, verdict in self.judge(images, progress) if not verdict.problem]
        return self.with_calibration(torch.tensor(scores))

    def with_calibration(self, scores: Tensor) -> Scorer:
        return replace(self, model=replace(self.model, calibration=Calibration.of(scores)))

    def with_framing(self, framing: str) -> Scorer:
        """ "center" is the published crop; "full" is the mean over crops that cover the image."""
        return replace(self, framing=check_framing(framing))

    def with_store(self, store: PathLike | bool = True) -> Scorer:
        """Keeps embeddings on disk: in this file, in the command's own (True), or not (False)."""
        return replace(self, store=default_store() if store is True else Store(store) if store else None)

    def save(self, path: PathLike) -> None:
        """Writes a head file, with any taste, audience and calibration in it."""
        self.model.save(path)

    def learn_taste(
        self,
        liked: Images = None,
        disliked: Images = None,
        pairs: Iterable[tuple[Any, Any]] | None = None,
        ratings: Iterable[tuple[Any, float]] | Mapping[Any, float] | None = None,
        *,
        extend: Taste | None = None,
        progress: Progress | None = None,
    ) -> Taste:
        """A person's taste, from any mix of picks, added to the taste `extend` if there is one.

        `pairs` are (winner, loser), and `ratings` are (image, number) on any scale.
        """
        from .taste.learning import learn_taste

        return learn_taste(self, liked, disliked, pairs, ratings, extend, progress)

    def with_taste(self, taste: Taste | PathLike, strength: float = 1.0) -> Scorer:
        """This scorer, corrected by a taste or a taste file. At strength 0 it is unchanged."""
        from .taste.learning import with_taste

        return with_taste(self, taste, strength)

    def for_audience(self, traits: Mapping[str, Any] | None = None, /, **named: Any) -> Scorer:
        """Scores for people with these traits: each a value, a list, or a dict of weights."""
        from .audience.scoring import for_audience

        return for_audience(self, {**(traits or {}), **named})

    def distribution(self, images: Images) -> Tensor:
        """(images, bins): the share of the audience that would give each rating."""
        from .audience.scoring import distribution

        return distribution(self, images)

    def divisiveness(self, images: Images) -> Tensor:
        """The standard deviation of the audience's ratings of each image, on their own scale."""
        from .audience.scoring import divisiveness

        return divisiveness(self, images)

    def _calibration(self) -> Calibration:
        if self.model.calibration is None:
            raise InputError(
                f"{self.name} has no percentiles yet. Calibrate it on your own images, with the "
                "Calibrate Scorer node, `dino-aesthetic calibrate` or scorer.calibrate(images)."
            )
        return self.model.calibration

    def __repr__(self) -> str:
        return f"Scorer({self.name!r}, device='{self.device}', precision={self.backbone.precision!r})"


def warn_failed(name: str, verdict: Verdict) -> None:
    warnings.warn(f"{name} failed ({verdict.problem}), so it ranks last.", FailedImageWarning, stacklevel=3)


def open_scorer(
    model: PathLike, device: torch.device, precision: str, placement: Placement, folders: tuple[Path, ...]
) -> Scorer:
    """A scorer that nothing else holds on to, for hosts that manage memory themselves."""
    if isinstance(model, str) and model in MODELS:
        spec = MODELS[model]
        loaded = open_head(spec, folders, read_model)
        if loaded.spec != spec:
            raise ModelError(
                f"{spec.head_file} holds a head for {loaded.spec.backbone}, but {model} runs "
                f"{spec.backbone}. Replace that file with the published one."
            )
    elif Path(model).is_file():
        loaded = read_model(Path(model))
    else:
        raise ModelError(f"Unknown model {str(model)!r}. Use {', '.join(MODELS)} or the path of a head file.")
    return Scorer(
        shared_backbone(loaded.spec, device, precision, placement, folders), loaded, Path(model).name
    )


_loading = threading.Lock()


@lru_cache(maxsize=8)
def _open_cached(file_version: object, *arguments: Any) -> Scorer:
    return open_scorer(*arguments)
