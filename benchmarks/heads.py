"""Cross-validates `train`'s recipes on every set."""

from itertools import product

from ratings import parser, read_set

from dino_aesthetic.training import cross_validate
from dino_aesthetic.training.builtin import SETS, SHIPPED

RECIPES = ("multi-depth", "published")


def main() -> None:
    data = parser(__doc__).parse_args().data
    for name in SETS:
        dataset = read_set(data, name)
        for model, recipe in product(SHIPPED, RECIPES):
            measures = cross_validate(dataset, model, recipe)[0].measures
            shown = (f"{key} {value}" for key, value in measures.items() if "rater" not in key)
            print(name, model, recipe, *shown, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
