"""What the benchmarks on human ratings share."""

import argparse
from pathlib import Path

from dino_aesthetic.training import Dataset, read_dataset

MODEL = "dinov2-small"
SOURCES = {"photos": "ratings.csv", "paintings": "ratings.csv", "websites": "pairs.csv"}


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("data", type=Path, help="the folder with photos, paintings and websites")
    return made


def read_set(data: Path, name: str) -> Dataset:
    return read_dataset(data / name / SOURCES[name], groups=data / name / "images.csv")
