import numpy as np
import pytest
import torch
from material import drawing
from PIL import Image

from dino_aesthetic import InputError, Scorer
from dino_aesthetic.audience.histograms import distance, histograms_of, levels_of
from dino_aesthetic.audience.predictions import parse_audience
from dino_aesthetic.audience.traits import Raters, Traits
from dino_aesthetic.training import cross_validate, evaluate, train
from dino_aesthetic.training.metrics import srocc
from dino_aesthetic.training.panel import panel
from dino_aesthetic.training.recipes.audiences import examples

UNSEEN = [drawing(500 + number, number / 9) for number in range(10)]


@pytest.fixture(scope="module")
def study(gallery):
    """On a scale of 0 to 100, team sun likes warm pictures and team sea cold ones."""
    folder, warmth = gallery
    random = np.random.default_rng(0)

    def rate(liking):
        return np.clip(100 * liking + random.normal(0, 6), 0, 100)

    people = [f"r{n},{('sun', 'sea')[n % 2]},{'' if n == 5 else 20 + 3 * n}" for n in range(16)]
    (folder / "people.csv").write_text("\n".join(["userId,Team,age", *people]))
    rows = [
        f"images/{path.name},r{n},{rate(abs(n % 2 - value)):.0f},{place % 3}"
        for place, (path, value) in enumerate(warmth.items())
        for n in range(16)
    ]
    (folder / "study.csv").write_text("\n".join(["imageName,userId,beauty,fold", *rows]))
    columns = {"image": "imageName", "rater": "userId", "rating": "beauty"}
    return {"sources": folder / "study.csv", "raters": folder / "people.csv", "columns": columns, "epochs": 2}


@pytest.fixture(scope="module")
def head_file(study, tmp_path_factory):
    path = tmp_path_factory.mktemp("audience") / "panel.safetensors"
    train(**study).save(path)
    return path


@pytest.mark.parametrize("head", ["nima-trait", "piaa-mir", "piaa-ici"])
@pytest.mark.parametrize("regime", ["piaa", "sgiaa"])
def test_trait_heads_recover_a_planted_difference(study, head, regime):
    scorer = train(**study, recipe=head, regime=regime).scorer
    sun, sea = (scorer.for_audience(team=team).score(UNSEEN) for team in ("sun", "sea"))
    assert srocc(sun, range(10)) > 0.8 and srocc(sea, range(10)) < -0.8
    assert torch.equal(scorer.for_audience().score(UNSEEN), scorer.score(UNSEEN))
    assert scorer.score(UNSEEN).std() < sun.std() / 2


def test_raters_ids_are_a_trait_when_there_is_no_table_of_them(study):
    scorer = train(**study | {"raters": None}, recipe="nima-trait").scorer
    assert srocc(scorer.for_audience(rater="r0").score(UNSEEN), range(10)) > 0.8
    assert srocc(scorer.for_audience(rater={"r0": 1, "r1": 3, "r3": 3}).score(UNSEEN), range(10)) < -0.8


def test_distributions_show_what_divides(study, head_file):
    for scorer in (Scorer.load(head_file), train(**study, recipe="nima", regime="giaa").scorer):
        assert torch.allclose(scorer.distribution(UNSEEN).sum(dim=1), torch.ones(10))
        spread = scorer.divisiveness(UNSEEN)
        assert min(spread[0], spread[9]) > spread[4] + 5
    assert Scorer.load(head_file).for_audience(team="sun").divisiveness(UNSEEN)[9] < 25


def test_a_groups_code_is_the_mean_of_its_members():
    ages = [str(20 + 5 * n) for n in range(9)] + [""]
    people = Raters(
        list("abcdefghij"), {"team": ["x", "X", "y", "z", "y"] * 2, "age": ages}, torch.arange(10)
    )
    traits = Traits.of(people)
    codes = traits.codes(people)
    assert traits.sizes == [3, 5] and codes[:9].unique().tolist() == [0, 1]
    assert torch.allclose(codes[9, 3:], codes[:9, 3:].mean(dim=0))
    assert torch.allclose(traits.code({}), codes.mean(dim=0))
    assert torch.allclose(traits.code({"team": {"x": 2, "y": 1}, "age": [20, 25, 30]}), codes[:3].mean(dim=0))
    group = examples("giaa", torch.zeros(3, dtype=torch.long), torch.arange(3), torch.eye(3), codes)
    assert torch.allclose(group.codes[0], codes[:3].mean(dim=0)) and torch.allclose(
        group.histogram, torch.ones(3) / 3
    )
    torch.manual_seed(0)
    subgroups = examples(
        "sgiaa",
        torch.arange(200).repeat(5),
        torch.arange(5).repeat_interleave(200),
        torch.eye(5).repeat_interleave(200, 0),
        codes,
    )
    assert (subgroups.histogram > 0).sum(dim=1).unique().tolist() == [2, 3, 4, 5]
    assert torch.allclose(subgroups.codes, subgroups.histogram @ codes[:5], atol=1e-6)


