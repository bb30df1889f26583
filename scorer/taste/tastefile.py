"""Reads and writes a taste file, tensor by tensor."""

import math
from dataclasses import asdict, dataclass
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from ..backbones.families import backbone_of
from ..backbones.layout import Layout
from ..backbones.spec import BackboneSpec
from ..storage.files import PathLike
from ..storage.tensors import read_tensors, reading, write_tensors
from .picks import Click, Kind, Picks, check_pick_count, click_key
from .report import Report

Members = tuple[tuple[float, Picks], ...]  # each person's weight and picks; the weights add up to 1


@dataclass(frozen=True)
class Outline:
    """A taste without its features, which are nearly all of the file and slow to read."""

    backbone: BackboneSpec
    report: Report
    is_blend: bool = False
    size: int = 0
    clicks: tuple[tuple[Click, float], ...] = ()  # with their values


def write_taste(path: PathLike, backbone: BackboneSpec, members: Members, report: Report) -> None:
    tensors = {}
    for number, (_, picks) in enumerate(members):
        check_pick_count(picks.size)
        tensors[f"{number}.features"] = picks.features
        tensors[f"{number}.picks"] = torch.tensor(picks.listed(), dtype=torch.float64).view(-1, 4)
        tensors[f"{number}.recorded"] = torch.tensor([key in picks.recorded for key in picks.values]).byte()
        tensors[f"{number}.folders"] = torch.tensor(
            [picks.folders.get(key, 0) for key in picks.values], dtype=torch.long
        )
        tensors[f"{number}.withdrawn"] = torch.tensor(sorted(picks.withdrawn), dtype=torch.long)
    details = {
        "weights": [weight for weight, _ in members],
        "clicks": [
            [{"image": image, **vars(click)} for image, click in picks.clicks.items()] for _, picks in members
        ],
        "report": asdict(report),
    }
    write_tensors(path, "taste", tensors, {**backbone.header(), **details})


def read_taste(path: PathLike) -> tuple[BackboneSpec, Members, Report]:
    with reading(path, "taste"):
        backbone, members, report = _parsed(*read_tensors(path, "taste"), path)
        for _, picks in members:
            rows, *size = picks.features.shape
            if size != [backbone.layout.size] or picks.images() != list(range(rows)):
                raise ValueError("its picks don't match its features")
        return backbone, members, report


def read_outline(path: PathLike) -> Outline:
    with reading(path, "taste"):
        backbone, members, report = _parsed(*read_tensors(path, "taste", leave_out=".features"), path)
        picks = members[0][1]
        if len(members) > 1:
            return Outline(backbone, report, is_blend=True)
        clicks = tuple((click, picks.values[click_key(image)]) for image, click in picks.clicks.items())
        return Outline(backbone, report, False, picks.size, clicks)


def _parsed(
    tensors: dict[str, Tensor], details: dict[str, Any], path: PathLike
) -> tuple[BackboneSpec, Members, Report]:
    backbone = backbone_of(details, path)
    weights = [float(weight) for weight in details["weights"]]
    if not math.isclose(sum(map(abs, weights)), 1):
        raise ValueError("its weights don't add up to 1")
    members = []
    for number, (weight, clicks) in enumerate(
        zip(weights, details.get("clicks", [[]] * len(weights)), strict=True)
    ):
        own = {
            name.partition(".")[2]: each for name, each in tensors.items() if name.startswith(f"{number}.")
        }
        members.append((weight, _picks(backbone.layout, own, clicks)))
    report = Report(**details["report"])
    # Format 1 tested a pair while its winner's other pairs stayed in, so its figures flatter.
    return backbone, tuple(members), Report(report.picks) if details["format"] == 1 else report


def _picks(layout: Layout, tensors: dict[str, Tensor], listed: list[dict[str, Any]]) -> Picks:
    rows = tensors["picks"]
    check_pick_count(len(rows))
    values = {(Kind(int(kind)), int(a), int(b)): value for kind, a, b, value in rows.tolist()}
    # A file that doesn't say has its pairs from Record Pick or the labelling page.
    recorded = frozenset(compress(values, tensors.get("recorded", rows[:, 0] == Kind.PAIR).tolist()))
    hashes = tensors["folders"].tolist() if "folders" in tensors else []
    folders = {key: folder for key, folder in zip(values, hashes, strict=False) if folder}
    clicks = {
        int(each["image"]): Click(
            tuple(map(int, each["rivals"])), str(each["picture"]), str(each["batch"]), float(each["time"])
        )
        for each in listed
    }
    if set(map(click_key, clicks)) != {key for key in values if key[0] == Kind.CLICK}:
        raise ValueError("its clicks don't match its picks")
    features = tensors.get("features", Picks.none(layout).features).float()
    withdrawn = frozenset(tensors["withdrawn"].tolist() if "withdrawn" in tensors else ())
    picks = Picks(layout, features, values, recorded, clicks, folders, withdrawn)
    check_pick_count(picks.size)
    return picks
