"""Whether the interval of `compare` covers the truth, and whether it orders generators as people did."""

import argparse
import csv
import shutil
import tempfile
from itertools import product
from pathlib import Path
from statistics import fmean

import numpy as np
from scipy.stats import spearmanr

from dino_aesthetic import Scorer, compare
from dino_aesthetic.comparison.interval import interval
from dino_aesthetic.training.builtin import RatedSets


def coverage(trials: int) -> None:
    """Each prompt has a win rate of its own. The lower `agreement` is, the more those differ."""
    random = np.random.default_rng(0)
    print("prompts  seeds  coverage: lowest, mean  width  false verdicts at 50%")
    for prompts, seeds in product((6, 20, 100), (1, 8)):
        covered, widths, false = [], [], []
        for truth, agreement in product((0.5, 0.7, 0.9), (1, 20)):
            rates = random.beta(truth * agreement, (1 - truth) * agreement, (trials, prompts))
            low, high = np.array([interval(row) for row in random.binomial(seeds, rates) / seeds]).T
            covered.append(np.mean((low <= truth) & (truth <= high)))
            widths.append(np.mean(high - low))
            false += [1 - covered[-1]] * (truth == 0.5)
        shares = f"{min(covered):16.1%}  {fmean(covered):.1%}"
        print(f"{prompts:7}  {seeds:5}  {shares}  {fmean(widths):.2f}  {fmean(false):.1%}")


def generators(data: Path, model: str) -> None:
    """The shipped heads have seen all these ratings, so this fits one to folds 0 to 2, and uses 3 and 4."""
    sets, folder = RatedSets.read(data, model), data / "generations"
    scorer = Scorer.of(sets.quality_head(sets.experts(sets.material.fold < 3))).with_store()
    with (folder / "ratings.csv").open(encoding="utf-8") as table:
        ratings = {row["image"]: float(row["rating"]) for row in csv.DictReader(table)}
    with (folder / "images.csv").open(encoding="utf-8") as table:
        rows = [row for row in csv.DictReader(table) if int(row["fold"]) >= 3]
    numbers = {prompt: number for number, prompt in enumerate(dict.fromkeys(row["prompt"] for row in rows))}
    with tempfile.TemporaryDirectory() as scratch:
        rated = {}
        for row in rows:
            path = Path(scratch, f"{row['generator']} {row['setting']}", f"{numbers[row['prompt']]}.jpg")
            path.parent.mkdir(exist_ok=True)
            shutil.copy(folder / row["image"], path)
            rated[path] = ratings[row["image"]]
        found = compare(*sorted({path.parent for path in rated}), scorer=scorer, prompt_weight=0)
    ours: dict[str, list[float]] = {}
    theirs: dict[str, list[float]] = {}
    agree = against = clear = clear_found = 0
    for each in found:
        wins = [(1 + np.sign(rated[pair.b.path] - rated[pair.a.path])) / 2 for pair in each.pairs]
        people, (low, high) = fmean(wins), interval(wins)
        for rates, rate in ((ours, each.win_rate), (theirs, people)):
            rates.setdefault(each.a, []).append(1 - rate)
            rates.setdefault(each.b, []).append(rate)
        right = each.winner == (each.b if people > 0.5 else each.a)
        agree += right
        against += bool(each.winner) and not right
        if not low <= 0.5 <= high:
            clear += 1
            clear_found += right
    order = spearmanr(*([fmean(rates[name]) for name in ours] for rates in (ours, theirs)))[0]
    print(
        f"{model}: of {len(found)} comparisons, {agree} verdicts go with people, {against} against, and "
        f"{len(found) - agree - against} can't tell. It finds {clear_found} of the {clear} that people's "
        f"ratings settle. Rank correlation of the {len(ours)} sides: {order:.2f}"
    )
    for name in sorted(theirs, key=lambda name: -fmean(theirs[name])):
        print(f"  {Path(name).name:24} people {fmean(theirs[name]):.0%}  model {fmean(ours[name]):.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the folder with generations (default: simulate)")
    parser.add_argument("--models", nargs="+", default=["dinov2-small", "siglip2-base"])
    parser.add_argument("--trials", type=int, default=1000)
    options = parser.parse_args()
    if not options.data:
        coverage(options.trials)
    for model in options.models if options.data else ():
        generators(options.data, model)


if __name__ == "__main__":
    main()
