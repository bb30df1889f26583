"""Scores equal the reference recipe's, on every device that is here. `-k "cuda or mps"` runs the GPU's."""

import numpy as np
import pytest
import torch
from material import as_float, published_head, reference_scores, shapes
from PIL import Image
from scipy.stats import spearmanr
from torchvision import transforms

from dino_aesthetic import Scorer
from dino_aesthetic.backbones import backbone
from dino_aesthetic.embedding.cache import cache_of
from dino_aesthetic.images import pixels

CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device"))
MPS = pytest.param(
    "mps", marks=pytest.mark.skipif(not torch.backends.mps.is_available(), reason="no MPS device")
)
devices = pytest.mark.parametrize("device", ["cpu", CUDA, MPS])


def error(ours, reference):
    return float((ours - reference).abs().max() / reference.std())


@pytest.fixture(scope="module")
def small_reference(photos, tmp_path_factory):
    head = tmp_path_factory.mktemp("head") / "head.pt"
    torch.save(published_head(384), head)
    return head, reference_scores(shapes(photos), head)


@devices
@pytest.mark.every_pass
def test_dinov3_with_live_blocks(device, photos, dinov3_weights):
    pictures = shapes(photos)
    files = [
        dinov3_weights / name
        for name in ("v1_dinov3_vitb.pt", "vit_base_patch16_dinov3.lvd1689m.safetensors")
    ]
    reference = reference_scores(pictures, *files)
    scorer = Scorer.load("dinov3-base", device, weights=dinov3_weights)
    tensors = [as_float(picture).to(device) for picture in pictures]
    assert error(scorer.score(tensors), reference) < 0.02

    # The comparison can fail: without RoPE, it does.
    encoder, table = scorer.backbone.encoder, scorer.backbone.encoder.cos
    encoder.cos = None
    cache_of(scorer.backbone).clear()
    try:
        assert error(scorer.score(tensors[:3]), reference[:3]) > 0.05
    finally:
        encoder.cos = table
        cache_of(scorer.backbone).clear()


@devices
@pytest.mark.parametrize("form", ["pil", "host tensor", "device tensor", "array"])
@pytest.mark.every_pass
def test_real_dinov2(device, form, photos, small_reference, encoded):
    convert = {
        "pil": lambda picture: picture,
        "host tensor": as_float,
        "device tensor": lambda picture: as_float(picture).permute(2, 0, 1).contiguous().to(device),
        "array": np.asarray,
    }[form]
    head, reference = small_reference
    scorer = Scorer.load(head, device)
    with encoded(scorer) as sizes:
        assert error(scorer.score(map(convert, shapes(photos))), reference) < 0.02
    assert sum(sizes) == len(reference)


@pytest.mark.every_pass
def test_the_accelerators_path_run_on_the_cpu(photos, small_reference, encoded, as_on_a_gpu):
    head, reference = small_reference
    scorer = Scorer.load(head, "cpu")
    tensors = [as_float(picture) for picture in shapes(photos)]
    with encoded(scorer):
        assert error(scorer.score(tensors), reference) < 0.02
        with pytest.raises(ValueError, match="position 1"):
            scorer.score([tensors[0].flip(0), tensors[0] * 255])
    cache_of(scorer.backbone).clear()


@pytest.mark.parametrize(("resize", "share"), [(pixels.resize, 0.01), (pixels.resize_by_matrices, 0)])
@pytest.mark.parametrize("size", [(200, 300), (700, 1000), (31, 17)])
def test_resizing_gives_pillows_pixels(resize, share, size, photos):
    expected = np.array(photos[2].resize(size[::-1], Image.BICUBIC)).astype(int)
    found = (
        resize(torch.from_numpy(np.array(photos[2])).permute(2, 0, 1)[None], *size)[0]
        .permute(1, 2, 0)
        .numpy()
    )
    assert np.abs(found - expected).max() <= 2
    assert (found != expected).mean() <= share


@pytest.mark.parametrize("size", [(300, 600), (300, 640), (640, 1536), (1536, 640), (100, 900)])
def test_crops_follow_the_installed_pillows_order_of_passes(size, photos):
    picture = photos[0].resize(size)
    expected = np.array(transforms.CenterCrop(224)(transforms.Resize(224, Image.BICUBIC)(picture)))
    found = pixels.crops_of(torch.from_numpy(np.array(picture)).permute(2, 0, 1)[None], 224, "center")
    assert (found[0, 0].permute(1, 2, 0).numpy() != expected).mean() < 0.01


@devices
def test_the_shipped_head_scores_as_if_pillow_had_resized(device, photos):
    from timm.data import create_transform

    crop = create_transform(224, crop_pct=1.0, interpolation="bicubic", normalize=False)
    reference = Scorer.load("dinov2-small", "cpu").score([crop(picture) for picture in shapes(photos)])
    scorer = Scorer.load("dinov2-small", device).with_framing("center")
    assert error(scorer.score(map(as_float, shapes(photos))), reference) < 0.02


@devices
def test_fast_ranks_as_exact_does(device, photos, tmp_path, monkeypatch):
    # Emulated where the hardware lacks it: slow, but with the same rounding.
    dtypes = {"exact": torch.float32, "fast": torch.bfloat16}
    monkeypatch.setattr(backbone, "choose_dtype", lambda precision, _: dtypes[precision])
    Scorer.unload()
    random = np.random.default_rng(0)
    for number in range(48):
        photo = photos[number % 6]
        left, top = random.uniform(0, 0.45, 2) * photo.size
        photo.resize((1800, 1500), box=(left, top, left + photo.width / 2, top + photo.height / 2)).save(
            tmp_path / f"{number}.jpg"
        )
    exact, fast = (
        Scorer.load("dinov2-small", device, precision).score(tmp_path) for precision in ("exact", "fast")
    )
    assert (
        next(Scorer.load("dinov2-small", device, "fast").backbone.encoder.parameters()).dtype
        == torch.bfloat16
    )
    Scorer.unload()
    assert spearmanr(exact, fast)[0] >= 0.995


@devices
@pytest.mark.every_pass
def test_the_hosts_modes_are_neither_felt_nor_changed(device, batch):
    def settings():
        return (
            torch.get_num_threads(),
            torch.get_float32_matmul_precision(),
            torch.backends.cudnn.allow_tf32,
            torch.get_rng_state().tolist(),
        )

    Scorer.unload()
    before = settings()
    scorer = Scorer.load("dinov2-small", device)
    plain = scorer.score(batch)
    cache_of(scorer.backbone).clear()
    with torch.autocast(device, torch.bfloat16), torch.inference_mode():
        assert torch.allclose(scorer.score(batch), plain, atol=1e-3)
    assert settings() == before


@pytest.mark.parametrize("device", [CUDA])
def test_gpu_memory_stays_under_a_gigabyte_and_offloading_gives_it_back(device, dinov3_weights):
    scorer = Scorer.load("dinov3-base", device, weights=dinov3_weights, offload=True)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    scorer.score(torch.rand(1024, 1024, 3) for _ in range(200))
    assert torch.cuda.max_memory_allocated() - before < 1e9
    assert torch.cuda.memory_allocated() - before < 1e8
