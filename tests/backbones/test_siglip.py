"""SigLIP 2 against transformers, on real weights, and under all that is built on a backbone."""

import pytest
import torch
import transformers
from material import as_float, drawings, shapes
from test_parity import devices

from dino_aesthetic import Scorer, Taste
from dino_aesthetic.backbones.siglip_text import TextTower
from dino_aesthetic.training import train
from dino_aesthetic.training.metrics import srocc

NAME = "google/siglip2-base-patch16-224"


@pytest.fixture(scope="module")
def reference(photos):
    model = transformers.SiglipVisionModel.from_pretrained(NAME)
    pixels = transformers.AutoImageProcessor.from_pretrained(NAME)(images=shapes(photos), return_tensors="pt")
    normed = []
    tower = getattr(model, "vision_model", model)
    for norm in [layer.layer_norm1 for layer in tower.encoder.layers[2::2]] + [tower.post_layernorm]:
        norm.register_forward_hook(lambda _, __, out: normed.append(out))
    with torch.no_grad():
        pooled = model(**pixels).pooler_output
    return torch.cat(
        [*(part for each in normed for part in (each.mean(1), each.std(1, correction=0))), pooled], dim=1
    )


@devices
@pytest.mark.every_pass
def test_scores_equal_those_from_transformers_features(device, photos, reference, encoded):
    scorer = Scorer.load("siglip2-base", device)
    expected = scorer.head.scores(reference).float()
    for images in (shapes(photos), [as_float(picture).to(device) for picture in shapes(photos)]):
        with encoded(scorer) as sizes:
            assert (scorer.score(images) - expected).abs().max() < 0.02 * expected.std()
        assert sum(sizes) == len(expected)  # one pass each, whatever the shape


def test_the_accelerators_path_run_on_the_cpu(photos, reference, as_on_a_gpu):
    scorer = Scorer.load("siglip2-base", "cpu")
    expected = scorer.head.scores(reference).float()
    assert (scorer.score(map(as_float, shapes(photos))) - expected).abs().max() < 0.02 * expected.std()


@devices
def test_text_vectors_equal_transformers(device):
    texts = ["A red Fox in the snow", "雪の中の赤いキツネ"]
    tokens = transformers.AutoTokenizer.from_pretrained(NAME)(
        [text.lower() for text in texts], padding="max_length", max_length=64, return_tensors="pt"
    )
    with torch.no_grad():
        expected = transformers.SiglipTextModel.from_pretrained(NAME)(tokens.input_ids).pooler_output
    tower = TextTower.shared(Scorer.load("siglip2-base", device).backbone.runtime)
    assert torch.allclose(
        tower.vectors([tower.tokens(text) for text in texts]),
        torch.nn.functional.normalize(expected),
        atol=1e-4,
    )


def test_tastes_training_audiences_calibration_diversity_and_the_store(gallery, tmp_path, encoded):
    scorer, unseen = Scorer.load("siglip2-base", "cpu").with_store(tmp_path / "store"), drawings(8, 500)
    warmth = dict(list(gallery[1].items())[:24])
    scorer.learn_taste(ratings=warmth).save(tmp_path / "taste")
    assert (
        srocc(
            scorer.with_taste(Taste.load(tmp_path / "taste")).score(unseen) - scorer.score(unseen), range(8)
        )
        > 0.7
    )
    liked = scorer.with_taste(scorer.learn_taste(liked=unseen[3])).score(unseen.flip(2)) - scorer.score(
        unseen.flip(2)
    )
    assert liked.argmax() == 3

    rows = [
        f"{path},{rater},{abs(side - value) * (2 - side):.4f}"
        for path, value in warmth.items()
        for side, rater in enumerate(("sun", "sea"))
    ]
    (tmp_path / "both.csv").write_text("\n".join(["image,rater,rating", *rows]))
    (tmp_path / "sun.csv").write_text("\n".join(["image,rater,rating", *rows[::2]]))
    with encoded(scorer) as sizes:
        for recipe in ("multi-depth", "published"):
            train(tmp_path / "sun.csv", "siglip2-base", recipe, store=tmp_path / "store").save(
                tmp_path / f"{recipe}.safetensors"
            )
        train(tmp_path / "sun.csv", "siglip2-base", "published", store=tmp_path / "store").save(
            tmp_path / "head.pt"
        )
        panel = train(
            tmp_path / "both.csv", "siglip2-base", "nima-trait", store=tmp_path / "store", epochs=3
        ).scorer
        assert len(scorer.calibrate(warmth.keys()).rank(warmth.keys(), min_percentile=75)) == 6
    assert not sizes
    for name in ("multi-depth.safetensors", "published.safetensors", "head.pt"):
        assert srocc(Scorer.load(tmp_path / name).score(unseen), range(8)) > 0.7
    assert srocc(panel.for_audience(rater="sea").score(unseen), range(8)) < -0.7

    best = scorer.rank(unseen).best
    assert (
        scorer.rank([best, best.roll(1, 0), best.roll(2, 1), *unseen], keep=2, diversity=0.7).indices[1] > 2
    )
