"""How often `pick` misses a copy, and how often it takes another picture for one."""

import argparse
import csv
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image
from versions import COPIES, FORMS, RETOUCHES, graphics

from dino_aesthetic.images.inputs import content_key
from dino_aesthetic.metadata.headers import read_header
from dino_aesthetic.selection.verdict import Verdict
from dino_aesthetic.sorting.duplicates import find_copies
from dino_aesthetic.sorting.survey import Shot


def pictures_among(paths: Iterable[Path]) -> list[list[Shot]]:
    return find_copies([Shot(path, read_header(path), Verdict(0.0), content_key(path)) for path in paths])


def merged(pairs: Iterable[tuple[bytes, bytes]]) -> int:
    """How many of these pairs of files are taken for one picture."""
    count = 0
    with tempfile.TemporaryDirectory() as scratch:
        paths = Path(scratch, "a"), Path(scratch, "b")
        for pair in pairs:
            for path, data in zip(paths, pair, strict=True):
                path.write_bytes(data)
            count += len(pictures_among(paths)) == 1
    return count


def measure_copies(paths: list[Path], pictures: list[Image.Image]) -> None:
    """Each kind among all the originals, as in a real folder."""
    total = 0
    for name, save in COPIES.items():
        with tempfile.TemporaryDirectory() as scratch:
            copies = [Path(scratch, path.name) for path in paths]
            for path, picture in zip(copies, pictures, strict=True):
                path.write_bytes(save(picture))
            found = [{shot.path.name for shot in files} for files in pictures_among(paths + copies)]
        missed = sum(map(len, found)) - len(paths)
        print(
            f"{name}: missed {missed}, and merged {sum(len(names) > 1 for names in found)} wrongly",
            flush=True,
        )
        total += missed
    print(f"Missed copies: {total} of {len(COPIES) * len(paths)} ({total / len(COPIES) / len(paths):.2%})")


def measure_changes(pictures: list[Image.Image]) -> None:
    random = np.random.default_rng(0)
    changed = {
        name: [(each, change(each, random)) for each in pictures] for name, change in RETOUCHES.items()
    }
    print("Changed pictures that were taken for copies, as", "; ".join(FORMS))
    for name, pairs in (changed | graphics()).items():
        counts = [merged((first(a), second(b)) for a, b in pairs) for first, second in FORMS.values()]
        print(f"  {name}: {counts} of {len(pairs)} each", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with generations")
    parser.add_argument("--folds", default="34", help="012 to choose limits, 34 (default) to report")
    parser.add_argument("--every", type=int, default=1, help="take one image in this many")
    options = parser.parse_args()
    folder = options.data / "generations"
    with (folder / "images.csv").open(encoding="utf-8") as table:
        listed = [folder / row["image"] for row in csv.DictReader(table) if row["fold"] in options.folds]
    paths = list({content_key(path): path for path in listed[:: options.every]}.values())
    pictures = [Image.open(path).convert("RGB") for path in paths]
    print(
        f"Taken for a copy of another generation: {len(paths) - len(pictures_among(paths))} of {len(paths)}"
    )
    measure_copies(paths, pictures)
    measure_changes(pictures[::8])


if __name__ == "__main__":
    main()
