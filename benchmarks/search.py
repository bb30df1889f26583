"""What best_of_n holds in memory, and how many samples a minimum saves.

The pipeline is a stand-in that hands back a picture for each seed, so no diffusion model is needed.
"""

import sys
import warnings
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from ratings import MODEL, parser
from timing import process

from dino_aesthetic import Scorer, best_of_n


def streaks(generator: torch.Generator) -> Any:
    return SimpleNamespace(images=torch.rand(1, 3, 1024, 1024, generator=generator).cumsum(2) / 1024)


def main() -> None:
    if sys.argv[1].isdigit():  # in a process of its own, for its peak memory
        best_of_n(streaks, n=int(sys.argv[1]), keep=2, scorer=MODEL, progress=False)
        return
    paths = sorted((parser(__doc__).parse_args().data / "paintings" / "images").iterdir())
    for n in (8, 256):
        print(f"n = {n}, keep = 2, 12 MB an image: peak {process(Path(__file__), n)[1]:.0f} MB")

    def paintings(generator: torch.Generator) -> Any:
        return SimpleNamespace(images=[paths[int(torch.randint(len(paths), (), generator=generator))]])

    warnings.simplefilter("ignore")
    scorer = Scorer.load(MODEL).with_store().calibrate(paths)
    for least in (50, 75, 90, None):
        runs = [
            best_of_n(paintings, n=16, seed=16 * run, scorer=scorer, min_percentile=least, progress=False)
            for run in range(300)
        ]
        tried, reached, percentile = np.mean(
            [(run.tried, run.reached, (run.percentiles or [0])[0]) for run in runs], axis=0
        )
        print(
            f"n = 16, min_percentile = {least}: {tried:.1f} samples, {1 - tried / 16:.0%} saved, "
            f"reached in {reached:.0%}, winner at percentile {percentile:.0f}"
        )


if __name__ == "__main__":
    main()
