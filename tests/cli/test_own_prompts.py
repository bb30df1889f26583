import csv
import io
import json
from pathlib import Path

import pytest
from outputs import comfy_graph, edit_graph, generation, save

from dino_aesthetic import Scorer
from dino_aesthetic.sorting import survey

CAT, COFFEE = "a cat", "a cup of coffee"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def mixed(photos):
    """A cat, coffee that was meant to be a cat, and coffee without metadata."""
    save(Path("out/a.png"), photos[1], {"prompt": comfy_graph(CAT)})
    save(Path("out/b.png"), photos[2], {"prompt": comfy_graph(CAT)})
    save(Path("out/c.png"), photos[2])


def records(command, *arguments):
    return [json.loads(line) for line in command(*arguments, "--format", "jsonl")[1].splitlines()]


def test_prompts_and_seeds_are_columns_and_stay_text(command):
    prompts = ['=HYPERLINK("x")', "two\nlines, \x1b[2J"]
    for number, prompt in enumerate(prompts):
        generation(Path("out", f"{number}.png"), number, prompt, seed=2**64 - 1)
    assert [(row["prompt"], row["seed"]) for row in records(command, "score", "out")] == [
        (prompt, 2**64 - 1) for prompt in prompts
    ]
    rows = csv.DictReader(io.StringIO(command("score", "out", "--format", "csv")[1]))
    assert [row["prompt"] for row in rows] == [f"'{prompts[0]}", "two\nlines, \\x1b[2J"]
    table = command("score", "out")[1]
    assert len(table.splitlines()) == 3 and "\x1b" not in table and str(2**64 - 1) in table


def test_siglip_judges_each_file_against_its_own_prompt(command, mixed, monkeypatch):
    scorer = Scorer.load("siglip2-base", "cpu")
    found = records(command, "score", "out", "--model", "siglip2-base")
    expected = scorer.with_prompt([CAT, CAT, ""]).score("out").tolist()
    assert [row["score"] for row in found] == pytest.approx(expected, abs=1e-4)
    assert found[0]["prompt_score"] > found[1]["prompt_score"] and found[2]["prompt_score"] is None
    sums = [row["quality_score"] + (row["prompt_score"] or 0) for row in found]
    assert sums == pytest.approx(expected, abs=1e-4)
    monkeypatch.setattr(survey, "_BLOCK", 1)
    for alone, row in zip(records(command, "score", "out", "--model", "siglip2-base"), found, strict=True):
        assert alone == pytest.approx(row, abs=0.02)


def test_a_given_prompt_decides_the_pick_and_other_models_follow_none_unasked(command, mixed):
    assert "prompt_score" not in records(command, "score", "out")[0]
    assert records(command, "score", "out", "--prompt-weight", 1)[0]["prompt_score"] is not None
    for prompt, name in ((CAT, "a.png"), (COFFEE, "b.png")):
        out = command("pick", "out", "--to", prompt, "--keep", 1, "--prompt", prompt, "--prompt-weight", 3)[1]
        assert out.split()[2:4] == ["quality_score", "prompt_score"] and Path(prompt, name).is_file()


def test_compare_judges_a_file_without_metadata_against_its_partners_prompt(command, mixed, photos):
    save(Path("bare/b.png"), photos[2])
    (found,) = records(command, "compare", "out", "bare", "--model", "siglip2-base")
    assert found["terms_b"]["prompt"] == pytest.approx(found["terms_a"]["prompt"], abs=1e-3)


def test_an_instruction_is_not_scored_against_but_a_given_prompt_is(command, photos):
    for name, photo in (("failed", photos[1]), ("done", photos[2])):
        save(Path("out", f"{name}.png"), photo, {"prompt": edit_graph("remove the cat")})
    _, out, err = command("score", "out", "--model", "siglip2-base", "--format", "jsonl")
    rows = [json.loads(line) for line in out.splitlines()]
    assert [(row["prompt"], row["prompt_score"]) for row in rows] == [("remove the cat", None)] * 2
    assert "2 images had an instruction" in err
    done, failed = records(command, "score", "out", "--model", "siglip2-base", "--prompt", COFFEE)
    assert done["prompt_score"] > failed["prompt_score"]


@pytest.mark.parametrize("texts", [None, {"prompt": comfy_graph("remove the cat")}])
def test_compare_scores_neither_partner_against_an_instruction(command, photos, texts):
    save(Path("a/1.png"), photos[1], {"prompt": edit_graph("remove the cat")})
    save(Path("b/1.png"), photos[1], texts)
    (found,) = records(command, "compare", "a", "b", "--model", "siglip2-base")
    assert found["ties"] == 1 and "prompt" not in found["terms_a"] | found["terms_b"]
