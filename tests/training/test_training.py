import json
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from material import drawing, reference_scores
from PIL import Image
from scipy.stats import pearsonr, spearmanr

from dino_aesthetic import InputError, Scorer
from dino_aesthetic.embedding.cache import cache_of
from dino_aesthetic.training import Dataset, cross_validate, evaluate, read_dataset, train
from dino_aesthetic.training.metrics import plcc, srocc
from dino_aesthetic.training.recipes.ridge import solve
from dino_aesthetic.training.sources.pairs import Pairs, rivals, sample_pairs
from dino_aesthetic.training.sources.splits import split_dataset

UNSEEN = [drawing(500 + number, number / 9) for number in range(10)]
# The split follows the files' bytes, which differ between Pillows. On ten, that moves a correlation by 0.05.
MANY_UNSEEN = [drawing(500 + number, number / 29) for number in range(30)]


@pytest.fixture(scope="module")
def tables(gallery):
    folder, warmth = gallery
    paths, random = list(warmth), np.random.default_rng(0)
    ratings = [f"images/{path.name},{warmth[path]:.4f},{number % 4}" for number, path in enumerate(paths)]
    (folder / "ratings.csv").write_text("\n".join(["image,score,fold", *ratings]))
    pairs = []
    for a, b in random.integers(80, size=(1500, 2)):
        lead = warmth[paths[a]] - warmth[paths[b]]
        pairs.append(
            f"images/{paths[a].name},images/{paths[b].name},{'tie' if abs(lead) < 0.05 else 'ab'[lead < 0]}"
        )
    (folder / "pairs.csv").write_text("\n".join(["image_a,image_b,choice", *pairs]))
    return folder / "ratings.csv", folder / "pairs.csv"


@pytest.mark.parametrize("recipe", ["multi-depth", "published"])
@pytest.mark.parametrize("sources", [slice(1), slice(1, 2), slice(2)], ids=["ratings", "pairs", "both"])
def test_a_head_learns_a_planted_preference(tables, recipe, sources, tmp_path):
    training = train(tables[sources], recipe=recipe)
    training.save(tmp_path / "head.safetensors")
    loaded = Scorer.load(tmp_path / "head.safetensors")
    assert torch.equal(loaded.score(UNSEEN), training.scorer.score(UNSEEN))
    assert srocc(loaded.score(MANY_UNSEEN), range(30)) > 0.8
    assert training.metrics["test"]["accuracy"] > 0.75
    assert loaded.rank(UNSEEN).percentiles[0] > 75


def test_the_published_layout_scores_the_same_in_the_reference_recipe(command, tables, tmp_path):
    status, out, _ = command(
        "train", tables[0], "-o", tmp_path / "head.pt", "--plot", tmp_path / "curves.png"
    )
    assert status == 0 and [line.split()[0] for line in out.splitlines()] == ["split", "train", "val", "test"]
    reference = reference_scores(UNSEEN, tmp_path / "head.pt")
    assert (Scorer.load(tmp_path / "head.pt").score(UNSEEN) - reference).abs().max() < 0.02 * reference.std()
    saved = torch.load(tmp_path / "head.pt", weights_only=True)
    assert len(saved["history"]) == 20
    assert saved["metrics"]["val"]["accuracy"] == max(row["val_accuracy"] for row in saved["history"])
    assert Image.open(tmp_path / "curves.png").width > 500


def test_a_seed_repeats_and_an_interrupted_run_resumes(tables, scorer, encoded, tmp_path):
    def interrupt(_):
        if sum(sizes) >= 40:
            raise KeyboardInterrupt

    def run(**options):
        cache_of(scorer.backbone).clear()
        return train(
            tables[0], recipe="published", device="cpu", store=tmp_path / "store", **options
        ).fit.history

    with encoded(scorer) as sizes:
        with pytest.raises(KeyboardInterrupt):
            run(progress=interrupt)
        assert run() == run() != run(seed=1)
    assert sum(sizes) == 80


@given(st.lists(st.tuples(st.integers(0, 199), st.integers(0, 150)), max_size=60), st.integers(0, 99))
def test_no_image_or_case_is_on_two_sides(memberships, seed):
    first = torch.arange(0, 200, 2)
    dataset = Dataset(
        [None] * 200,
        [bytes([n]) for n in range(200)],
        groups={(image, str(case)) for image, case in memberships},
    )
    dataset.choices.append(("pairs", Pairs(first, first + 1, torch.ones(100), torch.ones(100))))
    split = split_dataset(dataset, seed)
    assert (split.train.int() + split.val + split.test == 1).all() and 120 < split.train.sum() < 195
    side = (split.val + 2 * split.test).tolist()
    assert len({(case, side[image]) for image, case in memberships}) == len({case for _, case in memberships})


