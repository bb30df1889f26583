"""What goes to an accelerator and back. The meta device stands in for one: it has shapes, and no values."""

import pytest
import torch
from material import drawing, drawings
from torch.utils._python_dispatch import TorchDispatchMode

from dino_aesthetic import Scorer
from dino_aesthetic.backbones.backbone import Runtime, offloaded
from dino_aesthetic.embedding.cache import cache_of
from dino_aesthetic.scoring.loader import formula_of, read_head

pytestmark = pytest.mark.every_pass

META = torch.device("meta")


class Traffic(TorchDispatchMode):
    """Notes each copy between host and device. A read gives zeros; any other kind of wait raises."""

    def __init__(self):
        super().__init__()
        self.up, self.down = [], []

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        named = named or {}
        if operation is torch.ops.aten._to_copy.default and named.get("device") not in (
            None,
            arguments[0].device,
        ):
            (self.up if arguments[0].is_cpu else self.down).append(arguments[0])
            if not arguments[0].is_cpu:
                return torch.zeros(arguments[0].shape, dtype=arguments[0].dtype)
        return operation(*arguments, **named)


@pytest.fixture(params=["dinov2-small", "siglip2-base"])
def far(request, monkeypatch):
    # Outside inference mode, a move reaches the dispatcher as the one copy operation.
    monkeypatch.setattr(torch, "inference_mode", lambda *_: torch.no_grad())
    return lambda **more: Scorer(formula_of(read_head(request.param), Runtime(META, **more)), "far")


@pytest.mark.parametrize("kind", ["float tensors", "PIL images"])
def test_a_chunk_from_the_host_goes_up_once_as_bytes_and_comes_back_once(far, kind):
    scorer = far()
    with Traffic():
        scorer.score(drawing(99))
    images = drawings(32) if kind == "float tensors" else [drawing(number) for number in range(32)]
    with Traffic() as traffic:
        scorer.score(images)
    assert [(each.dtype, each.shape) for each in traffic.up] == [(torch.uint8, (16, 3, 224, 224))] * 2
    assert len(traffic.down) == 2


def test_images_on_the_device_stay_there_with_one_wait_for_a_group(far):
    scorer, images = far(), torch.empty(8, 1024, 1024, 3, device=META)
    with Traffic():
        scorer.score(images)
    cache_of(scorer.backbone).clear()
    with Traffic() as traffic:
        scorer.score(images)
    assert not traffic.up and [each.dtype for each in traffic.down] == [torch.uint8, torch.float32]
    assert traffic.down[0].numel() < images.numel() / 20


def test_offloaded_weights_go_up_once_a_call_and_are_never_copied_back(far):
    scorer = far(placement=offloaded)
    weights = scorer.backbone.encoder.state_dict()
    for uploads in (len(weights) + 2, 0):  # the second call finds all in the cache
        with Traffic() as traffic:
            scorer.score(drawings(32))
        assert (len(traffic.up), len(traffic.down)) == (uploads, min(uploads, 2))
    with Traffic(), pytest.raises(ValueError, match="position 16"):
        scorer.score([*drawings(16, 50), drawings(1) * 255])
    assert all(tensor.is_cpu for tensor in scorer.backbone.encoder.state_dict().values())
