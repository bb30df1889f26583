"""Tables as people save them give the same data as clean ones, or a message with the cause."""

import shutil
import sqlite3
from contextlib import closing

import pytest
import torch

from dino_aesthetic import InputError
from dino_aesthetic.training import read_dataset, train


@pytest.fixture
def read(gallery, tmp_path):
    def run(text, encoding="utf-8", **options):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return read_dataset(tmp_path / "table.csv", **{"images": gallery[0], **options})

    return run


@pytest.fixture(scope="module")
def clean(gallery):
    return "image,rating\n" + "".join(
        f"images/{path.name},{warmth * 5:.2f}\n" for path, warmth in gallery[1].items()
    )


def continental(text):
    return text.replace(",", ";").replace(".", ",").replace(",png", ".png")


VARIANTS = {
    "semicolons and decimal commas": continental,
    "tabs": lambda text: text.replace(",", "\t"),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n").replace("/", "\\"),
    "bare names": lambda text: text.replace("images/", ""),
    "letter case": lambda text: text.upper(),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n,\n\n"),
    "title": lambda text: "My ratings, March\n\n" + text,
    "quotes and spaces": lambda text: "".join(
        '"{}", "{}" \n'.format(*line.split(",")) for line in text.splitlines()
    ),
    "separator hint": lambda text: "sep=;\n" + continental(text),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_read_as_the_clean_table(read, clean, variant):
    expected, found = read(clean), read(VARIANTS[variant](clean))
    assert found.keys == expected.keys and torch.equal(found.ratings[0].value, expected.ratings[0].value)


def test_a_spreadsheets_table_gives_the_same_head(read, clean, tmp_path):
    messy = VARIANTS["windows"]("Ratings;\n\n" + continental(clean).replace("image;rating", "Image;Rating"))
    for name, text in (("clean", clean), ("messy", messy)):
        train(read(text)).save(tmp_path / f"{name}.safetensors")
    assert (tmp_path / "clean.safetensors").read_bytes() == (tmp_path / "messy.safetensors").read_bytes()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_accents(read, gallery, tmp_path, encoding):
    shutil.copy(gallery[0] / "images" / "00.png", tmp_path / "café, à.png")
    assert read('image,score\n"café, à.png",3\n', encoding, images=None).paths == [tmp_path / "café, à.png"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "image,rating\nimages/00.png,1\n\nimages/gone.png,2",
            r"table.csv, row 4: images/gone.png.*no such image",
        ),
        ("image,rating\nimages/00.png,good", "row 2: rating is 'good'"),
        ("image,rating\nimages/00.png,nan", "row 2: rating is 'nan'"),
        ("image,rating\nimages/00.png,", "row 2: rating is empty"),
        ("image,rating\nimages/00.png,4,5", "row 2 has more cells"),
        ("image;rating\nimages/00.png;980\nimages/01.png;1.200", "row 3: 1.200 could have a decimal mark"),
        ("picture,stars\nimages/00.png,1", "It has: picture, stars.*--column"),
        ("image,rating,Rating\nimages/00.png,1,2", "two columns"),
        ("image,rating\n", "no rows"),
        (
            "image_a,image_b,choice\nimages/00.png,images/01.png,a\nimages/00.png,images/01.png,L",
            r"row 3.*'a' \(1\), 'L' \(1\)",
        ),
        ("winner,loser,strength\nimages/00.png,images/01.png,-1", "row 2: a strength can't be negative"),
    ],
)
def test_faults_name_the_file_and_row(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_pairs_with_ties_strengths_and_mapped_names(read):
    rows = "".join(
        f"images/0{n}.png,images/1{n}.png,{label},{n + 1}\n"
        for n, label in enumerate(["A", "second", "Both good", "skip"])
    )
    columns = {"image_a": "One", "image_b": "two", "choice": "verdict"}
    pairs = read(f"one,two,verdict,strength\n{rows}", columns=columns, labels={"second": "b"}).choices[0][1]
    assert pairs.outcome.tolist() == [1, 0, 0.5] and pairs.weight.tolist() == [1, 2, 3]
    with pytest.raises(InputError, match="No source has a column 'sure'"):
        read("winner,loser\nimages/00.png,images/01.png", columns={"strength": "sure"})


def test_the_sqlite_layout(gallery, tmp_path):
    with closing(sqlite3.connect(tmp_path / "labels.db")) as connection:
        connection.executescript(
            """CREATE TABLE comparisons (id, case_id, prompt, l, r);
            CREATE TABLE decisions (comparison_id, session_id, label);
            INSERT INTO comparisons VALUES (1, NULL, 'a fox', '00.png', '01.png'),
                (2, 'c7', 'a hen', '02.png', '03.png');
            INSERT INTO decisions VALUES (1, 's', 'r_wins'), (2, 's', 'both_bad');"""
        )
    options = {"images": gallery[0] / "images"}
    with pytest.raises(InputError, match=r"prompt, l, r\. Say which"):
        read_dataset(tmp_path / "labels.db", **options)
    options["columns"] = {"image_a": "l", "image_b": "r"}
    with pytest.raises(InputError, match=r"'r_wins' \(1\), 'both_bad' \(1\)"):
        read_dataset(tmp_path / "labels.db", **options)
    dataset = read_dataset(tmp_path / "labels.db", labels={"r_wins": "b"}, **options)
    assert dataset.choices[0][1].outcome.tolist() == [0, 0.5]
    assert {group for _, group in dataset.groups} == {"a fox", "c7"}
