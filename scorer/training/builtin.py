"""Rebuilds the heads that ship in the package, from human ratings."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from ..backbones.siglip_text import TextTower
from ..embedding.reader import Reader
from ..heads.calibration import Calibration
from ..heads.head import Head
from ..heads.headfile import write_head
from ..heads.models import MATCH_HEAD, MODELS
from ..scoring.prompt import prompt_vectors
from .recipes.experts import Experts, Material, fit_experts
from .recipes.match import fit_match
from .sources.dataset import Dataset, read_dataset
from .trainer import reader_for

SHIPPED = ("siglip2-base", "dinov2-small")
# The screenshots show that flat colour and lettering can be sound.
SETS = {
    "generations": "ratings.csv",
    "photos": "ratings.csv",
    "paintings": "ratings.csv",
    "websites": "pairs.csv",
}
SOUND = 2.5  # the middle of the generations' scale; percentiles are against those rated this or more
_WORDS = [
    ("a beautiful picture", "an ugly picture"),
    ("a masterpiece", "a failed attempt"),
    ("a high quality image", "a low quality image"),
    ("a sharp, detailed image", "a blurry image"),
    ("a stunning work of art", "a crude, amateurish work of art"),
    ("a well composed picture", "a badly composed picture"),
    ("a clean, flawless image", "a distorted, glitchy image"),
    ("correct anatomy, natural faces and hands", "deformed anatomy, mangled faces and hands"),
    ("a professional illustration", "a bad illustration"),
    ("an award-winning photograph", "a terrible photograph"),
    ("a coherent, convincing scene", "a garbled, incoherent mess"),
    ("pleasing colours and light", "garish colours and dull light"),
]
_NOTES = {
    "data": "Generations rated in AGIQA-3K (Li et al. 2023), OASIS photographs rated in Brielmann and Pelli "
    "2019, paintings rated in Sidhu et al. 2018, and screenshots from Calista (Delitzas et al. 2023). "
    "No generator newer than 2023.",
    "terms": "AGIQA-3K and Calista are MIT. OASIS is open for research use. The ratings of the photographs "
    "and paintings have no licence file.",
}


@dataclass(frozen=True)
class RatedSets:
    """The four sets of ratings, as one model sees them."""

    dataset: Dataset
    reader: Reader
    material: Material
    means: Tensor  # on each set's own scale
    words: Tensor | None
    texts: Tensor | None  # the vector of each generation's prompt, where the backbone can read

    @classmethod
    def read(cls, data: Path, model: str) -> "RatedSets":
        dataset = read_dataset(
            [data / name / table for name, table in SETS.items()],
            groups=[data / name / "images.csv" for name in SETS],
        )
        count, reader = len(dataset), reader_for(model)
        with tqdm(total=count, unit=" images", disable=None) as bar:
            features = dataset.features(reader, bar.update)
        by_set = torch.stack(
            [
                *(table.means(count).float() for table in dataset.ratings),
                dataset.choices[0][1].win_shares(count),
            ]
        )
        source = by_set.isfinite().byte().argmax(dim=0)
        standard = torch.stack([(row - row.nanmean()) / row[row.isfinite()].std() for row in by_set])
        folds = torch.tensor([int(dataset.folds[image]) for image in range(count)])
        material = Material(features, standard.nansum(dim=0), source, folds, dataset.prompts)
        words = texts = None
        if reader.backbone.spec.prompt_weight:
            tower = TextTower.shared(reader.backbone.runtime)
            good, bad = (
                tower.vectors([tower.tokens(text) for text in side]) for side in zip(*_WORDS, strict=True)
            )
            words = (good - bad).mean(dim=0)
            prompts = [dataset.prompts[image] for image in range(int((source == 0).sum()))]
            texts = torch.stack([pieces.mean(dim=0) for pieces in prompt_vectors(tower, prompts)])
        return cls(dataset, reader, material, by_set.nansum(dim=0), words, texts)

    @property
    def sound(self) -> Tensor:
        return (self.material.source == 0) & (self.means >= SOUND)

    def experts(self, used: Tensor) -> Experts:
        return fit_experts(self.reader.backbone.spec.layout, self.material, used, self.words)

    def quality_head(self, experts: Experts) -> Head:
        # From scores of unseen images, which spread as a user's will.
        rows = self.sound & experts.held_out.isfinite()
        calibration = Calibration.of(experts.held_out[rows] * experts.sharpness, self.material.features[rows])
        return Head(self.reader.backbone.spec, experts.head, calibration, _NOTES, self.reader.framing)

    def match_head(self, experts: Experts) -> Head:
        assert self.texts is not None
        spec, rows = self.reader.backbone.spec, experts.held_out.isfinite().nonzero()[:, 0]
        features, texts, sound = self.material.features[rows], self.texts[rows], self.sound[rows]
        module = fit_match(spec.layout, experts, features, texts, sound)
        typical = module(torch.cat([features, module.direction(texts)], dim=1)[sound])
        return Head(spec, module, Calibration.of(typical), _NOTES, self.reader.framing)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"the folder with {', '.join(SETS)}")
    parser.add_argument(
        "--to", type=Path, default=MATCH_HEAD.parent, help="a folder (default: the package's own)"
    )
    options = parser.parse_args()
    for model in SHIPPED:
        ratings = RatedSets.read(options.data, model)
        experts = ratings.experts(torch.ones(len(ratings.dataset), dtype=torch.bool))
        heads = {MODELS[model].head.name: ratings.quality_head(experts)}
        if ratings.texts is not None:
            heads[MATCH_HEAD.name] = ratings.match_head(experts)
        for name, head in heads.items():
            write_head(head, options.to / name)
            print(f"Wrote {options.to / name}")


if __name__ == "__main__":
    main()
