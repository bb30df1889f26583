"""Check this machine: versions, device, weights, and each model's agreement and speed."""

import platform
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..backbones.devices import choose_device, describe_device
from ..backbones.hub import is_at_hand, weight_folders
from ..errors import AestheticError
from ..extras import version_of
from ..heads.models import MODELS
from ..scoring.checkup import check_model
from .options import add_device

_PACKAGES = (
    "dino-aesthetic",
    "torch",
    "timm",
    "pillow",
    "numpy",
    "safetensors",
    "huggingface_hub",
    "tokenizers",
)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--download", action="store_true", help="also fetch the models that aren't here yet")
    add_device(parser, store=False)


def run(options: Namespace) -> int:
    """Prints a report for pasting, which therefore leaves out the user's name."""
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}")
    print(", ".join(f"{name} {version_of(name)}" for name in _PACKAGES))
    device = choose_device(options.device)
    print(f"Device: {describe_device(device)}")
    sound = True
    for name, model in MODELS.items():
        missing = [file for file in model.downloads if not is_at_hand(file, weight_folders(()))]
        if missing and not options.download:
            print(
                f"\n{name}: not here. --download fetches its {sum(file.megabytes for file in missing):,} MB."
            )
            continue
        print(f"\n{name}:", flush=True)
        try:
            for finding, passed in check_model(name, device):
                print(f"  {'ok   ' if passed else 'WRONG'} {finding}", flush=True)
                sound &= passed
        except AestheticError as error:
            print(f"  WRONG {str(error).replace(str(Path.home()), '~')}")
            sound = False
    return 0 if sound else 1
