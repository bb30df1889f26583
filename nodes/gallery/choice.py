"""Which taste is chosen in the sidebar. It is kept beside the tastes, and never in a workflow."""

import json
from contextlib import suppress
from pathlib import Path

from ...scorer import AestheticError
from ...scorer.backbones.families import BACKBONES
from ...scorer.backbones.spec import BackboneSpec
from ...scorer.storage.files import FileKind, replacing
from ...scorer.taste.inbox import Inbox
from .. import names

DEFAULT = "my taste"
# In its place where a file has that name already. A taste that nobody chose must not change any ranking.
_FRESH = "my clicks"
_REMEMBERED = 50  # names, so that a new taste stays listed before its first click gives it a file
_FILE = FileKind("list of chosen tastes", lambda _: True)


def chosen_name() -> str:
    return _history()[0]


def choose(name: str) -> None:
    name = names.taste_name(name)
    history = list(dict.fromkeys([name, *_history()]))[:_REMEMBERED]
    with replacing(_path(), _FILE) as file:
        file.write(json.dumps({"format": 1, "chosen": history}).encode())


def pin() -> None:
    """Before the first click makes a file, which would otherwise move the default on."""
    if not _path().exists():
        choose(chosen_name())


def choices() -> list[str]:
    return sorted({*_history(), *names.taste_files()}, key=str.casefold)


def name_for(backbone: BackboneSpec) -> str:
    """A taste belongs to one model. On another, the chosen one goes on under that model's name."""
    name = chosen_name()
    with suppress(AestheticError):  # a damaged file is reported where it is used
        outline = Inbox(names.taste_path(name)).outline()
        if outline and outline.backbone != backbone:
            return _beside(name, backbone)
    return name


def family() -> list[str]:
    """Every name that `name_for` may give."""
    name = chosen_name()
    return [name, *(_beside(name, backbone) for backbone in BACKBONES.values())]


def _beside(name: str, backbone: BackboneSpec) -> str:
    suffix = f" ({backbone.model})"
    stem = name.rpartition("/")[2]
    while stem and not names.is_taste_name(stem + suffix):  # too long
        stem = stem[:-1]
    return stem + suffix


def _history() -> list[str]:
    """The latest first."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        if history := list(filter(names.is_taste_name, json.loads(_path().read_bytes())["chosen"])):
            return history
    return [_FRESH if DEFAULT in names.taste_files() else DEFAULT]


def _path() -> Path:
    return names.tastes_folder() / ".chosen.json"
