"""Sets a head to an audience, and reads the spread of that audience's ratings."""

import re
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..backbones.settings import plain_torch
from ..embedding.cache import Embedding
from ..errors import InputError
from ..heads.calibration import Calibration
from ..heads.head import Head
from ..images.failures import State
from ..storage.text import number
from .head import AudienceHead


@plain_torch()
def for_audience(head: Head, traits: Mapping[str, Any]) -> Head:
    module = deepcopy(audience_module(head))
    module.audience = module.traits.code(traits).double()
    reference = head.calibration.reference if head.calibration else None
    return replace(
        head, module=module, calibration=Calibration.of(module.predict(module.reference)[1], reference)
    )


def distribution(head: Head, embeddings: Iterable[Embedding]) -> Tensor:
    module = audience_module(head)
    if not module.network.gives_audience_histogram:
        raise InputError(
            f"A {module.settings['network']} head gives an audience's score, but not its distribution. "
            "Train a nima-trait head for that."
        )
    rows = [module.levels.new_zeros(0, len(module.levels))]
    for embedding in embeddings:
        with plain_torch():
            views = module.predict(module.components(torch.from_numpy(embedding.views)))[0]
        rows.append(
            views.mean(dim=0, keepdim=True) * (torch.nan if embedding.state == State.NOT_FINITE else 1)
        )
    return torch.cat(rows).float()


def divisiveness(head: Head, shares: Tensor) -> Tensor:
    levels = audience_module(head).levels.float()
    means = (shares * levels).sum(dim=1, keepdim=True)
    return (shares * (levels - means).square()).sum(dim=1).sqrt()


def audience_module(head: Head) -> AudienceHead:
    if not isinstance(head.module, AudienceHead):
        raise InputError(
            "This model knows no audiences. Use a head from `dino-aesthetic train --raters`, "
            "and choose the audience before adding a taste."
        )
    return head.module


def parse_audience(lines: Iterable[str]) -> dict[str, dict[str, float]]:
    """Reads lines such as `age=18-27` and `rater=r1:2, r2:1`."""
    audience: dict[str, dict[str, float]] = {}
    for line in filter(str.strip, lines):
        name, _, values = line.partition("=")
        if not name.strip() or not values.strip():
            raise InputError(f"Can't read the audience {line!r}. Write trait=value, or trait=one:2, other:1.")
        mix = audience.setdefault(name.strip(), {})
        # Quotes keep a value's own commas and colons.
        for quoted, bare, weight in re.findall(r'\s*(?:"([^"]*)"|([^,:]+))\s*(?::([^,]*))?', values):
            amount = number(weight.strip() or "1")
            if amount is None:
                raise InputError(
                    f"In {line!r}, the weight {weight!r} is not a number. Write it like value:2."
                )
            value = quoted or bare.strip()
            if value:
                mix[value] = mix.get(value, 0.0) + amount
    return audience
