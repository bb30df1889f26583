"""Learn your taste from a folder of images that you like, and one of images that you don't."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..errors import InputError
from ..images.folders import Unreadable, find_images
from ..taste.evidence import gather
from ..taste.learner import saved_over, taste_of
from ..taste.taste import Taste
from .options import add_device, add_model, load_scorer
from .terminal import Problems, progress_bar, say


def configure(parser: ArgumentParser) -> None:
    for side in ("liked", "disliked"):
        parser.add_argument(
            f"--{side}",
            action="append",
            default=[],
            type=Path,
            metavar="FOLDER",
            help=f"images that you {side[:-1]}; repeatable",
        )
    parser.add_argument(
        "--output",
        "-o",
        type=Path,
        required=True,
        metavar="FILE",
        help="the taste file; one that exists is added to, and loses images that have left these folders",
    )
    add_model(parser)
    add_device(parser)


def run(options: Namespace) -> int:
    if not options.liked and not options.disliked:
        raise InputError("There is nothing to learn from. Give --liked FOLDER, --disliked FOLDER, or both.")
    problems = Problems()
    liked, disliked = _images(options.liked, problems), _images(options.disliked, problems)
    stored = Taste.stored(options.output)
    scorer = load_scorer(options, options.output)
    if stored is not None:
        stored.check_backbone(scorer.head.backbone)
    folders = [*options.liked, *options.disliked]
    with progress_bar(len(liked) + len(disliked)) as progress:
        picks = gather(scorer.formula.readers[0], liked, disliked, None, None, progress, problems, folders)
    if not picks:
        raise InputError("None of those images can teach anything. Give others.")
    learned = taste_of(scorer.head, picks)
    taste = Taste.update(options.output, lambda now: saved_over(scorer.head, now, learned, replacing=False))
    print(taste.report)
    say(f"Wrote {options.output}. Pass it as --taste, or put it in ComfyUI's models/aesthetic/tastes.")
    return problems.status()


def _images(folders: list[Path], unreadable: Unreadable) -> list[Path]:
    images = []
    for folder in folders:
        found = list(find_images([folder], unreadable=unreadable)) if folder.exists() else []
        if not found:
            raise InputError(f"There are no images in {folder}. Give a folder that has some.")
        images += found
    return images
