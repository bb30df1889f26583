"""What the commands that score folders share."""

from argparse import ArgumentParser, Namespace

from ..scorer import Scorer
from ..scoring.term import check_weight
from .options import add_device, add_scorer, load_scorer
from .terminal import say


def add_prompted(parser: ArgumentParser) -> None:
    """Adds the options of a scorer that may follow prompts."""
    parser.add_argument(
        "--prompt", metavar="TEXT", help="also score how well each image follows this, in place of its own"
    )
    parser.add_argument(
        "--prompt-weight",
        type=float,
        metavar="WEIGHT",
        help="of --prompt, or of each file's own (default: 1 with --prompt or siglip2-base, or else 0)",
    )
    add_scorer(parser)
    add_device(parser)


def load_prompted(options: Namespace) -> tuple[Scorer, float | None]:
    """The scorer, and the weight of the files' own prompts."""
    weight = None if options.prompt_weight is None else check_weight(options.prompt_weight)
    scorer = load_scorer(options)
    if options.prompt is None:
        return scorer, weight
    scorer = scorer.with_prompt(options.prompt, 1.0 if weight is None else weight)
    if not any(term.reads_prompts for term in scorer.formula.terms):
        say("warning: --prompt has no words or no weight, so it adds nothing.")
    return scorer, None
