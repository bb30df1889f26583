"""Turns a prompt as people write it into plain pieces that the text tower can read whole."""

import math
import re
from collections.abc import Callable, Iterator

from ..errors import InputError

MAX_CHARACTERS = 20_000  # about 3,000 words
# Bounded, like the other patterns here, so that no text makes a search slow.
_NUMBER = r"[-+]?(?:\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})"
_PREAMBLE = re.compile(r"\A(?:.*<Prompt Start>|\s*You are an assistant designed to [^.\n]*\.)", re.S | re.I)
_TAGS = re.compile(
    r"<[\w-]+:[^<>]*>"  # LoRAs and hypernetworks
    r"|\bembedding:[^\s,()]+"
    r"|\bscore_\d(?:_up)?\b"  # Pony's
)
# Midjourney's options, and those of trainers' sample prompts. Phones turn two hyphens into a dash.
_OPTION = r"(?<![^\s,])(?:--|\u2014(?=(?:no|ar|v|s|c|q|style|stylize|chaos|niji) ))"
_EXCLUDED = re.compile(
    rf"{_OPTION}(?:no?|neg|negative(?:[-_]prompt)?)[ =:]([^\n]*?)(?={_OPTION}[a-z]|\n|\Z)"
    r"|\bnegative prompt:(.*)",
    re.S | re.I,
)
_SETTING = re.compile(
    rf"{_OPTION}(?:(?:style|[sco]ref|p|profile|personalize|motion|ss) +(?!--)[^\s,]+|[a-z]+)"
    r"(?:[ =]+(?:[\d.:]+[a-z]?|https?://[^\s,]+))*(?![^\s,])",
    re.I,
)
_BRACKET = re.compile(rf"(\(|\)(?:\++|-+(?![\w.])|{_NUMBER})?)")
_WEIGHT = re.compile(rf":\s*({_NUMBER})\s*\Z")
_SCHEDULED = re.compile(rf"\[(?:([^\[\]:]*):)?([^\[\]:]*):\s*{_NUMBER}\s*\]")  # [from:to:when] ends as `to`
# NovelAI writes -1::cat::, and Midjourney cat::-1. In "route 66:: a car", the number is a word.
_WEIGHT_FIRST = re.compile(
    rf"(?<![\w.:+-])(?:-\d{{1,2}}::|-?\d?\.\d{{1,20}}::|\d{{1,2}}::(?!\s|{_NUMBER}(?!\w)))"
)
_BOUNDARIES = (r"(?<=[,.;!?\n\u3001\u3002\uff0c])", r"(?<=\s)", r"(?<=.)")  # clauses, words, letters


def plain_prompt(prompt: str) -> str:
    """The words that a prompt asks for, without its weights, tags, settings and unwanted words."""
    return split_prompt(prompt)[0]


def split_prompt(prompt: str) -> tuple[str, str]:
    """The words that the finished picture should show, and those that it should not."""
    if not isinstance(prompt, str):
        raise InputError(
            f"A prompt is text, not a {type(prompt).__name__}. Pass the words, not their embedding."
        )
    if len(prompt) > MAX_CHARACTERS:
        raise InputError(f"A prompt may have {MAX_CHARACTERS:,} characters, not {len(prompt):,}. Shorten it.")
    text = _TAGS.sub(" ", _PREAMBLE.sub("", prompt.encode(errors="replace").decode()))
    text = re.sub(r"\\[()\[\]]", " ", text)
    unwanted = ["".join(found) for found in _EXCLUDED.findall(text)]
    text = _SETTING.sub(" ", _EXCLUDED.sub(" ", text))
    text = _without_brackets(text, unwanted)
    unwanted += [first for first, _ in _SCHEDULED.findall(text)]
    text = _SCHEDULED.sub(r"\2", text)
    wanted: list[str] = []
    for part, weight in _weighted_parts(text):
        (unwanted if _is_against(weight) else wanted).append(part)
    return _tidy(", ".join(wanted)), _tidy(", ".join(unwanted))


def _is_against(weight: str | None) -> bool:
    return weight is not None and float(weight) <= 0


def _without_brackets(text: str, unwanted: list[str]) -> str:
    """Unwraps (words:1.2) and (words)1.2, and moves those with no weight above zero to `unwanted`."""
    levels: list[list[str]] = [[]]
    for token in _BRACKET.split(text):
        if token == "(":
            levels.append([])
        elif token.startswith(")") and len(levels) > 1:
            words, weight = "".join(levels.pop()), token[1:] if token[1:].strip("+-") else None
            if inner := _WEIGHT.search(words, max(0, len(words) - 64)):
                words, weight = words[: inner.start()], inner[1]
            (unwanted if _is_against(weight) else levels[-1]).append(words)
        else:
            levels[-1].append(token)
    return " ".join(map("".join, levels))


def _weighted_parts(text: str) -> Iterator[tuple[str, str | None]]:
    """Each stretch of a prompt, with the weight that is written before or after it."""
    if _WEIGHT_FIRST.search(text):
        parts = re.split(rf"((?<![\w.]){_NUMBER})?::", text)
        yield from zip(parts[::2], [None, *parts[1::2]], strict=True)
        return
    parts = re.split(rf"::((?:\s+(?=-))?{_NUMBER}(?!\w))?", text)
    if len(parts) == 3 and _is_against(parts[1]) and not _tidy(parts[2]):
        # Nobody is against their whole prompt, so in "a photo, cat::-1" the weight is the last clause's.
        rest, _, last = parts[0].rpartition(",")
        parts = [rest, None, last, parts[1], ""]
    for part, weight in zip(parts[::2], [*parts[1::2], None], strict=True):
        clauses = re.split(r"\bAND(?:_[A-Z]+)?\b|\|", part)
        for clause in clauses:
            own = _WEIGHT.search(clause) if len(clauses) > 1 else None
            # A time, such as 5:00, is no weight.
            if own and _is_against(own[1]) and own[1] != "00":
                yield clause[: own.start()], own[1]
            else:
                yield clause, weight


def _tidy(text: str) -> str:
    text = re.sub(r"[()\[\]{}_]", " ", text)
    clauses = re.split(r"\bBREAK\b|[|\n]", text)
    text = re.sub(r"(?: ?,)+", ",", " ".join(", ".join(clauses).split())).strip(" ,")
    return text if any(letter.isalnum() or not letter.isascii() for letter in text) else ""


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
