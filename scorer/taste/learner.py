"""From picks to a taste, and from a taste and a head to another head."""

from dataclasses import dataclass, replace

from torch import Tensor

from ..backbones.settings import plain_torch
from ..errors import InputError
from ..heads.head import Head
from .head import Correction, TasteHead
from .kernel import Kernel
from .picks import Picks
from .posterior import SLOPE, Posterior, score_scale
from .report import Report
from .taste import Taste
from .validation import report_on

MAX_STRENGTH = 2.0


@dataclass(frozen=True)
class Fitted:
    """One person's picks, over one generic head."""

    kernel: Kernel
    points: Tensor
    posterior: Posterior
    centre: float
    spread: float

    @classmethod
    def of(cls, picks: Picks, generic: Tensor, quantiles: Tensor | None) -> "Fitted":
        """`generic` are the head's scores for the picks' images, and `quantiles` its calibration."""
        kernel = Kernel(picks.layout).fit(picks.features)
        points = kernel.points(picks.features)
        centre, spread = score_scale(generic, quantiles)
        return cls(kernel, points, Posterior(picks, points, (generic - centre) / spread), centre, spread)

    @classmethod
    def over(cls, picks: Picks, head: Head) -> "Fitted":
        quantiles = head.calibration.quantiles if head.calibration else None
        return cls.of(picks, head.scores(picks.features), quantiles)

    def opinion(self, features: Tensor, generic: Tensor) -> Tensor:
        return self.posterior.opinion(self.kernel.points(features), (generic - self.centre) / self.spread)


@plain_torch()
def extended(head: Head, taste: Taste | None, picks: Picks) -> Taste:
    taste = Taste.empty(head.backbone) if taste is None else taste
    taste.check_backbone(head.backbone)
    return replace(taste_of(head, taste.picks.renewed(picks)), loaded=taste.loaded)


def combined(head: Head, first: Taste | None, second: Taste) -> Taste:
    """Both tastes' picks as one person's or, if either is a blend, in equal parts."""
    if not first:
        return second
    first.check_backbone(second.backbone)
    if len(first.members) > 1 or len(second.members) > 1:
        return Taste.blend([first, second]) if second else first
    return taste_of(head, first.picks.merged(second.picks))


def measured(head: Head, taste: Taste) -> Taste:
    """With figures in its report, if it was stored without any."""
    if taste.report.personal is not None or len(taste.members) > 1:
        return taste
    taste.check_backbone(head.backbone)
    return replace(taste, report=taste_of(head, taste.picks).report)


def saved_over(head: Head, stored: Taste | None, taste: Taste, replacing: bool) -> Taste:
    """What a file holds once `taste` is added to it, or replaces it.

    Picks that were recorded into the file outlast a replacement, since nothing can make them again.
    """
    if stored is not None and taste.same_as(stored):
        return stored
    # Here they are only saved, so a later replacement takes them out.
    plain = tuple((weight, replace(picks, recorded=frozenset())) for weight, picks in taste.members)
    taste = replace(taste, members=plain)
    if stored is None or (replacing and not any(picks.recorded for _, picks in stored.members)):
        return taste
    if len(stored.members) > 1 or len(taste.members) > 1:
        fix = "That taste holds recorded picks" if replacing else "Or choose 'replace it'"
        raise InputError(f"That name is taken, and a blend can't be mixed with picks. Choose another. {fix}.")
    stored.check_backbone(taste.backbone)
    if replacing:
        return taste_of(head, taste.picks.merged(stored.picks.only(stored.picks.recorded)))
    return taste_of(head, stored.picks.renewed(taste.picks))


@plain_torch()
def taste_of(head: Head, picks: Picks) -> Taste:
    report = report_on(picks, Fitted.over(picks, head).posterior) if picks else Report(0)
    return Taste(head.backbone, ((1.0, picks),), report)


@plain_torch()
def corrected(head: Head, taste: Taste, strength: float) -> Head:
    """A taste moves scores, so it has percentiles only if the calibration kept images to follow them by."""
    taste.check_backbone(head.backbone)
    if not 0 <= strength <= MAX_STRENGTH:
        raise InputError(f"strength runs from 0 to {MAX_STRENGTH:g}, not {strength}.")
    members = [(weight * strength, picks) for weight, picks in taste.members if picks and strength]
    if not members:
        return head
    layout = head.backbone.layout
    counts = [len(picks.features) for _, picks in members]
    module = TasteHead(layout, head.module, list(layout.taste_shares), counts)
    for (weight, picks), correction in zip(members, module.corrections, strict=True):
        assert isinstance(correction, Correction)
        fitted = Fitted.over(picks, head)
        # Dividing by the prior slope puts the opinion back on the generic head's own scale.
        correction.kernel, correction.points = fitted.kernel, fitted.points
        correction.weights = (fitted.posterior.weights * weight * fitted.spread / SLOPE).float()
        correction.leaning = (fitted.posterior.leaning * weight * fitted.spread).float()
        extra = weight * (fitted.posterior.slope / SLOPE - 1)
        module.gain += extra
        module.offset -= extra * fitted.centre
    personal = Head(head.backbone, module, framing=head.framing)
    return replace(
        personal, calibration=head.calibration and head.calibration.moved(head.scores, personal.scores)
    )
