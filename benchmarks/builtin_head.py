"""The built-in head's recipe, trained on folds 0 to 2 and measured on folds 3 and 4.

Its settings were chosen on folds 0 to 2 alone.
"""

import torch
from ratings import MODEL, parser
from torch import Tensor

from dino_aesthetic.training.builtin import Material, fit_beauty, fit_builtin, gather
from dino_aesthetic.training.damage import KINDS
from dino_aesthetic.training.metrics import srocc
from dino_aesthetic.training.recipes.descent import repeatable
from dino_aesthetic.training.trainer import reader_for


def wins(material: Material, scores: Tensor, rows: Tensor) -> str:
    return f"{(scores[material.original[rows]] > scores[rows]).float().mean():.3f}"


def agreement(material: Material, scores: Tensor, table: int, images: Tensor) -> str:
    means = material.dataset.ratings[table].means(len(material.dataset))
    rated = images & means.isfinite()
    return f"{srocc(scores[: len(means)][rated], means[rated]):.3f}"


def both_heads(material: Material, used: Tensor) -> dict[str, Tensor]:
    with repeatable(0):
        plain = fit_beauty(material, used, torch.zeros(len(material.features), dtype=torch.bool))[0]
    return {
        "ratings only": plain(material.features),
        "built-in": fit_builtin(material, used)(material.features),
    }


def main() -> None:
    material = gather(parser(__doc__).parse_args().data, reader_for(MODEL))
    rated = [table.means(len(material.dataset)).isfinite() for table in material.dataset.ratings]
    unseen = material.folds[3] | material.folds[4]
    pairs = (unseen & (rated[0] | rated[1]))[material.original] & (material.kind >= 0)
    found = both_heads(material, ~unseen)
    for name, scores in found.items():
        photos, paintings = (agreement(material, scores, table, unseen) for table in (0, 1))
        print(
            f"{name}: SROCC {photos} on photos, {paintings} on paintings; original preferred in "
            f"{wins(material, scores, pairs)} of {int(pairs.sum())} pairs"
        )
    for table, direction in enumerate(("paintings to photos", "photos to paintings")):
        for name, scores in both_heads(material, ~rated[table]).items():
            print(
                f"{direction}, {name}: SROCC {agreement(material, scores, table, rated[table])}", flush=True
            )
    print(
        "kind, pairs, and the original preferred by: ratings only, built-in, built-in with this kind left out"
    )
    for number, kind in enumerate(KINDS):
        rows = pairs & (material.kind == number)
        without = fit_builtin(material, ~unseen, number)(material.features)
        print(
            kind,
            int(rows.sum()),
            *(wins(material, scores, rows) for scores in (*found.values(), without)),
            flush=True,
        )


if __name__ == "__main__":
    main()
