"""Follows a ComfyUI graph back from the node that saves or shows an image, to its prompt and seed.

A saved file holds the graph as it ran: subgraphs are unpacked, and bypassed nodes are gone.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from .edits import is_editor, is_order
from .values import Graph, Values

# What an input is for, by its name. The first that fits counts.
_PATTERNS = {
    # These don't say what the image shows. A dual guider's cond2 is its negative.
    "aside": r"negative|^(neg|cond2|model|clip|vae|mask|scorer|sigmas|filename_prefix)$|width$|height$|size$",
    "seed": r"(^|\.)(noise_)?seed$",
    "prompt": r"(^|\.)((positive_|user_)?prompt|prompt_text)$",
    # These hold a prompt only on an encoder. Elsewhere, "text" may be a watermark.
    "text": r"^(text(_[gl])?|clip_[gl]|t5xxl|llama|bert|mt5xl|qwen25_7b)$",
    "conditioning": r"positive|conditioning|^cond1?$",
    "picture": r"(image|pixel|latent|sample|video|frame)(s|_?\d+|_[a-z]+)?$",
}
_WORDY = re.compile(r"text|prompt|string|value|positive|clip_[gl]|t5xxl")
_FILE = re.compile(r"\.\w{2,11}( \[\w+\])?$")
_COUNTED = re.compile(r"(.*)_\d{5,}_?\.\w+")
_SEARCHES = re.compile(r"DinoAestheticBestOfN.*Sampler")
# Nodes that look for something in a picture, or talk about it.
_DETECTOR = re.compile(r"Detect|Segment|SAM\d?(?![A-Z])|Grounding|Florence|CLIPSeg|YOLO|Yolo|Caption|Tagger")
# Nodes that hand a picture to the model beside the prompt, for it to edit.
_REFERENCE = re.compile(r"Reference|PixToPix|Edit|Kontext")
# Nodes that are known to leave each image at its place in the batch.
_IN_PLACE = re.compile(
    r"VAE(De|En)code(Tiled)?|LatentUpscale(By)?|ImageScale(By|ToTotalPixels)?|ImageUpscaleWithModel"
    r"|KSampler(Advanced)?|DinoAestheticScore"
)
_MODEL_KEYS = ("unet_name", "ckpt_name")
_REDRAWN = 0.7  # the denoise above which a later pass can change what a picture shows
_LONGEST_NAME = 100  # of a node's kind or an input
_MOST_TEXTS = 8  # on one encoder
_MOST_STEPS = 200_000  # inputs looked at in one graph; the largest of the host's templates takes under 2,000


class _Roles(dict[str, str]):
    """The role of each input's name. Looking one up is the commonest step, and quicker than a call."""

    def __missing__(self, key: str) -> str:
        role = next(
            (role for role, pattern in _PATTERNS.items() if re.search(pattern, key[-_LONGEST_NAME:])), ""
        )
        if len(key) <= _LONGEST_NAME and len(self) < 10_000:
            self[key] = role
        return role


_ROLES = _Roles()


@dataclass(slots=True)
class Trace:
    """What lies upstream of the saved image. None stands for a value that only running would tell."""

    prompts: set[str | None] = field(default_factory=set)
    seeds: set[int | None] = field(default_factory=set)
    texts: set[str] = field(default_factory=set)  # beside a certain prompt, or in place of one
    searched: bool = False  # the seed is only where a search began
    moved: bool = False  # an image may have left its place in the batch that the seed made
    edits: bool = False  # the prompt is an instruction
    inputs: set[str] = field(default_factory=set)  # the files of the pictures that went in
    batch: int = 1
    captions: set[str] = field(default_factory=set)  # typed into the saver, and never seen by a model


@dataclass(slots=True)
class _Pass(Trace):
    """One node that generates, with what it was told."""

    name: str = ""
    canvas: list[str] = field(default_factory=list)  # the nodes whose pictures it starts from
    shown: list[str] = field(default_factory=list)  # and those that come with its prompt


def trace(graph: Graph, file_name: str) -> Trace:
    """Traces how the file of this name was made. Raises ValueError if the graph is too large to follow."""
    return _Walk(graph).trace(file_name)


def batch_seed(graph: Graph, link: Any) -> int | None:
    """The seed that began the images on this link, if it and their places in its batch are certain."""
    found = Trace()
    if Values(graph).is_link(link):
        with suppress(ValueError):
            _Walk(graph).passes([str(link[0])], found)
    return found.seeds.pop() if len(found.seeds) == 1 and not found.moved else None


def used_outputs(graph: Graph, name: str | None) -> set[int]:
    """The numbers of a node's outputs that lead somewhere."""
    values = (value for node in graph.values() for value in node["inputs"].values())
    return {value[1] for value in values if isinstance(value, list) and len(value) == 2 and value[0] == name}


