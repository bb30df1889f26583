"""From a person's images to a taste, and from a taste to a scorer."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..backbones.layout import PARTS
from ..errors import FailedImageWarning, InputError
from ..heads.headfile import Model
from ..images.inputs import Images, Item, items_of
from ..scorer import Progress, Scorer
from ..storage.files import PathLike
from .head import Correction, TasteHead
from .kernel import Kernel
from .picks import Kind, Pick, Picks, check_pick_count
from .posterior import SLOPE, Posterior, score_scale
from .taste import Report, Taste

MAX_STRENGTH = 2.0


@dataclass(frozen=True)
class Fitted:
    """One person's picks, over one generic head."""

    kernel: Kernel
    points: Tensor
    posterior: Posterior
    centre: float
    spread: float

    @classmethod
    def of(cls, picks: Picks, generic: Tensor, quantiles: Tensor | None) -> "Fitted":
        """`generic` are the head's scores for the picks' images, and `quantiles` its calibration."""
        kernel = Kernel(picks.features.shape[1] // PARTS).fit(picks.features)
        points = kernel.points(picks.features)
        centre, spread = score_scale(generic, quantiles)
        return cls(kernel, points, Posterior(picks, points, (generic - centre) / spread), centre, spread)

    @classmethod
    def over(cls, picks: Picks, model: Model) -> "Fitted":
        quantiles = model.calibration.quantiles if model.calibration else None
        return cls.of(picks, model.scores(picks.features), quantiles)

    def opinion(self, features: Tensor, generic: Tensor) -> Tensor:
        return self.posterior.opinion(self.kernel.points(features), (generic - self.centre) / self.spread)


def learn_taste(
    scorer: Scorer,
    liked: Images,
    disliked: Images,
    pairs: Iterable[tuple[Any, Any]] | None,
    ratings: Iterable[tuple[Any, float]] | Mapping[Any, float] | None,
    extend: Taste | None,
    progress: Progress | None,
) -> Taste:
    items: list[Item] = []
    picks: list[Pick] = []

    def add(kind: Kind, value: float, *named: Item) -> None:
        picks.append((kind, len(items), len(items) + len(named) - 1, value))
        items.extend(named)
        check_pick_count(len(picks))

    for images, value in ((liked, 1.0), (disliked, -1.0)):
        for item in items_of([] if images is None else images):
            add(Kind.LIKE, value, item)
    for winner, loser in _twos(pairs, "pairs", "(winner, loser)"):
        add(Kind.PAIR, 1.0, _one(winner), _one(loser))
    for image, rating in _twos(
        ratings.items() if isinstance(ratings, Mapping) else ratings, "ratings", "(image, number)"
    ):
        add(Kind.RATING, _rating(rating), _one(image))
    return _extended(scorer, extend, items, picks, progress)


def prefer(
    scorer: Scorer, images: Images, chosen: int, extend: Taste | None, progress: Progress | None = None
) -> Taste:
    """One image won its batch. That replaces any earlier winner of the same batch."""
    items = list(items_of(images))
    if len(items) < 2 or not 0 <= chosen < len(items):
        raise InputError(f"Can't prefer image {chosen} of {len(items)}. Give two or more; they count from 0.")
    picks = [(Kind.PAIR, chosen, other, 1.0) for other in range(len(items)) if other != chosen]
    return _extended(scorer, extend, items, picks, progress, afresh=True)


def merge(scorer: Scorer, older: Taste, newer: Taste) -> Taste:
    """One person's picks from both; where they disagree, the newer counts."""
    for taste in (older, newer):
        taste.check_backbone(scorer.model.spec)
    return taste_of(scorer, older.picks.extended(newer.picks.features, newer.picks.listed()))


def taste_of(scorer: Scorer, picks: Picks) -> Taste:
    report = Report(len(picks))
    if picks:
        personal, generic = Fitted.over(picks, _generic(scorer).model).posterior.held_out()
        if len(personal):
            right = [
                float(((leads.round(decimals=9).sign() + 1) / 2).mean()) for leads in (personal, generic)
            ]
            report = Report(len(picks), len(personal), *right)
    return Taste(scorer.model.spec, ((1.0, picks),), report)


def with_taste(scorer: Scorer, taste: Taste | PathLike, strength: float) -> Scorer:
    taste = taste if isinstance(taste, Taste) else Taste.load(taste)
    generic = _generic(scorer)
    taste.check_backbone(generic.model.spec)
    if not 0 <= strength <= MAX_STRENGTH:
        raise InputError(f"strength runs from 0 to {MAX_STRENGTH:g}, not {strength}.")
    members = [(weight * strength, picks) for weight, picks in taste.members if picks and strength]
    model = _corrected(generic.model, members) if members else generic.model
    name = f"{generic.name} with a taste"
    return replace(scorer, model=model, name=name, taste=taste, generic=generic)


def _corrected(model: Model, members: Sequence[tuple[float, Picks]]) -> Model:
    """It has no calibration: a taste moves scores, so the generic percentiles would be wrong."""
    head = TasteHead(model.spec.width, model.head.describe(), [len(picks.features) for _, picks in members])
    head.generic = model.head
    for (weight, picks), correction in zip(members, head.corrections, strict=True):
        assert isinstance(correction, Correction)
        fitted = Fitted.over(picks, model)
        # Dividing by the prior slope puts the opinion back on the generic head's own scale.
        correction.kernel, correction.points = fitted.kernel, fitted.points
        correction.weights = (fitted.posterior.weights * weight * fitted.spread / SLOPE).float()
        correction.leaning = (fitted.posterior.leaning * weight * fitted.spread).float()
        extra = weight * (fitted.posterior.slope / SLOPE - 1)
        head.gain += extra
        head.offset -= extra * fitted.centre
    return Model(model.spec, head)


def _generic(scorer: Scorer) -> Scorer:
    return scorer.generic or scorer


def _extended(
    scorer: Scorer,
    taste: Taste | None,
    items: list[Item],
    picks: list[Pick],
    progress: Progress | None,
    afresh: bool = False,
) -> Taste:
    taste = Taste.empty(scorer.model.spec) if taste is None else taste
    taste.check_backbone(scorer.model.spec)
    known = taste.picks
    features = np.zeros((len(items), known.features.shape[1]), np.float32)
    real = set()
    for job in scorer.embed(items, progress):
        features[job.position] = job.result().views.mean(axis=0)
        if not job.result().state:
            real.add(job.position)
        else:
            warnings.warn(
                f"{job.item.name(job.position)} failed ({job.result().state.problem}), so it "
                "teaches nothing.",
                FailedImageWarning,
                stacklevel=4,
            )
    usable = [pick for pick in picks if pick[1] in real and pick[2] in real]
    return taste_of(scorer, known.extended(torch.from_numpy(features), usable, afresh))


def _twos(values: Iterable[Any] | None, name: str, form: str) -> Iterable[Any]:
    for value in [] if values is None else values:
        if isinstance(value, (str, bytes)) or not hasattr(value, "__len__") or len(value) != 2:
            raise InputError(
                f"{name} is a list of {form}, but holds a {type(value).__name__}. Write [{form}]."
            )
        yield value


def _one(image: Images) -> Item:
    items = list(items_of(image))
    if len(items) != 1:
        raise InputError(
            f"A pair or rating names one image in each place, not {len(items)}. List them apart."
        )
    return items[0]


def _rating(value: Any) -> float:
    try:
        rating = float(value)
    except (TypeError, ValueError):
        rating = math.nan
    if not math.isfinite(rating):
        raise InputError(f"A rating must be a number, not {value!r}. Leave out images that have none.")
    return rating
