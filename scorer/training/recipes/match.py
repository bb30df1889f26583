"""The recipe of the head that tells how well an image follows its prompt."""

import torch
from torch import Tensor

from ...backbones.layout import Layout
from ...heads.match import MatchHead
from .experts import Experts

# Each is a slope, what is added to it below a knee, the knee, and how abruptly. All in deviations,
# and chosen on folds 0 to 2. The cosine counts most where it is poor: that rejects a picture of
# something else, and leaves the order of fair matches to their quality.
_COSINE = (0.4, 1.4, -1.0, 2.0)
# Soundness counts mainly against garbled images. More agrees better with the ratings here, in
# which quality and match go together, and would mislead where they don't.
_SOUNDNESS = (0.15, 0.5, 0.0, 3.0)
_BESIDE_QUALITY = 4 / 3  # what a deviation of that sum counts for at weight 1, in deviations of quality


def fit_match(layout: Layout, experts: Experts, features: Tensor, texts: Tensor, sound: Tensor) -> MatchHead:
    """Fits the head to generations and their prompts' vectors. The `sound` ones' median gets 0."""
    head = MatchHead(layout)
    head.soundness, head.usual_text = experts.soundness, texts.unique(dim=0).mean(dim=0)
    inputs = torch.cat([features, head.direction(texts)], dim=1)
    cosines = head.cosines(inputs)
    head.cosine_scale = torch.stack([cosines.mean(), cosines.std()])
    head.cosine_shape, head.soundness_shape = torch.tensor(_COSINE), torch.tensor(_SOUNDNESS)
    head.output_scale = torch.tensor([_BESIDE_QUALITY * experts.sharpness, 0.0])
    head.output_scale[1] = -head(inputs[sound]).median()
    return head