def test_histograms_keep_the_mean_on_any_scale():
    ratings = torch.arange(101.0)
    assert torch.allclose(histograms_of(ratings, levels_of(ratings)) @ levels_of(ratings), ratings, atol=1e-4)
    assert float(distance(torch.eye(3)[0], torch.eye(3)[2])) == pytest.approx(2**0.5)


def test_unknown_traits_and_values_list_the_valid_ones(head_file, scorer):
    with pytest.raises(InputError, match="knows: Team, age"):
        Scorer.load(head_file).for_audience(gender="x")
    with pytest.raises(InputError, match="one of: sea, sun"):
        Scorer.load(head_file).for_audience(team="sky")
    with pytest.raises(InputError, match="knows no audiences"):
        scorer.for_audience()


def test_the_audience_syntax():
    assert parse_audience(["a = x:2, y z", "", 'b="1,5":0.5', "a=w"]) == {
        "a": {"x": 2, "y z": 1, "w": 1},
        "b": {"1,5": 0.5},
    }


def test_the_command_and_the_node(command, node, host, head_file, gallery, batch):
    cold, warm = min(gallery[1], key=gallery[1].get), max(gallery[1], key=gallery[1].get)
    for team, best in (("sun", warm), ("sea", cold)):
        assert (
            command("score", cold, warm, "--model", head_file, "--audience", f"team={team}")[1]
            .splitlines()[1]
            .endswith(best.name)
        )
    (host.models / "panel.safetensors").write_bytes(head_file.read_bytes())
    out = node(
        "Audience",
        scorer=node("Loader", model="panel.safetensors")["scorer"],
        audience="team=sun:3, sea\nage=30",
    )
    expected = Scorer.load(head_file).for_audience(team={"sun": 3, "sea": 1}, age=30).score(batch)
    assert node("Score", images=batch, scorer=out["scorer"])["scores"] == pytest.approx(
        expected.tolist(), abs=0.05
    )
    assert "Team: sea, sun" in out["traits"]


def test_evaluation_for_individuals_and_held_out_groups(study, head_file):
    measures = evaluate(
        Scorer.load(head_file), study["sources"], raters=study["raters"], columns=study["columns"]
    )[0].measures
    assert measures["per-rater SROCC"].value > 0.8
    assert cross_validate(**study)[0].measures["per-rater SROCC"].value > 0.8
    # Having only met team sun, it must be wrong about team sea.
    assert cross_validate(**study, hold_out=("team", "sea"))[0].measures["SROCC"].value < -0.8


def test_the_panel_tells_a_real_difference_from_chance(command, study, tmp_path):
    (tmp_path / "ratings.csv").write_text(study["sources"].read_text())  # away from its images
    groups = panel(tmp_path / "ratings.csv", study["raters"], columns=study["columns"])
    assert [group.value for group in groups if group.distance > 1.5 * group.chance_high] == ["sea", "sun"]
    assert groups[0].gini < groups[-1].gini
    mapping = [f"--column={ours}={theirs}" for ours, theirs in study["columns"].items()]
    status, out, _ = command(
        "panel", tmp_path / "ratings.csv", "--raters", study["raters"], "--plot", tmp_path / "p.png", *mapping
    )
    assert status == 0 and "beyond chance" in out and Image.open(tmp_path / "p.png").width > 500


def test_the_panel_on_real_raters(human_data):
    found = {
        group.value: group
        for group in panel(human_data / "photos" / "ratings.csv", human_data / "photos" / "raters.csv")
    }
    for value, raters, apart, chance in (
        ("female", 387, 0.179, 0.131),
        ("61+", 45, 0.304, 0.277),
        ("graduate", 112, 0.186, 0.181),
    ):
        assert (found[value].raters, round(found[value].distance, 3)) == (raters, apart)
        assert found[value].by_chance == pytest.approx(chance, abs=0.015)
