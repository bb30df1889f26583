"""Signs that a prompt tells a model how to change a picture, where no structure shows it."""

import re

_EDITOR = re.compile(r"kontext|pix2pix|hidream.e1|(?:(?<![a-z])|image|chrono)edit(?![a-z])", re.I)
_ORDER = re.compile(
    r"\W*(?:please )?(?:remove|erase|delete|replace|swap|change|convert|transform|add|put|restore|colou?rize"
    r"|(?:make|turn|give|keep|move) (?:the|this|it|him|her|his|them|their)) ",
    re.I,
)


def is_editor(model: str) -> bool:
    """Whether this is the name of a model that follows instructions."""
    return bool(_EDITOR.search(model))


def is_order(prompt: str) -> bool:
    """Whether a prompt begins as an instruction does. It tells only if a picture went in too."""
    return bool(_ORDER.match(prompt))
