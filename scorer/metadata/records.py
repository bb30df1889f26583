"""Reads the records in which generators state their prompt and seed outright."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from sd_parsers.exceptions import ParserError
from sd_parsers.parsers import AUTOMATIC1111Parser, InvokeAIParser, NovelAIParser

from .edits import is_editor, is_order

# Any program may have written these texts, so they can have any shape.
MALFORMED = (ParserError, ValueError, TypeError, LookupError, AttributeError, RecursionError)
_LONGEST = 100_000  # characters of a record that is not JSON; the parsers take quadratic time on some
_LONGEST_JSON = 8_000_000  # a small file can unpack to far more, and parsing takes up to 25 bytes for each
_RAW_PROMPT = re.compile(r', Raw prompt: ("(?:[^"\\]|\\.)*"|[^,\n]*)')
_PLACEHOLDERS = ("unknown", "undefined", "none", "null", "n/a")  # what savers write when nothing is wired in
_A1111, _INVOKEAI, _NOVELAI = AUTOMATIC1111Parser(), InvokeAIParser(), NovelAIParser()


class Record(NamedTuple):
    prompt: str
    seed: int | None
    edits: bool  # the prompt is an instruction


def record_in(texts: Mapping[str, str]) -> Record | None:
    """The first record among a file's texts that gives a prompt, or else the first that can be read."""
    first = None
    for key in _PARSERS:
        if key in texts:
            with suppress(*MALFORMED):
                record = _PARSERS[key](texts, key)
                if record.prompt:
                    return record
                first = first or record
    return first


def parsed(value: Any) -> Any:
    """The value of a JSON text. Some savers nest one as a text, and others as the value itself."""
    return json.loads(_within(value, _LONGEST_JSON)) if isinstance(value, str) else value


def _record(
    prompt: Any, seed: Any, model: Any = "", from_picture: Any = False, edits: bool = False
) -> Record:
    prompt = prompt.strip().replace("\r\n", "\n")
    number = int(seed) if re.fullmatch(r"\d{1,20}", str(seed)) else None
    if prompt.casefold() in _PLACEHOLDERS:
        return Record("", number or None, False)  # there, a seed of 0 is a placeholder too
    return Record(prompt, number, edits or is_editor(str(model)) or bool(from_picture and is_order(prompt)))


def _parameters(texts: Mapping[str, str], key: str) -> Record:
    """Reads a "parameters" record: lines of text from A1111 and its relatives, or else JSON."""
    try:
        record = parsed(texts[key])
    except json.JSONDecodeError:
        return _a1111(texts[key])
    if "Comment" in record:
        return _novelai(record, "Comment")
    if swarm := record.get("sui_image_params"):
        keys = [*swarm, *record.get("sui_extra_data", ())]
        from_picture = any(key.startswith(("initimage", "promptimages")) for key in keys)
        return _record(swarm["prompt"], swarm.get("seed"), swarm.get("model"), from_picture)
    if "c" in record:  # Draw Things doesn't say whether a picture went in
        return _record(record["c"], record.get("seed"), record.get("model"), from_picture=True)
    return _record(record["prompt"], record.get("seed"))  # Fooocus


def _a1111(text: str) -> Record:
    # The parser insists on a sampler, which SD.Next leaves out, and on one negative prompt at most.
    before, steps, after = f"\n{_within(text, _LONGEST)}".rpartition("\nSteps: ")
    if steps:
        text = f"{before.partition('Negative prompt:')[0]}\nSampler: any, Steps: {after}"
    info = _A1111.parse({"parameters": text})
    prompt, settings = info.full_prompt, info.metadata
    # Fooocus expands the prompt anew for each seed, and gives what was typed apart.
    if raw := _RAW_PROMPT.search(text):
        prompt = json.loads(raw[1]) if raw[1].startswith('"') else raw[1]
    model = getattr(info.samplers[0].model, "name", "")
    two_passes = any(key.startswith(("Hires", "Refiner")) for key in settings)
    from_picture = "Denoising strength" in settings and not two_passes
    # Only InstructPix2Pix has this scale, but SD.Next gives the name to that of its second pass.
    edits = "Image CFG scale" in settings and settings.get("App") != "SD.Next"
    return _record(prompt, info.samplers[0].parameters.get("seed"), model, from_picture, edits)


def _novelai(texts: Mapping[str, str], key: str) -> Record:
    # The parser insists on two more texts, which some files lack.
    described = parsed(texts[key]).get("prompt") or texts["Description"]
    info = _NOVELAI.parse({"Comment": texts[key], "Description": described, "Source": ""})
    characters = (info.metadata.get("v4_prompt") or {}).get("caption", {}).get("char_captions", ())
    prompt = " | ".join([info.full_prompt, *(each["char_caption"] for each in characters)])
    return _record(prompt, info.samplers[0].parameters.get("seed"))


def _invokeai(texts: Mapping[str, str], key: str) -> Record:
    record = parsed(texts[key])
    model = (record.get("model") or {}).get("name")
    from_picture = record.get("ref_images") or record.get("init_image")
    return _record(record.get("positive_prompt") or "", record.get("seed"), model, from_picture)


def _invokeai_2(texts: Mapping[str, str], key: str) -> Record:
    # A long run of spaces would stall the parser.
    info = _INVOKEAI.parse({key: re.sub(r"\s+", " ", _within(texts[key], _LONGEST))})
    return _record(info.full_prompt, info.samplers[0].parameters.get("seed"))


def _within(text: str, longest: int) -> str:
    if len(text) > longest:
        raise ValueError("The record is too long.")
    return text


_PARSERS = {
    "parameters": _parameters,
    "invokeai_metadata": _invokeai,
    "sd-metadata": _invokeai_2,
    "Dream": _invokeai_2,
    "Comment": _novelai,
    "xmp comment": _parameters,
}