def widget_texts(workflow: dict[str, Any]) -> set[str]:
    """The texts in the editor's form of a graph, whose values have no names."""
    parts = [workflow, *workflow.get("definitions", {}).get("subgraphs", [])]
    return {
        value
        for part in parts
        for node in part["nodes"]
        if "Note" not in node["type"] and isinstance(node.get("widgets_values"), list)
        for value in node["widgets_values"]
        if _is_text("text" if "Text" in node["type"] else "", value)
    }


class _Walk:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._values = graph, Values(graph)
        self._steps = 0

    def trace(self, file_name: str) -> Trace:
        found, starts = Trace(), []
        savers = self._savers(file_name)
        for saver in savers:
            inputs = self._inputs(saver)
            starts += self._pictures(inputs) or [saver]
            found.captions |= {value.strip() for value in inputs.values() if isinstance(value, str)}
        first, later = self.passes(starts, found)
        telling = first + [each for each in later if each.edits or self._redraws(each.name)]
        for each in telling:
            found.prompts |= each.prompts
            found.texts |= each.texts
            found.edits |= each.edits
        found.prompts.discard("")
        if len(found.prompts) != 1 or None in found.prompts:
            found.texts = self._texts_upstream([each.name for each in telling] or starts)
        self._add_inputs(savers, found)
        return found

    def _savers(self, file_name: str) -> list[str]:
        """The nodes that may have written this file. Its name tells them apart, unless it was renamed."""
        prefixes = {
            name: node["inputs"]["filename_prefix"]
            for name, node in self._graph.items()
            if "filename_prefix" in node["inputs"]
        }
        counted = _COUNTED.fullmatch(file_name)
        # A prefix that is wired in, or holds a %pattern%, could have become any name.
        possible = [
            name
            for name, prefix in prefixes.items()
            if counted and (not isinstance(prefix, str) or "%" in prefix or _last_part(prefix) == counted[1])
        ]
        if possible:
            return possible
        savers = [
            name
            for name, node in self._graph.items()
            if name in prefixes or ("Save" in node["class_type"] and self._pictures(node["inputs"]))
        ]
        if savers:
            return savers
        used = {source for node in self._graph.values() for source in self._sources(node["inputs"].values())}
        return [name for name in self._graph if name not in used]

    def passes(self, starts: list[str], found: Trace) -> tuple[list[_Pass], list[_Pass]]:
        """Finds the passes that began the picture and those that went on, and gives `found` its seeds."""
        passes: dict[str, _Pass | None] = {}
        later: set[str | None] = set()
        moved_before: set[str | None] = set()  # the passes whose pictures may come to them in another order
        stray_seeds: set[int | None] = set()
        waiting: list[tuple[str, str | None]] = [(start, None) for start in starts]
        seen = set()
        while waiting:
            name, after = step = waiting.pop()
            if step in seen:
                continue
            seen.add(step)
            inputs = self._inputs(name)
            if name not in passes:
                passes[name] = self._pass(name, inputs)
            if own := passes[name]:
                later.add(after)
                found.moved |= own.searched
                # The picture that steers a ControlNet is not the one that comes out.
                waiting += [(source, name) for source in own.canvas + (own.shown if own.edits else [])]
                continue
            if "batch_size" in inputs:
                found.batch = self._values.integer(inputs["batch_size"]) or 1
            seeds = self._seeds(inputs)
            sources = self._sources(value for key, value in inputs.items() if _ROLES[key] in ("picture", ""))
            stray_seeds |= seeds
            waiting += [(source, after) for source in sources]
            if (seeds or sources) and not self._leaves_in_place(name):
                moved_before.add(after)
        first = [each for each in passes.values() if each and each.name not in later]
        # Without a pass, as from an upscaler, any seed on the way counts.
        found.seeds = {seed for each in first for seed in each.seeds} if first else stray_seeds
        found.searched = any(each.searched for each in first)
        found.moved |= not moved_before.isdisjoint({None, *later})
        return first, [each for each in passes.values() if each and each.name in later]

    def _pass(self, name: str, inputs: dict[str, Any]) -> _Pass | None:
        """The pass that this node makes, or None unless it generates."""
        roles = {_ROLES[key] for key in inputs}
        samples = "latent_image" in inputs or (
            "seed" in roles and ("steps" in inputs or "conditioning" in roles)
        )
        asks = "prompt" in roles and "clip" not in inputs  # a service, not an encoder
        # A detailer's prompt is for a face or a hand.
        if not (samples or asks or "seed" in roles) or "Detailer" in self._kind(name):
            return None
        found = _Pass(name=name, canvas=self._pictures(inputs))
        found.searched = bool(_SEARCHES.fullmatch(self._kind(name)))
        waiting, seen = [(name, 0, False)], set()
        while waiting:
            step = waiting.pop()
            if step not in seen:
                seen.add(step)
                waiting += self._read(*step, found)
        # Such as one that adds grain, or samples a depth map.
        if found.prompts <= {""} and not (samples and found.seeds):
            return None
        found.edits |= bool(found.canvas and (asks or not samples))
        if not found.prompts:
            found.prompts.add(None)
        return found

    def _read(self, name: str, slot: int, conditions: bool, found: _Pass) -> list[tuple[str, int, bool]]:
        """Adds what one node tells a pass, and gives the links to follow from there."""
        kind, inputs, values = self._kind(name), self._inputs(name), self._values
        if kind == "ConditioningZeroOut":
            return []
        texts: list[str | None] = []
        onward, pictures = [], []
        found.seeds |= self._seeds(inputs)
        for key, value in inputs.items():
            role = _ROLES[key]
            if role in ("aside", "seed") or not (role or isinstance(value, list)):  # most are plain settings
                continue
            if role == "prompt" or (conditions and role == "text"):
                texts.append(values.text(value))
            elif conditions and key == "positive" and (text := values.text(value)) is not None:
                texts.append(text)  # an all-in-one loader's
            elif not values.is_link(value):
                continue
            elif role == "picture":
                pictures.append(str(value[0]))
            elif conditions and slot == 1 and key == "positive" and "negative" in inputs:
                texts.append(None)  # it may be the negative that comes out here
            else:
                conditioning = role == "conditioning" or (conditions and key.startswith("on_"))
                onward.append((str(value[0]), value[1], conditioning))
        if None in texts or len(texts) > _MOST_TEXTS:
            found.prompts.add(None)
        elif texts:
            *others, fullest = sorted([str(text).strip() for text in texts], key=len)
            found.prompts.add(fullest)
            found.texts |= {other for other in others if other not in fullest}
        if pictures and name != found.name:
            found.shown += pictures
            found.edits |= bool(texts or _REFERENCE.search(kind))
        return onward

    def _seeds(self, inputs: dict[str, Any]) -> set[int | None]:
        if inputs.get("add_noise") in ("disable", False):  # it only finishes what another sampler began
            return set()
        return {self._values.integer(value) for key, value in inputs.items() if _ROLES[key] == "seed"}

    def _leaves_in_place(self, name: str) -> bool:
        kind = self._kind(name)
        is_set_switch = kind == "ComfySwitchNode" and "switch" not in self._inputs(name)
        return is_set_switch or bool(_IN_PLACE.fullmatch(kind))

    def _redraws(self, name: str) -> bool:
        inputs = self._inputs(name)
        for source in self._sources([inputs.get("sigmas")]):
            inputs = self._inputs(source)
        denoise = self._values.of(inputs.get("denoise"))
        return isinstance(denoise, (int, float)) and denoise > _REDRAWN

    def _add_inputs(self, savers: list[str], found: Trace) -> None:
        """Names the pictures that were loaded, and looks for signs that they were edited."""
        if not [node for node in self._graph.values() if "image" in node["inputs"]]:
            return
        upstream = [self._graph[name]["inputs"] for name in self._upstream(savers, everything=True)]
        found.inputs = {file for inputs in upstream if isinstance(file := inputs.get("image"), str) and file}
        if found.inputs:
            models = (str(inputs[key]) for inputs in upstream for key in _MODEL_KEYS if key in inputs)
            found.edits |= any(map(is_editor, models)) or any(map(is_order, filter(None, found.prompts)))

    def _texts_upstream(self, starts: list[str]) -> set[str]:
        return {
            value
            for name in self._upstream(starts, everything=False)
            for key, value in self._inputs(name).items()
            if _ROLES[key] != "aside" and _is_text(key, value)
        }

    def _upstream(self, starts: list[str], everything: bool) -> set[str]:
        waiting, seen = list(starts), set(starts)
        while waiting:
            inputs = self._inputs(waiting.pop())
            for key, value in inputs.items():
                followed = isinstance(value, list) and (everything or _ROLES[key] != "aside")
                if followed and self._values.is_link(value) and (source := str(value[0])) not in seen:
                    seen.add(source)
                    waiting.append(source)
        return seen

    def _inputs(self, name: str) -> dict[str, Any]:
        """The inputs that bear on the picture. Of a detector, that is only the picture that it gets."""
        inputs = self._values.live_inputs(name)
        self._steps += len(inputs) + 1
        if self._steps > _MOST_STEPS:
            raise ValueError("The graph is too large.")
        if "image" in inputs and ("threshold" in inputs or _DETECTOR.search(self._kind(name))):
            return {"image": inputs["image"]}
        return inputs

    def _kind(self, name: str) -> str:
        return self._graph[name]["class_type"][:_LONGEST_NAME]

    def _pictures(self, inputs: dict[str, Any]) -> list[str]:
        return self._sources([inputs[key] for key in inputs if _ROLES[key] == "picture"])

    def _sources(self, values: Iterable[Any]) -> list[str]:
        return [str(value[0]) for value in values if self._values.is_link(value)]


def _last_part(prefix: str) -> str:
    return prefix.replace("\\", "/").rpartition("/")[2]


def _is_text(key: str, value: Any) -> bool:
    """Whether a value is prose, and no file name or setting, which differ between runs of one prompt."""
    if not isinstance(value, str) or not value.strip():
        return False
    return bool(_WORDY.search(key) or (" " in value and not _FILE.search(value[-32:])))
