"""The paper's experiments, on frozen features: every head and regime, and held-out groups."""

from functools import partial

from ratings import MODEL, parser, read_set

from dino_aesthetic.audience.networks import HEADS
from dino_aesthetic.training import Evaluation, cross_validate
from dino_aesthetic.training.metrics import plcc
from dino_aesthetic.training.panel import panel
from dino_aesthetic.training.recipes.audiences import REGIMES

MEASURES = ("SROCC", "PLCC", "per-rater SROCC", "per-rater PLCC")

validate = partial(cross_validate, framing="center")


def show(results: list[Evaluation], *names: object) -> float:
    print(
        "|",
        " | ".join([*map(str, names), *(f"{results[0].measures[name].value:.3f}" for name in MEASURES)]),
        "|",
        flush=True,
    )
    return results[0].measures["SROCC"].value


def main() -> None:
    data = parser(__doc__).parse_args().data
    raters = data / "photos" / "raters.csv"
    for name, people in (("paintings", None), ("photos", raters)):
        dataset = read_set(data, name)
        print(f"{name}: head, regime, {', '.join(MEASURES)}")
        show(validate(dataset, MODEL), "multi-depth", "")
        for head in HEADS:
            for regime in REGIMES:
                show(validate(dataset, MODEL, head, regime=regime, raters=people), head, regime)

    print(
        "photos, nima-trait on people, one group held out: group, raters, distance, by chance, and the same"
    )
    groups = panel(data / "photos" / "ratings.csv", raters)
    groups = [group for group in groups if group.raters >= 20]
    found = [
        show(
            validate(dataset, MODEL, "nima-trait", raters=raters, hold_out=(group.trait, group.value)),
            f"{group.trait}: {group.value}",
            group.raters,
            f"{group.distance:.3f}",
            f"{group.by_chance:.3f}",
        )
        for group in groups
    ]
    print(
        "PLCC of the groups' SROCC with their distance: "
        f"{plcc(found, [group.distance for group in groups]):.3f}"
    )
    print(
        "and with that of random groups of their size: "
        f"{plcc(found, [group.by_chance for group in groups]):.3f}"
    )


if __name__ == "__main__":
    main()
