"""What clicks in a gallery are worth, simulated from human ratings, and how long one takes.

A rater clicks the best of four images from folds 0 to 2; ties fall at random. The best is then
picked among fours from folds 3 and 4, which neither the head nor the taste has seen. The first 120 raters of
each set are reported; the taste's constants were tuned on later ones.
"""

import statistics
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from ratings import parser
from torch import Tensor

from dino_aesthetic.backbones.families import BACKBONES
from dino_aesthetic.backbones.spec import BackboneSpec
from dino_aesthetic.heads.head import Head
from dino_aesthetic.taste.learner import corrected, taste_of
from dino_aesthetic.taste.library import Library, Mark
from dino_aesthetic.taste.picks import Click, Picks, click_key
from dino_aesthetic.taste.report import Report
from dino_aesthetic.taste.taste import Taste
from dino_aesthetic.taste.writes import settle
from dino_aesthetic.training.builtin import SETS, RatedSets

MODELS = ("dinov2-small", "siglip2-base")
COUNTS = (10, 30)
RATERS, NEXT_BATCHES, STORED = 120, 300, 500


@dataclass(frozen=True)
class Rater:
    """The images that one person rated."""

    features: Tensor
    ratings: np.ndarray
    for_clicks: np.ndarray  # a mask; the others are for the test

    def taste(self, head: Head, count: int, random: Generator, blindly: bool = False) -> Taste:
        pool = np.flatnonzero(self.for_clicks)
        # Each image is shown once, until the rater's images run out.
        rounds = [random.permutation(pool)[: len(pool) // 4 * 4] for _ in range(count)]
        picks = Picks.none(head.backbone.layout)
        for number, rows in enumerate(np.concatenate(rounds).reshape(-1, 4)[:count]):
            best = 0 if blindly else int(self.ratings[rows].argmax())
            shown = list(self.features[rows])
            picks = Mark.among(head.backbone, shown, best, 1, str(rows[best]), str(number)).onto(picks)
        return taste_of(head, picks)

    def outcome(self, scores: np.ndarray, batches: np.ndarray) -> float:
        """How often the image that scores highest is the rater's best, or shares that place."""
        ratings = self.ratings[batches]
        top = ratings[np.arange(len(batches)), scores[batches].argmax(axis=1)]
        return float((top == ratings.max(axis=1)).mean())


def raters_of(rated: RatedSets, source: int) -> Iterator[Rater]:
    table = rated.dataset.ratings[source]
    names = np.array(table.rater)
    for name in list(dict.fromkeys(table.rater))[:RATERS]:
        rows = np.flatnonzero(names == name)
        images = table.image[rows]
        for_clicks = (rated.material.fold[images] < 3).numpy()
        yield Rater(rated.material.features[images], table.value[rows].numpy(), for_clicks)


def simulate(rater: Rater, head: Head, random: Generator) -> list[float]:
    """The outcome by chance, for the model alone, and after each count of clicks."""
    unseen = np.flatnonzero(~rater.for_clicks)
    batches = np.array([random.choice(unseen, 4, replace=False) for _ in range(NEXT_BATCHES)])
    heads = [head, *(corrected(head, rater.taste(head, count, random), 1) for count in COUNTS)]
    scores = [random.random(len(rater.ratings)), *(each.scores(rater.features).numpy() for each in heads)]
    return [rater.outcome(each, batches) for each in scores]


def report_gains(data: Path, model: str) -> None:
    rated = RatedSets.read(data, model)
    material, random = rated.material, np.random.default_rng(0)
    knowing = rated.quality_head(rated.experts(material.fold < 3))
    blind: list[Report] = []
    for name in ("photos", "paintings"):
        source = list(SETS).index(name)
        raters = list(raters_of(rated, source))
        stranger = rated.quality_head(rated.experts(material.source != source))
        for title, head in (("new to the head", stranger), ("known to the head", knowing)):
            found = 100 * np.array([simulate(rater, head, random) for rater in raters])
            gains = found[:, 2:] - found[:, 1:2]
            errors = gains.std(axis=0) / len(gains) ** 0.5
            after = ", ".join(
                f"{count} clicks {mean:.1f}% ({gain:+.1f}, s.e. {error:.1f})"
                for count, mean, gain, error in zip(
                    COUNTS, found.mean(0)[2:], gains.mean(0), errors, strict=True
                )
            )
            chance, alone = found.mean(axis=0)[:2]
            print(f"{model}, {name}, {title}: chance {chance:.1f}%, alone {alone:.1f}%, {after}", flush=True)
        blind += [rater.taste(knowing, COUNTS[-1], random, blindly=True).report for rater in raters]
    right = statistics.mean(report.personal or 0 for report in blind)
    clear = sum(report.is_clear for report in blind)
    print(f"{model}, random clicks: right {right:.1%}; {clear} of {len(blind)} not called too few to tell")


def report_speed(backbone: BackboneSpec) -> None:
    """Times what the gallery waits for: storing the click, and reading the taste's new state."""
    layout = backbone.layout
    clicks = {
        row: Click((row + 1, row + 2, row + 3), str(row), str(row), 0) for row in range(0, 4 * STORED, 4)
    }
    values = {click_key(row): 1.0 for row in clicks}
    picks = Picks(layout, torch.randn(4 * STORED, layout.size), values, clicks=clicks)
    answers, rewrites = [], []
    with tempfile.TemporaryDirectory() as folder:
        library = Library([Path(folder)])
        Taste(backbone, ((1.0, picks),), Report(STORED)).save(library.path("taste"))
        for number in range(20):
            mark = Mark.among(backbone, list(torch.randn(4, layout.size)), 0, 1, f"new {number}", "batch")
            start = time.perf_counter()
            library.record("taste", mark)
            library.outline("taste")
            answers.append(time.perf_counter() - start)
            settle(library.path("taste"))
            rewrites.append(time.perf_counter() - start)
    print(
        f"{backbone.model}, {STORED} picks stored: a click takes {1000 * statistics.median(answers):.0f} ms "
        f"(at most {1000 * max(answers):.0f}); rewriting the file, {statistics.median(rewrites):.2f} s"
    )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--only", choices=("gains", "speed"))
    options = arguments.parse_args()
    torch.set_grad_enabled(False)
    for model in MODELS if options.only != "speed" else ():
        report_gains(options.data, model)
    for backbone in BACKBONES.values() if options.only != "gains" else ():
        report_speed(backbone)


if __name__ == "__main__":
    main()
