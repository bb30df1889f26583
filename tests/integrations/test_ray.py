import shutil

import pyarrow.parquet
import pytest
from fake_host import ROOT
from test_docs import pages, run_page, workspace  # noqa: F401

from dino_aesthetic import InputError, Scorer
from dino_aesthetic.integrations.ray import score_to_parquet


def test_two_workers_match_one_process_and_go_on_past_a_bad_file(cluster, command, scorer, gallery, tmp_path):
    folder = tmp_path / "images"
    folder.mkdir()
    for path in list(gallery[1])[:16]:  # several blocks of several images for each worker
        shutil.copy(path, folder)
    taste = scorer.learn_taste(liked=folder / "00.png", disliked=folder / "01.png")
    taste.save(tmp_path / "taste")
    expected = scorer.with_taste(taste).score(folder).tolist()
    (folder / "bad.png").write_text("not an image")
    (folder / "caption.txt").write_text("not an image")
    assert (
        command(
            "ray", folder.as_uri(), "--to", tmp_path / "out", "--workers", 2, "--taste", tmp_path / "taste"
        )[0]
        == 0
    )
    *rows, bad = sorted(pyarrow.parquet.read_table(tmp_path / "out").to_pylist(), key=lambda row: row["path"])
    assert [row["score"] for row in rows] == pytest.approx(expected, abs=2e-3)
    assert bad["score"] is None and "damaged" in bad["problem"]
    with pytest.raises(InputError, match="not empty"):
        score_to_parquet(folder, tmp_path / "out", scorer)


def test_workers_use_the_scorers_folder_of_weights(cluster, dinov3_weights, tmp_path):
    scorer, image = (
        Scorer.load("dinov3-base", "cpu", weights=dinov3_weights),
        ROOT / "examples" / "images" / "cat.jpg",
    )
    score_to_parquet(image, tmp_path / "out", scorer)
    (row,) = pyarrow.parquet.read_table(tmp_path / "out").to_pylist()
    assert row["score"] == pytest.approx(float(scorer.score(image)), abs=1e-4)


def test_siglip(cluster, tmp_path):
    scorer, folder = Scorer.load("siglip2-base", "cpu"), ROOT / "examples" / "images"
    score_to_parquet(folder, tmp_path / "out", scorer)
    rows = sorted(pyarrow.parquet.read_table(tmp_path / "out").to_pylist(), key=lambda row: row["path"])
    assert [row["score"] for row in rows] == pytest.approx(scorer.score(folder).tolist(), abs=2e-3)


@pages(with_ray=True)
@pytest.mark.usefixtures("cluster", "workspace")
def test_a_page_runs_from_top_to_bottom(page, command):
    run_page(page, command)
