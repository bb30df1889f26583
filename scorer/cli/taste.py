"""Learn your taste from a folder of images that you like, and one of images that you don't."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..errors import InputError
from ..images.folders import Unreadable, find_images
from ..taste.library import save_into
from ..taste.taste import Taste
from .options import add_device, add_model, add_repeatable, add_target, load_scorer
from .terminal import Unread, progress_bar, say


def configure(parser: ArgumentParser) -> None:
    for side in ("liked", "disliked"):
        add_repeatable(parser, f"--{side}", "FOLDER", Path, f"images that you {side[:-1]}")
    add_target(parser, "the taste file; one that exists is added to, and loses what has left these folders")
    add_model(parser)
    add_device(parser)


def run(options: Namespace) -> int:
    if not options.liked and not options.disliked:
        raise InputError("There is nothing to learn from. Give --liked FOLDER, --disliked FOLDER, or both.")
    unread = Unread()
    liked, disliked = _images(options.liked, unread), _images(options.disliked, unread)
    stored = Taste.stored(options.output)
    scorer = load_scorer(options, options.output)
    if stored is not None:
        stored.check_backbone(scorer.head.backbone)
    folders = [*options.liked, *options.disliked]
    with progress_bar(len(liked) + len(disliked)) as progress:
        learned = scorer.learn_taste(liked, disliked, folders=folders, progress=progress, unreadable=unread)
    if not learned:
        raise InputError("None of those images can teach anything. Give others.")
    print(save_into(options.output, learned, scorer.head).report)
    say(f"Wrote {options.output}. Pass it as --taste, or put it in ComfyUI's models/aesthetic/tastes.")
    return unread.status()


def _images(folders: list[Path], unreadable: Unreadable) -> list[Path]:
    images = []
    for folder in folders:
        found = list(find_images([folder], unreadable=unreadable)) if folder.exists() else []
        if not found:
            raise InputError(f"There are no images in {folder}. Give a folder that has some.")
        images += found
    return images
