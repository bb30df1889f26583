"""Options that several commands share, and what they turn into."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..audience.predictions import parse_audience
from ..backbones.devices import PRECISIONS
from ..errors import InputError
from ..heads.headfile import check_head_target
from ..heads.models import MODEL_VARIABLE, MODELS
from ..images.pixels import FRAMINGS
from ..scorer import Scorer
from ..scoring.loader import model_on
from ..taste.taste import Taste

if TYPE_CHECKING:
    from ..training import Dataset


def add_device(parser: ArgumentParser, store: bool = True) -> None:
    parser.add_argument("--device", help="cpu, cuda, cuda:1 or mps (default: the fastest there is)")
    if store:
        group = parser.add_mutually_exclusive_group()
        group.add_argument(
            "--store",
            type=Path,
            default=True,
            metavar="FILE",
            help="where to keep embeddings (default: the user's cache folder)",
        )
        group.add_argument(
            "--no-store", dest="store", action="store_false", help="keep no embeddings on disk"
        )


def add_model(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--model", help=f"{', '.join(MODELS)} or a head file (default: ${MODEL_VARIABLE}, or dinov3-base)"
    )
    whom = "whom an audience head scores for, as in age=18-27 or rater=r1:2,r2:1"
    add_repeatable(parser, "--audience", "TRAIT=VALUE", str, whom)


def add_scorer(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument(
        "--taste", type=Path, metavar="FILE", help="a taste file, to score as that person would"
    )
    parser.add_argument("--strength", type=float, help="of the taste, from 0 to 2 (default: 1)")
    add_reading(parser)


def add_reading(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--precision",
        choices=PRECISIONS,
        default="exact",
        help="fast may use bfloat16 and a cheaper JPEG decode",
    )
    parser.add_argument(
        "--framing",
        choices=FRAMINGS,
        help="score the central square, or the whole image (default: the model's own)",
    )


def load_scorer(options: Namespace, adding_to: Path | None = None) -> Scorer:
    """The scorer that the options ask for. With no model named, that of --taste or `adding_to` is used."""
    given = vars(options)
    if given.get("strength") is not None and not options.taste:
        raise InputError("--strength is that of a taste. Give --taste too, or leave it out.")
    taste = Taste.load(options.taste) if given.get("taste") else None
    known = Taste.stored(adding_to) if adding_to else taste
    model = options.model or model_on(None if known is None else known.backbone)
    scorer = Scorer.load(model, options.device, given.get("precision", "exact"))
    if given.get("framing"):
        scorer = scorer.with_framing(options.framing)
    if options.audience:
        scorer = scorer.for_audience(parse_audience(options.audience))
    if taste is not None:
        scorer = scorer.with_taste(taste, 1.0 if options.strength is None else options.strength)
    return scorer.with_store(options.store)


def add_repeatable(parser: ArgumentParser, flag: str, form: str, kind: Any, words: str) -> None:
    parser.add_argument(
        flag, action="append", default=[], type=kind, metavar=form, help=f"{words}; repeatable"
    )


def assignment(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not name or not value:
        raise ArgumentTypeError(f"write NAME=VALUE, not {text!r}")
    return name, value


def add_raters(parser: ArgumentParser) -> None:
    add_repeatable(
        parser, "--column", "OURS=YOURS", assignment, "your name for a column, as in image=imageName"
    )
    parser.add_argument(
        "--raters", type=Path, metavar="TABLE", help="a row for each rater, with a column for each trait"
    )
    parser.add_argument(
        "--traits",
        type=lambda text: [name.strip() for name in text.split(",")],
        metavar="A,B",
        help="the traits to use; rater is the rater's own id (default: every column of --raters)",
    )


def add_sources(parser: ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="+",
        type=Path,
        metavar="SOURCE",
        help="tables of ratings or pairs, or databases of picks",
    )
    add_repeatable(parser, "--label", "YOURS=OURS", assignment, "what a choice means: a, b, tie or skip")
    parser.add_argument(
        "--images", type=Path, metavar="FOLDER", help="where image paths start (default: beside each source)"
    )
    parser.add_argument(
        "--groups",
        action="append",
        type=Path,
        metavar="TABLE",
        help="gives each image a group that a split keeps together, a fold, or both",
    )
    add_raters(parser)


def read_sources(options: Namespace) -> "Dataset":
    from ..training import read_dataset

    return read_dataset(
        options.sources,
        columns=dict(options.column),
        labels=dict(options.label),
        images=options.images,
        groups=options.groups or (),
    )


def add_recipe(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--recipe",
        help="multi-depth (default) or published; for audiences nima, nima-trait (default), piaa-mir "
        "or piaa-ici",
    )
    parser.add_argument(
        "--regime",
        help="what an audience head trains on: giaa (whole groups), sgiaa (subgroups) or piaa "
        "(people; default)",
    )
    parser.add_argument("--epochs", type=int, help="for the published and audience recipes (default: 20)")
    parser.add_argument(
        "--min-gap",
        type=float,
        help="between pairs sampled from ratings, as a share of their range (default: 0.15)",
    )
    parser.add_argument("--seed", type=int, help="of the split and the fit (default: 0)")


def recipe_arguments(options: Namespace) -> dict[str, Any]:
    names: tuple[str, ...] = ("model", "recipe", "regime", "epochs", "min_gap", "seed", "raters", "traits")
    names += ("device", "precision", "framing", "store")
    given = {name: getattr(options, name) for name in names if getattr(options, name) is not None}
    return {**given, "columns": dict(options.column)}


def add_target(parser: ArgumentParser, words: str, required: bool = True) -> None:
    parser.add_argument("--output", "-o", type=Path, required=required, metavar="FILE", help=words)


def add_output(parser: ArgumentParser) -> None:
    add_target(parser, "the head file to write: .safetensors, or .pt for the published layout")
    parser.add_argument("--overwrite", action="store_true", help="replace the output if it exists")


def check_output(options: Namespace) -> None:
    """Refuses an output that can't be written, so that no long work is wasted."""
    check_head_target(options.output)
    if options.output.exists() and not options.overwrite:
        raise InputError(f"{options.output} exists. Choose another name, or pass --overwrite.")
