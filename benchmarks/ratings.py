"""What the benchmarks on human ratings share."""

import argparse
from pathlib import Path

from dino_aesthetic.training import Dataset, read_dataset
from dino_aesthetic.training.builtin import SETS

MODEL = "dinov2-small"


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("data", type=Path, help="the folder with generations, photos, paintings and websites")
    return made


def read_set(data: Path, name: str) -> Dataset:
    return read_dataset(data / name / SETS[name], groups=data / name / "images.csv")
