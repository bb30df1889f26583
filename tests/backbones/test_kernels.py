"""Scores don't depend on operations that Apple GPUs have got wrong, which are emulated here."""

import pytest
import torch
from material import as_float
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode

from dino_aesthetic import Scorer
from dino_aesthetic.images.pixels import as_picture

pytestmark = pytest.mark.every_pass


def test_a_fused_attention_that_ignores_batch_strides_changes_no_match(photos, encoded, monkeypatch):
    attend = F.scaled_dot_product_attention

    def faulty(query, key, value, **options):
        """The kernel for up to eight queries, on MPS before torch 2.12."""
        if query.shape[2] <= 8 and not key.is_contiguous():
            key, value = key[:1].expand_as(key), value[:1].expand_as(value)
        return attend(query, key, value, **options)

    scorer = Scorer.load("siglip2-base", "cpu")
    with encoded(scorer):
        expected = scorer.match(photos[:2], "a tabby cat")
    monkeypatch.setattr(F, "scaled_dot_product_attention", faulty)
    with encoded(scorer) as sizes:
        assert torch.allclose(scorer.match(photos[:2], "a tabby cat"), expected, atol=1e-3) and sizes == [2]


class StridedWrites(TorchDispatchMode):
    """Notes each operation that computes into a tensor that is not contiguous. A plain copy may."""

    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        named = named or {}
        if operation._schema.is_mutable and operation is not torch.ops.aten.copy_.default:
            target = named.get("out", arguments[0])
            if not target.is_contiguous():
                self.found.add(str(operation))
        return operation(*arguments, **named)


@pytest.mark.parametrize("model", ["dinov3-base", "dinov2-small", "siglip2-base"])
def test_nothing_is_computed_into_a_strided_view(model, photos, dinov3_weights, encoded, as_on_a_gpu):
    scorer = Scorer.load(model, "cpu", weights=dinov3_weights if model == "dinov3-base" else None)
    images = [as_float(photo.resize((96, 96))) for photo in photos[:2]]
    images.append(torch.cat([images[0], images[1][..., :1]], dim=2))  # with transparency
    with encoded(scorer) as sizes, StridedWrites() as writes:
        scorer.score(images)
        as_picture(images[2].permute(2, 0, 1))
    assert sizes == [3] and not writes.found
