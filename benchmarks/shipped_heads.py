"""The recipes of the shipped heads, on images, generators and sets that they were not fitted to.

Their constants were chosen on folds 0 to 2, so folds 3 and 4 are given apart as well.
"""

import csv
from pathlib import Path

import numpy as np
import torch
from damage import KINDS, damage
from PIL import Image
from ratings import parser
from torch import Tensor

from dino_aesthetic.embedding.stages import embed
from dino_aesthetic.heads.head import Head
from dino_aesthetic.training import read_dataset
from dino_aesthetic.training.batches import batches_of, gain, rated_accuracy
from dino_aesthetic.training.builtin import SETS, SHIPPED, RatedSets
from dino_aesthetic.training.metrics import srocc

GAP = 0.25  # on the generations' scale of 0 to 5
SPOILED = {"generations": 40, "photos and paintings": 16}  # originals, from folds 3 and 4


class Study:
    def __init__(self, data: Path, model: str) -> None:
        self.sets = RatedSets.read(data, model)
        self.material, self.means = self.sets.material, self.sets.means
        self.generated = self.material.source == 0
        with (data / "generations" / "images.csv").open(encoding="utf-8") as file:
            named = {Path(row["image"]).name: row["generator"] for row in csv.DictReader(file)}
        self.generator = np.array([named.get(path.name, "") for path in self.sets.dataset.paths])
        self.sd15 = torch.from_numpy(self.generator == "sd1.5")
        self.folds = [self.material.fold == fold for fold in range(5)]
        self.fits = [self.sets.experts(~fold) for fold in self.folds]
        self.heads = [self.sets.quality_head(fit) for fit in self.fits]
        self.scores = torch.zeros(len(self.means))
        for fold, head in zip(self.folds, self.heads, strict=True):
            self.scores[fold] = head.scores(self.material.features[fold]).float()
        self.scopes = {"all folds": self.material.fold >= 0, "folds 3 and 4": self.material.fold >= 3}

    def picks(self, scores: Tensor, truth: Tensor, rows: Tensor) -> str:
        known = truth.masked_fill(~rows, torch.nan).numpy()
        batches = batches_of(self.material.prompts, known)
        pairs = rated_accuracy(batches, scores.numpy(), known, GAP)
        return f"pairs {pairs}, gain {gain(batches, scores.numpy(), known)}"

    def quality(self) -> None:
        for scope, rows in self.scopes.items():
            for number, name in enumerate(SETS):
                some = rows & (self.material.source == number)
                print(f"  {scope}, {name}: SROCC {srocc(self.scores[some], self.means[some]):.3f}")
            for name, some in (("one prompt", self.generated), ("SD 1.5", self.sd15)):
                print(f"  {scope}, {name}: {self.picks(self.scores, self.means, rows & some)}", flush=True)

    def transfer(self) -> None:
        parts = {name: self.material.source == number for number, name in enumerate(SETS) if number}
        parts |= {
            name: torch.from_numpy(self.generator == name) for name in sorted(set(self.generator) - {""})
        }
        for name, rows in parts.items():
            scores = self.sets.quality_head(self.sets.experts(~rows)).scores(self.material.features[rows])
            print(
                f"  SROCC within {name}: {srocc(self.scores[rows], self.means[rows]):.3f}, "
                f"and fitted without it {srocc(scores, self.means[rows]):.3f}",
                flush=True,
            )

    def spoiling(self) -> None:
        pools = (
            self.generated & (self.means >= 3),
            (self.material.source == 1) | (self.material.source == 2),
        )
        for (name, count), pool in zip(SPOILED.items(), pools, strict=True):
            rows = np.random.default_rng(0).choice(
                (pool & (self.material.fold >= 3)).nonzero()[:, 0], count, replace=False
            )
            wins = np.mean([self.preferred(row, self.heads[self.material.fold[row]]) for row in rows], axis=0)
            weak = ", ".join(
                f"{kind} {share:.0%}" for kind, share in zip(KINDS, wins, strict=True) if share < 0.9
            )
            print(
                f"  original preferred, {count} {name}: {wins.mean():.1%}; under 90%: {weak or 'none'}",
                flush=True,
            )

    def preferred(self, row: int, head: Head) -> np.ndarray:
        with Image.open(self.sets.dataset.paths[row]) as file:
            scale = 256 / min(file.size)
            picture = file.convert("RGB").resize(
                (round(file.width * scale), round(file.height * scale)), Image.LANCZOS
            )
        random = np.random.default_rng(row)
        found = embed([picture, *(damage(picture, kind, random) for kind in KINDS)], self.sets.reader)
        scores = np.array([head.scores(torch.from_numpy(each.embedding.views)).mean() for each in found])
        return scores[0] > scores[1:]

    def prompts(self, data: Path) -> None:
        table = read_dataset(data / "generations" / "match.csv")
        by_key = dict(zip(table.keys, table.ratings[0].means(len(table)).tolist(), strict=True))
        rated = torch.tensor([by_key.get(key, torch.nan) for key in self.sets.dataset.keys])
        match, wins = torch.zeros(len(rated)), {}
        for fold, fit in zip(self.folds, self.fits, strict=True):
            head, rows = self.sets.match_head(fit), (fold & self.generated).nonzero()[:, 0]
            directions = head.module.direction(self.sets.texts[rows]).float()
            match[rows] = head.scores(torch.cat([self.material.features[rows], directions], dim=1)).float()
            handsome = rows[self.means[rows] >= 3.5]
            for row, direction in zip(rows.tolist(), directions, strict=True):
                if rated[row] >= 3:
                    others = [
                        other
                        for other in handsome.tolist()
                        if self.material.prompts[other] != self.material.prompts[row]
                    ]
                    inputs = torch.cat(
                        [self.material.features[others], direction.expand(len(others), -1)], dim=1
                    )
                    wins[row] = self.scores[row] + match[row] > self.scores[others] + head.scores(inputs)
        for scope, rows in self.scopes.items():
            some = rows & self.generated
            print(f"  {scope}, match: SROCC {srocc(match[some], rated[some]):.3f}")
            for name, among in (("one prompt", some), ("SD 1.5", rows & self.sd15)):
                print(f"  {scope}, match, {name}: {self.picks(match, rated, among)}")
                both = self.picks(self.scores + match, (rated + self.means) / 2, among)
                print(f"  {scope}, with_prompt, {name}: {both}")
            share = torch.cat([won for row, won in wins.items() if rows[row]]).float().mean()
            print(f"  {scope}, with_prompt: the right picture beats a handsome wrong one {share:.1%}")


def main() -> None:
    parts = ("quality", "prompts", "transfer", "spoiling")
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = arguments.parse_args()
    for model in SHIPPED:
        print(model)
        study = Study(options.data, model)
        for part in options.only:
            if part != "prompts":
                getattr(study, part)()
            elif study.sets.texts is not None:
                study.prompts(options.data)


if __name__ == "__main__":
    main()
