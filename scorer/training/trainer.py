"""Trains a calibrated scorer on some sources, by any recipe."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from ..audience.networks import HEADS
from ..audience.traits import Raters
from ..backbones.backbone import Backbone
from ..backbones.layout import Layout
from ..backbones.settings import plain_torch
from ..embedding.reader import Reader
from ..embedding.stages import Progress
from ..embedding.store import open_store
from ..errors import InputError
from ..heads.calibration import Calibration
from ..heads.head import Head
from ..heads.models import MODELS, default_model
from ..images.pixels import check_framing
from ..scorer import Scorer
from ..scoring.loader import read_head, runtime_of
from ..selection.policy import check_count
from ..storage.files import PathLike
from .curves import plot_curves
from .recipes.audiences import REGIMES, fit_audience
from .recipes.depths import fit_multidepth
from .recipes.descent import repeatable
from .recipes.fit import MIN_GAP, Fit, choices_within
from .recipes.mlp import EPOCHS, fit_published
from .sources.dataset import Dataset, Sources, read_dataset
from .sources.raters import read_raters
from .sources.splits import Split, split_dataset

RECIPES = ("multi-depth", "published", *HEADS)


@dataclass(frozen=True)
class Recipe:
    """How to fit a head. `train` describes the fields."""

    name: str = "multi-depth"
    seed: int = 0
    epochs: int = EPOCHS
    min_gap: float = MIN_GAP
    regime: str = "piaa"
    raters: Raters | None = None

    @classmethod
    def checked(
        cls,
        dataset: Dataset,
        recipe: str | None = None,
        *,
        raters: PathLike | None = None,
        traits: list[str] | None = None,
        columns: Mapping[str, str] | None = None,
        **settings: Any,
    ) -> "Recipe":
        name = (recipe or ("nima-trait" if raters or traits else "multi-depth")).lower()
        useful = {"published": ("epochs", "min_gap"), "multi-depth": ("min_gap",)}.get(
            name, ("epochs", "regime")
        )
        for setting in settings.keys() - {"seed", *useful} if name in RECIPES else ():
            raise InputError(f"The {name} recipe has no use for {setting}. Leave it out, or choose another.")
        made = cls(name, **settings)
        for what, value, known in (("recipe", name, RECIPES), ("regime", made.regime.lower(), REGIMES)):
            if value not in known:
                raise InputError(f"Unknown {what} {value!r}. Use one of: {', '.join(known)}.")
        check_count("epochs", made.epochs)
        if not 0 <= made.min_gap < 1:
            raise InputError(
                f"min_gap is a share of the ratings' range, from 0 to below 1, not {made.min_gap}."
            )
        if name not in HEADS:
            if raters or traits:
                raise InputError(
                    f"The {name} recipe has no use for traits. Choose one of: {', '.join(HEADS)}."
                )
            return made
        if dataset.choices or len(dataset.ratings) != 1:
            raise InputError(f"The {name} head learns from one table of ratings. Give it exactly one.")
        people = read_raters(dataset.ratings[0].rater, dataset.name, raters, traits, columns or {})
        return replace(made, regime=made.regime.lower(), raters=people)

    def fit(self, layout: Layout, dataset: Dataset, features: Tensor, split: Split) -> Fit:
        with repeatable(self.seed):
            if self.raters is not None:
                table, raters = dataset.ratings[0], self.raters
                return fit_audience(
                    layout, self.name, self.regime, table, raters, features, split, self.epochs
                )
            generator = torch.default_generator
            choices = {
                side: choices_within(dataset, mask, self.min_gap, generator)
                for side, mask in split.sides().items()
            }
            if self.name == "published":
                return fit_published(layout, features, choices, self.epochs)
            return fit_multidepth(layout, dataset, features, split, choices, generator)


@dataclass(frozen=True)
class Training:
    scorer: Scorer
    fit: Fit
    split: Split

    @property
    def metrics(self) -> dict[str, dict[str, float]]:
        return self.fit.metrics

    def save(self, path: PathLike) -> None:
        """Writes our head file, or the published layout if the name ends in .pt."""
        self.scorer.save(path)

    def plot(self, path: PathLike) -> None:
        plot_curves(self.fit, path)


def reader_for(
    model: str | None = None,
    device: str | None = None,
    precision: str = "exact",
    framing: str | None = None,
    store: PathLike | bool = True,
) -> Reader:
    """The reader for a model: its backbone and framing. A named model's head isn't downloaded."""
    name = model or default_model()
    if name in MODELS:
        spec, usual = MODELS[name].backbone, MODELS[name].framing
    else:
        head = read_head(name)
        spec, usual = head.backbone, head.framing
    backbone = Backbone.shared(spec, runtime_of(device, precision))
    return Reader(backbone, check_framing(framing or usual), open_store(store))


@plain_torch()
def train(
    sources: Sources,
    model: str | None = None,
    recipe: str | None = None,
    *,
    device: str | None = None,
    precision: str = "exact",
    framing: str | None = None,
    store: PathLike | bool = True,
    progress: Progress | None = None,
    **settings: Any,
) -> Training:
    """Fits a head to tables, databases or what `read_dataset` gave, and calibrates it.

    `model` says which backbone, and `framing` is kept in the head.
    `recipe` is one of RECIPES. The `settings` are `seed`,
    `epochs`, `min_gap` (between sampled pairs, as a share of the ratings' range) and, for
    audiences, `raters` (a table), `traits` (the columns to use), `columns` and `regime`.
    """
    dataset = read_dataset(sources, columns=settings.get("columns"))
    plan = Recipe.checked(dataset, recipe, **settings)
    split = split_dataset(dataset, plan.seed)
    reader = reader_for(model, device, precision, framing, store)
    features = dataset.features(reader, progress)
    fit = plan.fit(reader.backbone.spec.layout, dataset, features, split)
    notes = {
        "recipe": plan.name,
        "seed": plan.seed,
        "metrics": fit.metrics,
        "history": fit.history,
        **fit.chosen,
    }
    # Through float32, so that the scorer gives what its saved file will.
    head = Head(reader.backbone.spec, fit.head.float(), notes=notes, framing=reader.framing)
    head = replace(head, calibration=Calibration.of(head.scores(features), features))
    return Training(Scorer.of(head, device, precision).with_store(store), fit, split)
