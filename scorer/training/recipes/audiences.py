"""Trains audience heads on whole groups (GIAA), random subgroups (sGIAA) or people (PIAA)."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from ...audience.head import AudienceHead
from ...audience.histograms import distance, group_means, histograms_of, levels_of
from ...audience.traits import Raters, Traits
from ...backbones.layout import Layout
from ...heads.modules import Standardiser
from ..metrics import srocc
from ..sources.dataset import Ratings
from ..sources.splits import Split
from .descent import Row, descend
from .fit import Fit
from .ridge import prior

REGIMES = ("giaa", "sgiaa", "piaa")
# The sizes and rates below were compared on one fold of the photos.
_COMPONENTS = 384  # more fit no better, and make the file larger
_REFERENCES = 512  # images kept for percentiles, which they give to about two points
_STEPS, _BATCH = 100, 512  # an epoch, which is the same work for any amount of data
_LEARNING_RATE, _WEIGHT_DECAY = 3e-3, 0.1
_NOISE = 7.0  # added to the components, over the root of the number of images; it acts as a ridge
_MEASURED = 10_000  # examples of each side
_HIDDEN_TRAITS = 0.15  # how often training leaves a trait out; more blurs the differences between people


@dataclass(frozen=True)
class Examples:
    image: Tensor
    code: Tensor  # rows of `codes`
    codes: Tensor
    histogram: Tensor


def examples(regime: str, image: Tensor, rater: Tensor, histogram: Tensor, codes: Tensor) -> Examples:
    """An example for each rating, or for each image with all or a random two or more of its raters."""
    if regime == "piaa":
        return Examples(image, rater, codes, histogram)
    images, group, sizes = image.unique(return_inverse=True, return_counts=True)
    rows = torch.arange(len(image))
    if regime == "sgiaa":
        shuffled = (group + torch.rand(len(group), dtype=torch.float64)).argsort()
        place = rows - (sizes.cumsum(dim=0) - sizes)[group[shuffled]]
        wanted = 2 + (torch.rand(len(sizes)) * (sizes - 1)).long()
        rows = shuffled[place < wanted[group[shuffled]]]
    mean_codes = group_means(group[rows], rater[rows], codes, len(images))
    return Examples(
        images, torch.arange(len(images)), mean_codes, group_means(group[rows], rows, histogram, len(images))
    )


def fit_audience(
    layout: Layout,
    network: str,
    regime: str,
    table: Ratings,
    raters: Raters,
    features: Tensor,
    split: Split,
    epochs: int,
) -> Fit:
    head = _new_head(layout, network, table, raters, features, split.train | split.val)
    components = head.components(features)
    head.reference = components[torch.randperm(len(components))[: len(head.reference)]]
    codes = head.traits.codes(raters)
    histogram = histograms_of(table.value, head.levels.double())
    everyone = group_means(table.image, torch.arange(len(histogram)), histogram, len(features))
    with torch.no_grad():
        head.network.logits.bias.copy_((histogram[split.train[table.image]].mean(dim=0) + 1e-3).log())
    noise = _NOISE / float(split.train.sum()) ** 0.5

    def draw(side: Tensor, how: str) -> Examples:
        rows = side[table.image]
        return examples(how, table.image[rows], raters.of_rows[rows], histogram[rows], codes)

    def loss(batch: Examples, rows: Tensor, training: bool) -> tuple[Tensor, Tensor]:
        image, code, target = batch.image[rows], batch.codes[batch.code[rows]], batch.histogram[rows]
        inputs = components[image]
        if training:
            inputs = inputs + noise * torch.randn_like(inputs)
            # Users leave traits out, so the network must know what that looks like.
            hidden = torch.rand(len(rows), len(head.traits.sizes)) < _HIDDEN_TRAITS
            code = code.where(
                ~hidden.repeat_interleave(torch.tensor(head.traits.sizes).long(), dim=1), head.population
            )
        predicted, scores = head.predict(inputs, code)
        if head.network.gives_audience_histogram:
            return distance(predicted, target).mean(), scores
        error = F.mse_loss(scores / head.spread, target @ head.levels / head.spread)
        return distance(predicted, everyone[image]).mean() + error, scores

    def losses() -> Iterator[Tensor]:
        for step in range(_STEPS):
            if step == 0 or (regime == "sgiaa" and step % 10 == 0):
                batch = draw(split.train, regime)
            yield loss(batch, torch.randint(len(batch.image), (_BATCH,)), True)[0]

    measured = {side: draw(mask, regime) for side, mask in split.sides().items()}
    samples = {side: torch.randperm(len(batch.image))[:_MEASURED] for side, batch in measured.items()}

    def measure(side: str) -> Row:
        with torch.no_grad():
            value, scores = loss(measured[side], samples[side], False)
        return {
            "loss": float(value),
            "SROCC": srocc(scores, measured[side].histogram[samples[side]] @ head.levels),
        }

    history, best = descend(
        head.network, losses, measure, epochs, _LEARNING_RATE, _WEIGHT_DECAY, "val_loss", anneal=True
    )
    metrics = {side: measure(side) for side in measured}
    return Fit(head.eval(), metrics, history, best, {"regime": regime, "epoch": best + 1})


def _new_head(
    layout: Layout, network: str, table: Ratings, raters: Raters, features: Tensor, used: Tensor
) -> AudienceHead:
    traits = Traits([]) if network == "nima" else Traits.of(raters)
    ratings = table.value[used[table.image]]
    levels = levels_of(ratings)
    count = min(_COMPONENTS, int(used.sum()) - 1)
    head = AudienceHead(
        layout, network, traits.described, count, len(levels), min(_REFERENCES, len(features))
    )
    head.levels, head.spread = levels.float(), ratings.std().float()
    head.audience, head.population = traits.code({}), traits.code({})
    head.standardiser = Standardiser(layout).fit(features[used])
    scale = torch.stack([prior(layout, emphasis, 1.0) for emphasis in layout.emphases]).mean(dim=0).sqrt()
    sample = features[used][torch.randperm(int(used.sum()))[:5000]]
    directions = torch.svd_lowrank(head.standardiser(sample) * scale, q=count)[2]
    # Not whitened: weak directions stay weak, which is most of the regularisation.
    head.projection = scale[:, None] * directions * 10
    return head
