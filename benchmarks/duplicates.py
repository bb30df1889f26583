"""How often `pick` misses a copy, and how often it takes another picture for one."""

import argparse
import csv
import io
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from dino_aesthetic import Scorer
from dino_aesthetic.images.inputs import content_key
from dino_aesthetic.selection.verdict import Verdict
from dino_aesthetic.sorting.duplicates import find_copies
from dino_aesthetic.sorting.headers import read_header
from dino_aesthetic.sorting.miniatures import read_miniature
from dino_aesthetic.sorting.survey import Shot


def saved(
    kind: str, scale: float = 1, kernel: int = Image.LANCZOS, **how: int
) -> Callable[[Image.Image], bytes]:
    def save(picture: Image.Image) -> bytes:
        data = io.BytesIO()
        picture.resize([round(side * scale) for side in picture.size], kernel).save(data, kind, **how)
        return data.getvalue()

    return save


COPIES = {
    "PNG": saved("PNG", compress_level=1),
    "JPEG 90": saved("JPEG", quality=90),
    "JPEG 50": saved("JPEG", quality=50),
    "WebP 75": saved("WEBP", quality=75, method=0),
    "1.5 times, bicubic": saved("JPEG", 1.5, Image.BICUBIC, quality=95),
    "three quarters, nearest": saved("BMP", 0.75, Image.NEAREST),
    "half, JPEG 80": saved("JPEG", 0.5, quality=80),
    "a third, JPEG 75": saved("JPEG", 1 / 3, Image.BILINEAR, quality=75),
}


def shot_of(path: Path, verdict: Verdict) -> Shot:
    return Shot(path, read_header(path), verdict, content_key(path), read_miniature(path))


def distances(a: Shot, b: Shot) -> tuple[float, float]:
    first, second = (np.frombuffer(shot.miniature or b"", np.uint8).astype(int) for shot in (a, b))
    return abs(first - second).max(), abs(first - second).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with generations")
    parser.add_argument("--folds", default="34", help="012 to choose thresholds, 34 (default) to report")
    options = parser.parse_args()
    folder = options.data / "generations"
    with (folder / "images.csv").open(encoding="utf-8") as table:
        rows = [row for row in csv.DictReader(table) if row["fold"] in options.folds]
    scorer = Scorer.load("dinov2-small")
    originals = [
        shot_of(*each) for each in scorer.with_store().judge([folder / row["image"] for row in rows])
    ]
    rows = [row for row, shot in zip(rows, originals, strict=True) if not shot.verdict.problem]
    originals = [shot for shot in originals if not shot.verdict.problem]
    merged = find_copies(originals)
    print(f"Taken for a copy of another picture: {len(merged)} of {len(originals)}")
    for copy, original in merged.items():
        print(" ", originals[copy].path.name, originals[original].path.name)
    by_prompt: dict[str, list[Shot]] = {}
    for row, shot in zip(rows, originals, strict=True):
        by_prompt.setdefault(row["prompt"], []).append(shot)
    rivals = [
        distances(a, b) for group in by_prompt.values() for at, a in enumerate(group) for b in group[:at]
    ]
    print(
        f"Of {len(rivals)} pairs of one prompt, the closest (most, mean):",
        np.round(sorted(rivals)[:4], 1).tolist(),
    )
    missed: Counter[str] = Counter()
    for name, save in COPIES.items():
        with tempfile.TemporaryDirectory() as scratch:
            copies = []
            for place, shot in enumerate(originals):
                path = Path(scratch, str(place))
                path.write_bytes(save(Image.open(shot.path).convert("RGB")))
                # Scores count only between files of one size.
                scored = read_header(path).size == shot.header.size and name != "PNG"
                copies.append(shot_of(path, next(scorer.judge(path))[1] if scored else shot.verdict))
            found = find_copies(originals + copies)
        count = len(originals)
        missed[name] = sum(found.get(at, at) != found.get(at + count, at + count) for at in range(count))
        most, mean = np.quantile(
            [distances(*pair) for pair in zip(originals, copies, strict=True)], 0.995, axis=0
        )
        print(
            f"{name}: missed {missed[name]}; 99.5% lie within {most:.0f} anywhere and {mean:.1f} on average"
        )
    total = len(COPIES) * len(originals)
    print(f"Missed copies: {missed.total()} of {total} ({missed.total() / total:.2%})")


if __name__ == "__main__":
    main()