def test_copies_of_a_file_are_one_image(gallery, tmp_path):
    for name in ("a.png", "b.png"):
        shutil.copy(gallery[0] / "images" / "00.png", tmp_path / name)
    (tmp_path / "t.csv").write_text("image,rating\na.png,1\nb.png,2")
    assert len(read_dataset(tmp_path / "t.csv")) == 1
    with pytest.raises(InputError, match=r"t\.csv: 1 distinct images are too few"):
        train(tmp_path / "t.csv")


def test_sampled_pairs_keep_the_gap():
    values = torch.linspace(0, 1, 50)
    pairs = sample_pairs(values, 10, 0.15, torch.Generator().manual_seed(0))
    assert (
        len(pairs) > 300 and pairs.leads(values).abs().min() >= 0.15 and pairs.hits(pairs.leads(values)).all()
    )


def test_the_solver_matches_the_closed_form():
    torch.manual_seed(0)
    inputs, prior = torch.randn(30, 12), torch.rand(12, 1) + 0.1
    pairs = Pairs(*torch.randint(30, (2, 90)), torch.randn(90), torch.rand(90))
    rows = pairs.leads(inputs)
    expected = torch.linalg.solve(
        rows.T * pairs.weight @ rows + torch.diag(1 / prior[:, 0]), rows.T * pairs.weight @ pairs.outcome
    )
    assert torch.allclose(solve(inputs, [pairs], prior)[:, 0, 0], expected, atol=1e-3)


def test_correlations_match_scipy():
    x, y = np.random.default_rng(0).integers(5, size=(2, 40))
    assert (srocc(x, y), plcc(x, y)) == pytest.approx((spearmanr(x, y)[0], pearsonr(x, y)[0]))


def test_evaluation(command, tables, gallery, scorer):
    measures = evaluate(scorer, tables[0])[0].measures
    assert measures["SROCC"].value == pytest.approx(
        spearmanr(scorer.score(gallery[1].keys()), list(gallery[1].values()))[0], abs=1e-3
    )
    assert all(each.low < each.value < each.high for each in measures.values())
    rows = [
        json.loads(line)
        for line in command("evaluate", *tables, "--cross-validate", "--format", "jsonl")[1].splitlines()
    ]
    assert len(rows) == 6 and min(row["value"] for row in rows) > 0.85
    assert "has no fold" in command("evaluate", tables[1], "--cross-validate")[2]


def test_cross_validation_does_not_leak(gallery, tmp_path):
    noise = np.random.default_rng(1).normal(size=80)
    rows = [
        f"{path},{value:.4f},{n % 4}" for n, (path, value) in enumerate(zip(gallery[1], noise, strict=True))
    ]
    (tmp_path / "noise.csv").write_text("\n".join(["image,rating,fold", *rows]))
    assert cross_validate(tmp_path / "noise.csv")[0].measures["SROCC"].value < 0.3


def test_quality_on_real_paintings(human_data):
    folder = human_data / "paintings"
    dataset = read_dataset(folder / "ratings.csv", groups=folder / "images.csv")
    assert cross_validate(dataset)[0].measures["SROCC"].value > 0.84


def test_a_prompt_column_gives_the_accuracy_and_gain_within_prompts(scorer, gallery, tmp_path):
    paths = scorer.rank(list(gallery[1])[:12]).images
    # People agree with the scores within two prompts, and disagree within the third.
    ratings = [4, 3, 2, 1, 14, 13, 12, 11, 6, 7, 8, 9]
    rows = [
        f"{path},{rating},Fox {row // 4}"
        for row, (path, rating) in enumerate(zip(paths, ratings, strict=True))
    ]
    (tmp_path / "rated.csv").write_text("\n".join(["image,rating,prompt", *rows]))
    pairs = [f"{paths[a]},{paths[b]},{text}" for a, b, text in ((0, 1, "x"), (1, 2, "x"), (5, 4, "y"))]
    (tmp_path / "chosen.csv").write_text("\n".join(["winner,loser,prompt", *pairs]))
    rated, chosen = (evaluate(scorer, tmp_path / name)[0].measures for name in ("rated.csv", "chosen.csv"))
    assert rated["same-prompt accuracy"].value == chosen["same-prompt accuracy"].value == pytest.approx(2 / 3)
    assert rated["best-of-N gain"].value == pytest.approx(1 / 3)


def test_training_compares_the_images_of_one_prompt():
    prompts = {image: str(image % 50) for image in range(180)}
    first, second = rivals(torch.arange(200), prompts, 8, torch.Generator().manual_seed(0))
    assert set(first.tolist()) | set(second.tolist()) == set(prompts)
    assert ((first - second) % 50 == 0).all() and (first != second).all()
