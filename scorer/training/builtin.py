"""Rebuilds the head that ships with dinov2-small, from human ratings and synthetic damage."""

import argparse
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from tqdm import tqdm

from ..backbones.transformer import linear
from ..embedding.reader import Reader
from ..embedding.stages import embed
from ..heads.calibration import Calibration
from ..heads.head import Head
from ..heads.headfile import write_head
from ..heads.models import MODELS
from ..heads.modules import GuardedHead, LinearHead
from .damage import KINDS, damage, harmless, kinds_for
from .recipes.descent import descend, repeatable
from .recipes.multidepth import held_out_sharpness, wanted_leads
from .recipes.ridge import prior, solve
from .sources.dataset import Dataset, read_dataset
from .sources.pairs import Pairs
from .sources.splits import given_folds
from .trainer import reader_for

MODEL = MODELS["dinov2-small"]
LAYOUT = MODEL.backbone.layout
SPOILED_EACH, SOUND_EACH = 9, 2  # copies of each image
_DETECTORS, _COMPONENTS = 64, 512


@dataclass(frozen=True)
class Material:
    """Rows of `features` are the originals, then copies; the other tensors describe every row."""

    dataset: Dataset
    features: Tensor
    original: Tensor  # the row that it was made from, or its own
    kind: Tensor  # of damage, by its place in KINDS; -1 for none
    folds: list[Tensor]  # masks over the originals


def gather(data: Path, reader: Reader) -> Material:
    # Screenshots have no say in beauty. They show the detector that flat colour and text can be sound.
    sources = {"photos": "ratings.csv", "paintings": "ratings.csv", "websites": "pairs.csv"}
    dataset = read_dataset(
        [data / name / table for name, table in sources.items()],
        groups=[data / name / "images.csv" for name in sources],
    )
    dataset.choices.clear()
    original, kind = list(range(len(dataset))), [-1] * len(dataset)

    def copies() -> Iterator[Image.Image]:
        for row, (path, key) in enumerate(
            zip(tqdm(dataset.paths, unit=" images", disable=None), dataset.keys, strict=True)
        ):
            with Image.open(path) as picture:
                for name, random in kinds_for(key, SPOILED_EACH):
                    kind.append(list(KINDS).index(name))
                    yield damage(picture, name, random)
                for number in range(SOUND_EACH):
                    kind.append(-1)
                    yield harmless(picture, key, number)
            original.extend([row] * (SPOILED_EACH + SOUND_EACH))

    made = [torch.from_numpy(each.embedding.views) for each in embed(copies(), reader)]
    features = torch.cat([dataset.features(reader), *made])
    return Material(dataset, features, torch.tensor(original), torch.tensor(kind), given_folds(dataset))


def fit_builtin(material: Material, used: Tensor, left_out: int | None = None) -> GuardedHead:
    """On the `used` originals and their copies, less one kind of damage if it is `left_out`."""
    rows = used[material.original] & (material.kind != (-2 if left_out is None else left_out))
    with repeatable(0):
        head = GuardedHead(LAYOUT, _DETECTORS)
        head.beauty, sharpness = fit_beauty(material, used, rows)
        head.penalty_scale = torch.tensor(sharpness)
        _fit_detectors(head, material.features[rows], material.kind[rows] >= 0)
    return head.eval().requires_grad_(False)


def fit_beauty(material: Material, used: Tensor, rows: Tensor) -> tuple[LinearHead, float]:
    """The ratings, with a nudge from the copies among `rows`; and the log-odds of one deviation."""
    head, count = LinearHead(LAYOUT), len(material.dataset)
    inputs = head.standardiser.fit(material.features[:count][used])(material.features)
    # Late depths, and this penalty, carried over best between photos and paintings.
    priors = prior(LAYOUT, "late depths", 0.3)[:, None]
    rated = wanted_leads(material.dataset, used, torch.default_generator)
    folds = [fold & used for fold in material.folds if (fold & used).any()]
    unseen = inputs[:count] @ solve(inputs[:count], [rated.within(~fold) for fold in folds], priors)[:, :, 0]
    sharpness = held_out_sharpness(material.dataset, folds, unseen, torch.default_generator)

    copies = rows[count:].nonzero()[:, 0] + count
    spoiled = material.kind[copies] >= 0
    # Only a nudge: made to reject damage alone, a linear head loses 0.06 SROCC on the ratings.
    nudges = Pairs(material.original[copies], copies, spoiled * 0.8, torch.where(spoiled, 0.003, 0.5))
    head.weight = solve(inputs, [Pairs.join([rated, nudges])], priors)[:, 0, 0] * sharpness
    return head, sharpness


def _fit_detectors(head: GuardedHead, features: Tensor, spoiled: Tensor) -> None:
    """Whitening and noise make them lean on many faint signs of damage, which carry to new kinds."""
    scale = prior(LAYOUT, "all depths", 1.0).sqrt()
    inputs = head.standardiser.fit(features)(features) * scale
    _, strengths, directions = torch.svd_lowrank(inputs, _COMPONENTS)
    projection = (directions / strengths**0.7).T.contiguous()
    components = linear(inputs, projection)
    gain = 10 / components.square().sum(dim=1).mean().sqrt()
    sides = [components[mask] * gain for mask in (~spoiled, spoiled)]
    layer = nn.Linear(_COMPONENTS, _DETECTORS)

    def loss(sound: Tensor, damaged: Tensor) -> Tensor:
        first, second = (layer(side).logsumexp(dim=1) - math.log(_DETECTORS) for side in (sound, damaged))
        # A sound image taken for spoiled is the costlier mistake.
        return 4 * F.softplus(first).mean() + F.softplus(-second).mean()

    def losses() -> Iterator[Tensor]:
        for _ in range(100):
            yield loss(
                *(
                    side[torch.randint(len(side), (128,))] + 0.35 * torch.randn(128, _COMPONENTS)
                    for side in sides
                )
            )

    descend(layer, losses, dict, 15, 1e-2, 0.05, anneal=True)
    head.detectors.weight.data = layer.weight.detach() @ projection * gain * scale
    head.detectors.bias.data = layer.bias.detach() - math.log(_DETECTORS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with photos, paintings and websites")
    parser.add_argument("--output", "-o", type=Path, default=MODEL.head)
    options = parser.parse_args()
    material = gather(options.data, reader_for("dinov2-small"))
    head = fit_builtin(material, torch.ones(len(material.dataset), dtype=torch.bool))
    rated = torch.cat([table.image for table in material.dataset.ratings]).unique()
    notes = {
        "data": "OASIS photographs rated in Brielmann and Pelli 2019, paintings rated in Sidhu et al. 2018, "
        "and screenshots from Calista (Delitzas et al. 2023), with synthetic damage. No generated images.",
        "terms": "OASIS is open for research use; neither set of ratings has a licence file; Calista is MIT.",
    }
    write_head(
        Head(MODEL.backbone, head, Calibration.of(head(material.features[rated])), notes), options.output
    )
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
