"""The public class."""

import os
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from .audience import predictions as audience
from .backbones.backbone import Backbone, Placement, Runtime
from .embedding.stages import Progress, embed
from .embedding.store import open_store
from .errors import InputError
from .heads.head import Head
from .heads.headfile import write_head
from .heads.models import MODELS, default_model
from .images.folders import Unreadable
from .images.inputs import Images, Item, is_batch, items_of
from .images.pixels import check_framing
from .images.snapshots import Kept
from .scoring.formula import Formula
from .scoring.loader import formula_of, read_head, runtime_of
from .scoring.prompt import Prompts, match_alone, with_prompts
from .scoring.reward import Reward, RewardTerm
from .scoring.term import Term, check_weight
from .scoring.verdicts import FRAMES, calibration_on, checked, judge_clip, judged
from .selection.policy import Selection
from .selection.ranking import Ranking
from .selection.verdict import Verdict
from .storage.files import PathLike, version_stamp
from .taste.evidence import gather
from .taste.learner import corrected, extended
from .taste.taste import Taste


@dataclass(frozen=True, eq=False, repr=False)
class Scorer:
    """Scores images; higher is better. It never changes: `with_...` gives another scorer.

    `images` is one image or any iterable of them: paths, folders, PIL images, and arrays or
    tensors (uint8, uint16, or floats in 0..1; channels first or last), of mixed sizes.
    """

    formula: Formula
    name: str
    taste: Taste | None = None
    strength: float = 1.0  # of the taste

    @staticmethod
    def load(
        model: PathLike | None = None,
        device: str | torch.device | None = None,
        precision: str = "exact",
        *,
        weights: PathLike | Sequence[PathLike] | None = None,
        offload: bool = False,
        placement: Placement | None = None,
    ) -> "Scorer":
        """A named model or a head file. Loads are cached and thread-safe.

        `weights` are folders to look in before the hub. With `offload`, the backbone is on the device
        only while it runs. A host that manages memory gives a `placement`, and does its own caching.
        """
        model = os.fspath(model or default_model())
        runtime = runtime_of(device, precision, weights, offload)
        if placement:
            return _load(model, replace(runtime, placement=placement))
        stamp = None if model in MODELS else version_stamp(model)
        with _loading:
            return _loaded(os.path.abspath(model) if stamp else model, stamp, runtime)

    @staticmethod
    def of(
        head: Head,
        device: str | torch.device | None = None,
        precision: str = "exact",
        *,
        weights: PathLike | None = None,
    ) -> "Scorer":
        """A scorer for a head that is already in memory."""
        return Scorer(
            formula_of(head, runtime_of(device, precision, weights)), f"a head on {head.backbone.model}"
        )

    @staticmethod
    def unload() -> None:
        """Forgets cached loads. A backbone is freed once no scorer refers to it."""
        _loaded.cache_clear()

    @property
    def backbone(self) -> Backbone:
        return self.formula.main.backbone

    @property
    def head(self) -> Head:
        return self.formula.main.head

    @property
    def generic(self) -> Head | None:
        """The head that lies under the taste, if there is one."""
        return self.formula.main.generic

    @property
    def device(self) -> torch.device:
        return self.backbone.device

    def score(self, images: Images, progress: Progress | None = None) -> Tensor:
        """A float32 CPU tensor with one score for each image, in input order."""
        scores = [verdict.score for _, verdict in judged(self.formula, images, progress)]
        return torch.tensor(scores, dtype=torch.float32, device="cpu")

    def rank(
        self,
        images: Images,
        keep: int | None = None,
        *,
        diversity: float = 0.0,
        min_score: float | None = None,
        min_percentile: float | None = None,
        if_too_few: str | None = None,
        progress: Progress | None = None,
    ) -> Ranking:
        """The images, best first: all of them, or the top `keep` that meet the minimums.

        `diversity`, from 0 to 1, trades score against likeness to the images placed before.
        `if_too_few` pass is "skip", "best" or "fill": by default "skip" with a minimum, else "fill".
        """
        selection = Selection.for_ranking(keep, diversity, min_score, min_percentile, if_too_few)
        return self.order(images, selection, progress).split(selection)[0]

    def order(self, images: Images, selection: Selection, progress: Progress | None = None) -> Ranking:
        """Every image in a selection's order, those that it leaves out too."""
        self.check(selection)
        kept = [Kept.of(item) for item in items_of(images)]
        selection.check_size(len(kept))
        self.formula.check_count(len(kept))
        found = judged(self.formula, [each.item for each in kept], progress, selection.diversity > 0)
        verdicts = [verdict for _, verdict in found]
        return replace(
            Ranking.of([each.image() for each in kept], verdicts, selection), stacked=is_batch(images)
        )

    def check(self, selection: Selection) -> Selection:
        """Refuses a minimum that this scorer can't tell, before any work."""
        return checked(selection, self.formula)

    def judge(self, images: Images, progress: Progress | None = None) -> Iterator[tuple[Any, Verdict]]:
        """Each image with its verdict, as soon as it is known, in constant memory."""
        waiting: deque[Kept] = deque()

        def taken() -> Iterator[Item]:
            for item in items_of(images):
                waiting.append(Kept.of(item))
                yield waiting[-1].item

        for _, verdict in judged(self.formula, taken(), progress):
            yield waiting.popleft().image(), verdict

    def judge_clip(self, clip: Any, frames: int = FRAMES, *, subjects: bool = False) -> Verdict:
        """The verdict on a sequence of frames. With `subjects`, it has what diversity needs."""
        return judge_clip(self.formula, clip, frames, subjects)

    def features(self, images: Images) -> list[NDArray[Any]]:
        """Each image's features, as (views, features). They are the cache's own, so don't change them."""
        return [each.embedding.views for each in embed(images, self.formula.readers[0])]

    def percentiles(self, scores: Tensor | Sequence[float]) -> Tensor:
        """Where scores stand, from 0 to 100, among the images that this model was calibrated on."""
        return torch.from_numpy(self.formula.calibrated().percentiles(scores))

    def calibrate(
        self, images: Images, progress: Progress | None = None, *, unreadable: Unreadable | None = None
    ) -> "Scorer":
        """This scorer, with percentiles against these images.

        With `unreadable`, a file that can't be read goes to it, with the reason, and is no error.
        """
        calibration = calibration_on(self.formula, images, progress, unreadable)
        return replace(self, formula=self.formula.with_calibration(calibration))

    def match(self, images: Images, prompt: Prompts, progress: Progress | None = None) -> Tensor:
        """How well each image follows the prompt, or its own of a list, in log-odds. Typical is about 0."""
        return replace(self, formula=match_alone(self.formula, prompt)).score(images, progress)

    def with_prompt(self, prompt: Prompts, weight: float = 1.0) -> "Scorer":
        """This scorer, plus `weight` times the match. A list has one prompt for each image, in order."""
        return replace(self, formula=with_prompts(self.formula, prompt, weight))

    def with_reward(self, reward: Reward, weight: float = 1.0) -> "Scorer":
        """This scorer, plus `weight` times `reward(PIL images, prompts or None)`: a number each."""
        if not callable(reward):
            raise InputError(f"A reward is a function of images and prompts, not a {type(reward).__name__}.")
        name = getattr(reward, "__name__", type(reward).__name__)
        return self.with_term(RewardTerm(name if name.isidentifier() else "reward", weight, reward))

    def with_term(self, term: Term) -> "Scorer":
        """This scorer, plus any term."""
        return replace(self, formula=self.formula.with_term(replace(term, weight=check_weight(term.weight))))

    def with_framing(self, framing: str) -> "Scorer":
        """Scores the central square ("center"), or the whole image ("full")."""
        generic = self.generic and replace(self.generic, framing=framing)
        head = replace(self.head, framing=check_framing(framing))
        return replace(self, formula=self.formula.with_head(head, generic))

    def with_store(self, store: PathLike | bool = True) -> "Scorer":
        """Keeps embeddings on disk: in this file, in the command's own (True), or not (False)."""
        return replace(self, formula=replace(self.formula, store=open_store(store)))

    def save(self, path: PathLike) -> None:
        """Writes a head file, with any taste, audience, calibration and framing in it."""
        if self.formula.others:
            raise InputError(
                "A head file can't hold a prompt or a reward, or any other term. Save the scorer first."
            )
        write_head(self.head, path)

    def learn_taste(
        self,
        liked: Images = None,
        disliked: Images = None,
        pairs: Iterable[tuple[Any, Any]] | None = None,
        ratings: Iterable[tuple[Any, float]] | Mapping[Any, float] | None = None,
        *,
        extend: Taste | None = None,
        folders: Iterable[PathLike] = (),
        progress: Progress | None = None,
        unreadable: Unreadable | None = None,
    ) -> Taste:
        """A person's taste, from any mix of picks, added to the taste `extend` if there is one.

        `pairs` are (winner, loser), and `ratings` are (image, number) on any scale. Liked and disliked
        files under `folders` replace those that the taste learned from the same folders before.
        """
        if extend is not None:
            extend.check_backbone(self.head.backbone)
        reader, sources = self.formula.readers[0], [Path(folder) for folder in folders]
        evidence = gather(reader, liked, disliked, pairs, ratings, progress, unreadable, sources)
        return extended(self.generic or self.head, extend, evidence)

    def with_taste(self, taste: Taste | PathLike, strength: float = 1.0) -> "Scorer":
        """This scorer, corrected by a taste or a taste file. At strength 0 it is unchanged."""
        taste = taste if isinstance(taste, Taste) else Taste.load(taste)
        generic = self.generic or self.head
        head = corrected(generic, taste, strength)
        formula = self.formula.with_head(head, generic)
        if self.formula.measured:  # percentiles that were measured with a prompt follow the taste too
            calibration, terms = self.formula.measured
            moved = calibration.moved(self.head.scores, head.scores)
            formula = replace(formula, measured=(moved, terms) if moved else None)
        return replace(self, formula=formula, taste=taste, strength=strength)

    def for_audience(self, traits: Mapping[str, Any] | None = None, /, **named: Any) -> "Scorer":
        """Scores for people with these traits: each a value, a list, or a dict of weights."""
        head = audience.for_audience(self.head, {**(traits or {}), **named})
        return replace(self, formula=self.formula.with_head(head, None), taste=None)

    def distribution(self, images: Images) -> Tensor:
        """The share of the audience that would give each rating, as (images, bins)."""
        return audience.distribution(
            self.head, (each.embedding for each in embed(images, self.formula.readers[0]))
        )

    def divisiveness(self, images: Images) -> Tensor:
        """The standard deviation of the audience's ratings of each image, on their own scale."""
        return audience.divisiveness(self.head, self.distribution(images))

    def __repr__(self) -> str:
        name = f"{self.name} with a taste" if self.taste else self.name
        return f"Scorer({name!r}, device='{self.device}', precision={self.backbone.precision!r})"


_loading = threading.Lock()


@lru_cache(maxsize=8)
def _loaded(model: str, stamp: object, runtime: Runtime) -> Scorer:
    return _load(model, runtime)


def _load(model: str, runtime: Runtime) -> Scorer:
    return Scorer(formula_of(read_head(model, runtime.folders), runtime), Path(model).name)
