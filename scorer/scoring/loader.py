"""Finds models and head files, and makes a formula of one."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch

from ..audience.head import AudienceHead
from ..backbones.backbone import Backbone, Runtime, offloaded, resident
from ..backbones.devices import choose_device
from ..backbones.hub import DownloadError, HubFile, open_file, weight_folders
from ..backbones.spec import BackboneSpec
from ..errors import ModelError
from ..heads.head import Head
from ..heads.headfile import HEAD_EXTENSIONS, read_head_file
from ..heads.models import MODELS, default_model
from ..heads.modules import ExpertsHead, GuardedHead, LinearHead, PublishedHead
from ..storage.files import PathLike
from ..taste.head import TasteHead
from .formula import Formula
from .quality import HeadTerm

_KINDS = (PublishedHead, LinearHead, GuardedHead, ExpertsHead, TasteHead, AudienceHead)
_INSTEAD = (
    "Or use the model dinov2-small, a small download: pass it as the model or --model, or in ComfyUI "
    "add Load Aesthetic Scorer and connect it to scorer."
)


def runtime_of(
    device: str | torch.device | None,
    precision: str,
    weights: PathLike | Sequence[PathLike] | None = None,
    offload: bool = False,
) -> Runtime:
    chosen = choose_device(device)
    given = [weights] if isinstance(weights, (str, os.PathLike)) else weights or ()
    folders = weight_folders(tuple(Path(folder).resolve() for folder in given if folder))
    return Runtime(chosen, precision, offloaded if offload and chosen.type != "cpu" else resident, folders)


def read_head(model: PathLike, folders: tuple[Path, ...] = ()) -> Head:
    if not (isinstance(model, str) and model in MODELS):
        if not Path(model).is_file():
            raise ModelError(
                f"Unknown model {str(model)!r}. Use {', '.join(MODELS)} or the path of a head file."
            )
        return read_head_file(Path(model), _KINDS)
    named = MODELS[model]
    if not isinstance(named.head, HubFile):
        return read_head_file(named.head, _KINDS)
    try:
        read = partial(read_head_file, kinds=_KINDS, expected=named.backbone)
        head = open_file(named.head, folders, read, named.downloads)
    except DownloadError as error:
        raise DownloadError(f"{error}\n{_INSTEAD}") from error
    if head.backbone != named.backbone:
        raise ModelError(
            f"{named.head.name} holds a head for {head.backbone.name}, but {model} runs "
            f"{named.backbone.name}. Replace that file with the published one."
        )
    return head


def model_on(backbone: BackboneSpec | None) -> str:
    """The model to use when none is named: the default or, if that is on another backbone, this one's own."""
    model = default_model()
    if backbone is None or (model not in MODELS and read_head(model).backbone == backbone):
        return model
    return backbone.model


def head_files(folder: Path) -> dict[str, Path]:
    """The files under a folder that are named like heads, by their paths from it."""
    weights = {file.local_name for model in MODELS.values() for file in model.downloads}
    paths = (path for path in sorted(folder.rglob("*")) if path.suffix.lower() in HEAD_EXTENSIONS)
    found = {path.relative_to(folder).as_posix(): path for path in paths if not path.name.startswith(".")}
    return {name: path for name, path in found.items() if name not in weights and path.is_file()}


def formula_of(head: Head, runtime: Runtime) -> Formula:
    return Formula(HeadTerm("quality", 1.0, Backbone.shared(head.backbone, runtime), head))
