"""Times training and taste learning through the public interface, with embeddings cached."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from ratings import MODEL, parser, read_set
from timing import seconds

from dino_aesthetic import Scorer
from dino_aesthetic.audience.networks import HEADS
from dino_aesthetic.training import train


def main() -> None:
    data = parser(__doc__).parse_args().data
    paths = [
        path.resolve() for name in ("photos", "paintings", "websites") for path in read_set(data, name).paths
    ]
    scorer = Scorer.load(MODEL, "cpu").with_store()
    scorer.score(paths)
    random = np.random.default_rng(0)

    def learn(pairs: list[tuple[Path, Path]]) -> None:
        scorer.with_taste(scorer.learn_taste(pairs=pairs))

    for count in (100, 2000):
        pairs = [(paths[a], paths[b]) for a, b in random.integers(len(paths), size=(count, 2))]
        print(f"learn_taste and with_taste, {count} pairs: {seconds(partial(learn, pairs), 5):.2f} s")

    # Pairs within cases of 12 images, so that the split drops none of them.
    rows = ["winner,loser,case"]
    for case in random.integers(len(paths) // 12, size=21_000):
        winner, loser = sorted(random.choice(12, 2, replace=False) + 12 * case)
        rows.append(f'"{paths[winner]}","{paths[loser]}",{case}')
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder) / "pairs.csv"
        table.write_text("\n".join(rows), encoding="utf-8")
        for recipe in ("multi-depth", "published"):
            print(f"{recipe}, 21,000 pairs: {seconds(partial(train, table, MODEL, recipe)):.1f} s")

    for head in HEADS:
        work = partial(
            train, data / "photos" / "ratings.csv", MODEL, head, raters=data / "photos" / "raters.csv"
        )
        print(f"{head}, 143,000 ratings: {seconds(work):.1f} s")


if __name__ == "__main__":
    main()
