"""Cross-validates both recipes on every set."""

from ratings import MODEL, parser, read_set

from dino_aesthetic.training import cross_validate
from dino_aesthetic.training.builtin import SETS

RECIPES = ("multi-depth", "published")


def main() -> None:
    data = parser(__doc__).parse_args().data
    sets = {name: read_set(data, name) for name in SETS}
    for name, dataset in sets.items():
        for recipe in RECIPES:
            measures = cross_validate(dataset, MODEL, recipe)[0].measures
            print(
                name,
                recipe,
                *(f"{key} {measures[key]}" for key in ("SROCC", "PLCC", "pair accuracy")),
                sep=" | ",
            )


if __name__ == "__main__":
    main()
