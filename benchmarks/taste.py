"""How well a taste predicts one real rater, for each number and kind of picks.

The first 120 raters of each set are reported; --tuning takes others, on whom the constants
were chosen. The generic head is a ridge fitted to the other set: on all twelve blocks of
DINOv2, or on the features of any other model.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import timm
import torch
from numpy.random import Generator
from PIL import Image
from platformdirs import user_cache_path
from ratings import MODEL, parser, read_set
from torch import Tensor

from dino_aesthetic.backbones.layout import Layout
from dino_aesthetic.display.plots import figure
from dino_aesthetic.labelling.pairs import Choice, Chooser, picks_of
from dino_aesthetic.taste.learner import Fitted
from dino_aesthetic.taste.picks import Kind, Pick, Picks
from dino_aesthetic.training import Dataset
from dino_aesthetic.training.metrics import srocc
from dino_aesthetic.training.sources.splits import given_folds
from dino_aesthetic.training.trainer import reader_for

COUNTS = (1, 3, 10, 30, 100)
CHOICES = (10, 25, 50, 75, 100)
KINDS = ("ratings", "pairs", "liked and disliked", "liked only", "disliked only")


@dataclass(frozen=True)
class Rater:
    """The images that one person rated, in a random order."""

    layout: Layout
    features: Tensor
    generic: Tensor
    ratings: Tensor
    calibration: Tensor

    def predicts(self, picks: list[Pick], unseen: Tensor) -> tuple[float, float]:
        """The SROCC of the taste and of the generic head."""
        made = Picks(self.layout, self.features, {pick[:3]: pick[3] for pick in picks})
        fitted = Fitted.of(made.compact(), self.generic[made.images()], self.calibration)
        opinion = fitted.opinion(self.features[unseen], self.generic[unseen])
        return srocc(opinion, self.ratings[unseen]), srocc(self.generic[unseen], self.ratings[unseen])

    def choose(self, left: int, right: int) -> Choice:
        first, second = self.ratings[left], self.ratings[right]
        if first == second:
            return left, right, "both_good" if first > self.ratings.mean() else "both_bad"
        return left, right, "left" if first > second else "right"


def twelve_blocks(dataset: Dataset, name: str) -> Tensor:
    """The class token, patch mean and patch deviation of every block, straight from timm."""
    cache = user_cache_path("dino-aesthetic", False, ensure_exists=True) / f"benchmark-{name}.pt"
    known: dict[str, Tensor] = torch.load(cache, weights_only=True) if cache.exists() else {}
    model = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=224).eval()
    transform = timm.data.create_transform(224, crop_pct=1.0, interpolation="bicubic")
    for path, key in zip(dataset.paths, dataset.keys, strict=True):
        if key.hex() not in known:
            pixels = transform(Image.open(path).convert("RGB"))[None]
            blocks = model.forward_intermediates(
                pixels, norm=True, return_prefix_tokens=True, output_fmt="NLC", intermediates_only=True
            )
            known[key.hex()] = torch.cat(
                [
                    part
                    for patches, prefix in blocks
                    for part in (prefix[0, 0], patches[0].mean(0), patches[0].std(0, correction=0))
                ]
            )
    torch.save(known, cache)
    return torch.stack([known[key.hex()] for key in dataset.keys]).double()


def ridge(seen: Tensor, ratings: Tensor, asked: Tensor) -> Tensor:
    seen, asked = ((rows - seen.mean(0)) / seen.std(0) / seen.shape[1] ** 0.5 for rows in (seen, asked))
    scores: Tensor = (
        asked @ seen.T @ torch.linalg.solve(seen @ seen.T + torch.eye(len(seen)), ratings - ratings.mean())
    )
    return scores


def raters_of(
    layout: Layout,
    dataset: Dataset,
    features: Tensor,
    generic: Tensor,
    calibration: Tensor,
    which: slice,
    draws: int,
) -> Iterator[tuple[Rater, Generator]]:
    table, random = dataset.ratings[0], np.random.default_rng(0)
    names = np.array(table.rater)
    for name in list(dict.fromkeys(table.rater))[which]:
        for _ in range(draws):
            rows = random.permutation(np.flatnonzero(names == name))
            yield (
                Rater(
                    layout,
                    features[table.image[rows]],
                    generic[table.image[rows]],
                    table.value[rows],
                    calibration,
                ),
                random,
            )


def picks_by(rater: Rater, kind: str, count: int, random: Generator) -> tuple[list[Pick], Tensor]:
    """Picks, and the images to test on. Picks other than ratings come from the first 120 images."""
    ratings, images = rater.ratings.tolist(), torch.arange(len(rater.ratings))
    if kind == "ratings":
        return [(Kind.RATING, image, image, ratings[image]) for image in range(count)], images[count:]
    if kind == "pairs":
        pairs = (random.choice(120, 2, replace=False).tolist() for _ in range(20 * count))
        return picks_of([rater.choose(a, b) for a, b in pairs if ratings[a] != ratings[b]][:count]), images[
            120:
        ]
    middle = float(np.mean(ratings[:120]))
    picks: list[Pick] = [
        (Kind.LIKE, image, image, 1.0 if ratings[image] > middle else -1.0) for image in range(120)
    ]
    unwanted = {"liked only": -1, "disliked only": 1}.get(kind)
    return [pick for pick in picks if pick[3] != unwanted][:count], images[120:]


def learning_curves(raters: list[tuple[Rater, Generator]]) -> dict[str, np.ndarray]:
    """By kind, (counts, 2): the mean SROCC of the taste, and of the generic head on the same images."""
    curves = {}
    for kind in KINDS:
        trials = (
            [(rater, *picks_by(rater, kind, count, random)) for rater, random in raters] for count in COUNTS
        )
        curves[kind] = np.array(
            [
                np.nanmean([rater.predicts(picks, unseen) for rater, picks, unseen in each if picks], axis=0)
                for each in trials
            ]
        )
    return curves


def choice_curves(raters: list[tuple[Rater, Generator]]) -> dict[str, np.ndarray]:
    found: dict[str, list[list[float]]] = {"chosen pairs": [], "random pairs": []}
    for rater, random in raters:
        chooser, chosen = Chooser(rater.layout, rater.features[:120], rater.generic[:120]), list[Choice]()
        while len(chosen) < CHOICES[-1] and (pair := chooser.next_pair(chosen)):
            chosen.append(rater.choose(*pair))
        drawn = [rater.choose(*random.choice(120, 2, replace=False).tolist()) for _ in chosen]
        unseen = torch.arange(120, len(rater.ratings))
        for results, choices in zip(found.values(), (chosen, drawn), strict=True):
            results.append([rater.predicts(picks_of(choices[:count]), unseen)[0] for count in CHOICES])
    return {name: np.nanmean(results, axis=0) for name, results in found.items()}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--tuning", action="store_true", help="use raters 121 to 240")
    arguments.add_argument("--model", default=MODEL)
    arguments.add_argument("--plot", type=Path)
    options = arguments.parse_args()
    torch.set_grad_enabled(False)
    which = slice(120, 240) if options.tuning else slice(120)
    reader = reader_for(options.model)
    layout = reader.backbone.spec.layout
    sets = {name: read_set(options.data, name) for name in ("photos", "paintings")}
    blocks = {
        name: twelve_blocks(dataset, name) if options.model == MODEL else dataset.features(reader).double()
        for name, dataset in sets.items()
    }
    means = {name: dataset.ratings[0].means(len(dataset)) for name, dataset in sets.items()}
    curves, choices = {}, {}
    for name, other in zip(sets, reversed(sets), strict=True):
        features = sets[name].features(reader)
        generic = ridge(blocks[other], means[other], blocks[name])
        calibration = ridge(blocks[other], means[other], blocks[other])
        raters = list(raters_of(layout, sets[name], features, generic, calibration, which, 3))
        curves[name], choices[name] = learning_curves(raters), choice_curves(raters[::3])
        # A head that already suits these people is the harder one not to spoil.
        strong = torch.zeros_like(generic)
        for fold in given_folds(sets[name]):
            strong[fold] = ridge(blocks[name][~fold], means[name][~fold], blocks[name][fold])
        over_strong = learning_curves(list(raters_of(layout, sets[name], features, strong, strong, which, 3)))
        for title, found in (("the other set", curves[name]), ("this set's other images", over_strong)):
            print(f"{name}, generic head from {title}: SROCC (gain over generic) after {COUNTS} picks")
            for kind, curve in found.items():
                print(f"  {kind:20}", *(f"{ours:.3f} ({ours - theirs:+.3f})" for ours, theirs in curve))
        for kind, curve in choices[name].items():
            print(
                f"{name}, {kind}, after {CHOICES} choices:", *(f"{value:.3f}" for value in curve), flush=True
            )
    if options.plot:
        with figure(options.plot, 3, (12, 3.8)) as axes:
            for axis, name in zip(axes, sets, strict=False):
                for kind, curve in curves[name].items():
                    axis.plot(COUNTS, curve[:, 0], marker=".", label=kind)
                axis.plot(COUNTS, curves[name]["ratings"][:, 1], "k:", label="generic head")
                axis.set(xscale="log", title=name, xlabel="picks", ylabel="mean SROCC")
                axis.set_xticks(COUNTS, map(str, COUNTS))
                for kind, curve in choices[name].items():
                    axes[2].plot(
                        CHOICES,
                        curve,
                        "-" if "chosen" in kind else "--",
                        color="k" if name == "photos" else "grey",
                        label=f"{name}, {kind}",
                    )
            axes[2].set(title="labelling", xlabel="choices")
            axes[0].legend(frameon=False)
            axes[2].legend(frameon=False)


if __name__ == "__main__":
    main()
