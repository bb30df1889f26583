"""Sets a scorer to an audience, and reads the spread of that audience's ratings."""

import re
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from ..embedding.cache import State
from ..errors import InputError
from ..images.inputs import Images
from ..scorer import Scorer
from ..storage.text import number
from .head import AudienceHead


def for_audience(scorer: Scorer, traits: Mapping[str, Any]) -> Scorer:
    head = deepcopy(audience_head(scorer))
    head.audience = head.traits.code(traits).double()
    moved = replace(scorer, model=replace(scorer.model, head=head), taste=None, generic=None)
    return moved.with_calibration(head.predict(head.reference)[1])


def distribution(scorer: Scorer, images: Images) -> Tensor:
    head = audience_head(scorer)
    if not head.network.gives_audience_histogram:
        raise InputError(
            f"A {head.settings['network']} head gives an audience's score, but not its distribution. "
            "Train a nima-trait head for that."
        )
    rows = [torch.zeros(0, len(head.levels))]
    for job in scorer.embed(images):
        views = head.predict(head.components(torch.from_numpy(job.result().views)))[0]
        unknown = job.result().state == State.NOT_FINITE
        rows.append(views.mean(dim=0, keepdim=True).float() * (torch.nan if unknown else 1))
    return torch.cat(rows)


def divisiveness(scorer: Scorer, images: Images) -> Tensor:
    shares, levels = distribution(scorer, images), audience_head(scorer).levels.float()
    return (shares * (levels - (shares @ levels)[:, None]).square()).sum(dim=1).sqrt()


def audience_head(scorer: Scorer) -> AudienceHead:
    if not isinstance(scorer.model.head, AudienceHead):
        raise InputError(
            f"{scorer.name} knows no audiences. Use a head from `dino-aesthetic train --raters`, "
            "and choose the audience before adding a taste."
        )
    return scorer.model.head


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
