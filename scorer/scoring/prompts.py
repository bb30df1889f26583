"""From a prompt as people write it to plain pieces that the text tower can read whole."""

import math
import re
from collections.abc import Callable, Iterator

from ..errors import InputError

MAX_CHARACTERS = 20_000  # about 3,000 words
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)"
_TAGS = re.compile(
    r"<[\w-]+:[^<>]*>"  # LoRAs and hypernetworks
    r"|\bembedding:[^\s,()]+"
    r"|\bscore_\d(?:_up)?\b"  # Pony's
    r"|(?<!\S)--[a-z]+(?: +[\d.:]+)?(?!\S)"  # Midjourney's settings
)
_WEIGHTED = re.compile(rf"\(([^()]*?):\s*({_NUMBER})\s*\)|\(([^()]*)\)(?:\++|-+(?!\w)|({_NUMBER}))?")
_SCHEDULED = re.compile(rf"\[(?:[^\[\]:]*:)?([^\[\]:]*):\s*{_NUMBER}\s*\]")  # [from:to:when] ends as `to`
_BOUNDARIES = (r"(?<=[,.;!?\n\u3001\u3002\uff0c])", r"(?<=\s)", r"(?<=.)")  # clauses, words, letters


def plain_prompt(prompt: str) -> str:
    """Without weights, tags and keywords. Words with a weight of zero or less go too."""
    if not isinstance(prompt, str):
        raise InputError(
            f"A prompt is text, not a {type(prompt).__name__}. Pass the words, not their embedding."
        )
    if len(prompt) > MAX_CHARACTERS:
        raise InputError(f"A prompt may have {MAX_CHARACTERS:,} characters, not {len(prompt):,}. Shorten it.")
    text = _TAGS.sub(" ", prompt.encode(errors="replace").decode())
    text = re.sub(r"\\[()\[\]]", " ", text)
    text = _SCHEDULED.sub(r"\1", text)
    while (unwrapped := _WEIGHTED.sub(_unweighted, text)) != text:  # from the innermost brackets out
        text = unwrapped
    text = re.sub(rf"\b(?:BREAK|AND)\b|::\s*(?:{_NUMBER})?|[|\n]", ", ", text)
    text = re.sub(r"[()\[\]{}_]", " ", text)
    text = re.sub(r"(?:\s*,)+", ",", text)
    return (
        " ".join(text.split()).strip(" ,")
        if any(letter.isalnum() or not letter.isascii() for letter in text)
        else ""
    )


def _unweighted(found: re.Match[str]) -> str:
    weight = found[2] or found[4]
    return "" if weight and float(weight) <= 0 else found[1] or found[3] or ""


def pieces_of(text: str, length: Callable[[str], int], room: int) -> list[str]:
    """All of the text, in pieces of about equal `length` up to `room`, cut between clauses if it can be."""
    # `length` may count a frame round the text, which every piece pays for.
    frame = length("")
    target = frame + (length(text) - frame) / max(1, math.ceil((length(text) - frame) / (room - frame)))
    pieces = [""]
    for part in _parts(text, length, room, 0):
        if pieces[-1] and (length(pieces[-1]) >= target or length(pieces[-1] + part) > room):
            pieces.append("")
        pieces[-1] += part if pieces[-1] else part.lstrip()
    return [piece for piece in pieces if piece.strip()]


def _parts(text: str, length: Callable[[str], int], room: int, level: int) -> Iterator[str]:
    for part in filter(None, re.split(_BOUNDARIES[level], text)):
        if length(part) < room or level == len(_BOUNDARIES) - 1:
            yield part
        else:
            yield from _parts(part, length, room, level + 1)
