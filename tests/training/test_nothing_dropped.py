"""No row, label or option is passed over in silence."""

import json
import shutil
import tracemalloc

import pytest
import torch
from material import drawing

from dino_aesthetic import InputError
from dino_aesthetic.training import read_dataset, train
from dino_aesthetic.training.sources import dataset


@pytest.fixture
def table(gallery, tmp_path):
    """Writes the gallery's ratings, with one more column."""

    def write(column, cell, name="table.csv"):
        rows = [f"{path},{value:.4f},{cell(row)}" for row, (path, value) in enumerate(gallery[1].items())]
        (tmp_path / name).write_text("\n".join([f"image,rating,{column}", *rows, ""]))
        return tmp_path / name

    return write


@pytest.mark.parametrize("cells", [{2: '"nice'}, {2: '"nice', 9: '"good"'}, {2: '"nice', 9: 'about 5"'}])
def test_an_unclosed_quote_is_an_error_with_its_row(table, cells):
    with pytest.raises(InputError, match="row 4 has a quote that isn't closed"):
        read_dataset(table("notes", lambda row: cells.get(row, "ok")))


def test_a_prompt_may_have_several_lines(table):
    assert len(read_dataset(table("prompt", lambda row: f'"a fox, {row},\nin ""snow"", at dusk"'))) == 80


def test_the_users_label_wins_over_an_images_name(tmp_path):
    for number in (2, 23):
        drawing(number).save(tmp_path / f"{number}.png")
    (tmp_path / "pairs.csv").write_text("image_a,image_b,choice\n2,23,2\n")
    assert read_dataset(tmp_path / "pairs.csv", labels={"1": "a", "2": "b"}).choices[0][
        1
    ].outcome.tolist() == [0]
    assert read_dataset(tmp_path / "pairs.csv").choices[0][1].outcome.tolist() == [1]


@pytest.mark.parametrize(
    ("option", "value"), [("framing", "center"), ("framing", "full"), ("precision", "fast")]
)
def test_cross_validation_takes_framing_and_precision(command, table, monkeypatch, option, value):
    def note(self, reader, progress):
        raise InputError(f"framing {reader.framing}, precision {reader.backbone.precision}")

    monkeypatch.setattr(dataset.Dataset, "features", note)
    err = command("evaluate", table("fold", lambda row: row % 2), "--cross-validate", f"--{option}", value)[2]
    assert f"{option} {value}" in err


def test_a_rater_is_one_person_in_any_case(command, table):
    def measured(names):
        out = command("evaluate", table("rater", lambda row: names[row // 40]), "--format", "jsonl")[1]
        return [row["value"] for row in map(json.loads, out.splitlines()) if "per-rater" in row["measure"]]

    assert measured(["Anna", "anna"]) == measured(["Anna", "Anna"]) != measured(["Anna", "Ben"])


@pytest.mark.parametrize(
    "arguments",
    [
        ("train", "--epochs", 5),
        ("train", "--regime", "giaa"),
        ("train", "--label", "1=a"),
        ("evaluate", "--strength", 2),
        ("evaluate", "--raters", "raters.csv"),
    ],
    ids=lambda arguments: arguments[1],
)
def test_an_option_that_would_do_nothing_is_refused(command, table, tmp_path, arguments):
    output = ("-o", tmp_path / "head.safetensors") if arguments[0] == "train" else ()
    status, _, err = command(arguments[0], table("notes", str), *arguments[1:], *output)
    assert status == 2 and arguments[1].strip("-") in err


def test_one_prompt_trains_and_too_few_name_the_column(table):
    assert train(table("prompt", lambda _: "a fox")).metrics["test"]["accuracy"] > 0.7
    with pytest.raises(InputError, match="column 'Prompt' keeps images together"):
        train(table("Prompt", lambda row: row % 2))


def test_an_image_counts_once_towards_the_limit(table, monkeypatch):
    monkeypatch.setattr(dataset, "MAX_IMAGES", 80)
    assert len(read_dataset([table("notes", str, name) for name in ("one.csv", "two.csv")])) == 80
    monkeypatch.setattr(dataset, "MAX_IMAGES", 79)
    with pytest.raises(InputError, match="limit of 79"):
        read_dataset(table("notes", str))


def test_a_table_takes_a_few_times_its_size(gallery, tmp_path):
    shutil.copytree(gallery[0] / "images", tmp_path / "images")
    ratings = torch.randint(7, (200_000,)).tolist()
    rows = (f"images/{row % 80:02}.png,rater{row // 80:05},{rating}\n" for row, rating in enumerate(ratings))
    (tmp_path / "table.csv").write_text("image,rater,rating\n" + "".join(rows))
    tracemalloc.start()
    try:
        assert len(read_dataset(tmp_path / "table.csv").ratings[0].value) == 200_000
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5 * (tmp_path / "table.csv").stat().st_size


def test_a_copy_in_another_fold_stays_with_its_original(tmp_path):
    for name in ("a.png", "b.png"):
        drawing(0).save(tmp_path / name)
    (tmp_path / "t.csv").write_text("image,rating,group,fold\na.png,1,x,0\nb.png,2,y,1")
    with pytest.warns(UserWarning, match=r"row 3: b\.png is a copy of a\.png"):
        found = read_dataset(tmp_path / "t.csv")
    assert found.folds == {0: "0"} and (0, "y") not in found.groups
    (tmp_path / "t.csv").write_text("image,rating,fold\na.png,1,0\na.png,2,1")
    with pytest.raises(InputError, match="also in fold 0"):
        read_dataset(tmp_path / "t.csv")
