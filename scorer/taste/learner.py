"""Makes a taste from picks, and a personal head from a taste and a generic head."""

from dataclasses import dataclass, replace

from torch import Tensor

from ..backbones.settings import plain_torch
from ..errors import InputError
from ..heads.head import Head
from .head import Correction, TasteHead
from .kernel import Kernel
from .picks import Picks, check_pick_count, merge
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
        """Fits the picks, given a head's `generic` scores for their images, and its `quantiles`."""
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
    """Adds picks to a taste, which loses those whose images have left the same folders."""
    taste = Taste.empty(head.backbone) if taste is None else taste
    taste.check_backbone(head.backbone)
    picks = merge(taste.picks.from_folders_of(picks), picks, taste.picks)
    return replace(taste_of(head, picks), loaded=taste.loaded or taste.saved)


def measured(head: Head, taste: Taste) -> Taste:
    """Gives a taste's report its figures, if it was stored without any."""
    if taste.report.personal is not None or taste.is_blend:
        return taste
    taste.check_backbone(head.backbone)
    return replace(taste, report=taste_of(head, taste.picks).report)


@plain_torch()
def taste_of(head: Head, picks: Picks) -> Taste:
    check_pick_count(picks.size)
    report = report_on(picks, Fitted.over(picks, head).posterior) if picks else Report(0)
    return Taste(head.backbone, ((1.0, picks),), report)


@plain_torch()
def corrected(head: Head, taste: Taste, strength: float) -> Head:
    """Puts a taste on a head, which keeps its percentiles only if its calibration kept images."""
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
