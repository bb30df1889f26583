import json
from pathlib import Path

import pytest
from material import drawing
from outputs import a1111, generation, save
from PIL import Image

from dino_aesthetic import compare


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def by_score(scorer):
    """The numbers of sixteen drawings, worst first."""
    return scorer.rank([drawing(number) for number in range(16)]).indices[::-1]


def test_images_pair_by_prompt_and_seed_whatever_their_names_and_lora_tags(command, scorer, by_score):
    for at in range(8):
        generation(Path("old", f"{at}.png"), by_score[at], f"subject {at}", seed=5)
        texts = {"parameters": a1111(f"Subject {at}, <lora:mine:1>", 5)}
        save(Path("new", f"{7 - at}.png"), drawing(by_score[8 + at]), texts)
    generation(Path("old/8.png"), 0, "subject 0", seed=6)
    generation(Path("new/8.png"), 1, "subject 0", seed=7)
    status, out, _ = command("compare", "old", "new", "--format", "jsonl", "--sheet", "new/wins.png")
    found = json.loads(out)
    assert status == 0 and (found["verdict"], found["win_rate"], found["pairs"]) == ("new is better", 1, 8)
    assert (found["unpaired_a"], found["unpaired_b"]) == (1, 1) and Image.open("new/wins.png").width > 800
    assert found["mean_a"] == pytest.approx(
        float(scorer.score([drawing(n) for n in by_score[:8]]).mean()), abs=1e-3
    )
    assert "Verdict: new is better." in command("compare", "new", "old")[1]
    with pytest.warns(UserWarning, match="contact sheet"):
        (same,) = compare("old", "new", scorer=scorer)
    assert (same.low, same.high) == (found["low"], found["high"])
    assert all(pair.a.header.origin.subject == pair.b.header.origin.subject for pair in same.pairs)


def test_many_seeds_of_two_prompts_cant_tell(command, by_score):
    for at in range(8):
        for side, number in (("old", by_score[at]), ("new", by_score[8 + at])):
            generation(Path(side, f"{at}.png"), number, f"subject {at % 2}", seed=at // 4)
    _, out, err = command("compare", "old", "new")
    assert (
        "wins 100%" in out and "8 pairs of 2 prompts" in out and "can't tell" in out and "Add prompts" in err
    )


def test_without_metadata_names_pair_and_a_failed_image_loses(command):
    for side, extension in (("a", "png"), ("b", "bmp"), ("c", "png")):
        for number in range(3):
            save(Path(side, f"{number}.{extension}"), drawing(number))
    save(Path("c/0.png"), Image.new("RGB", (96, 96)))
    found = map(json.loads, command("compare", "a", "b", "c", "--format", "jsonl")[1].splitlines())
    results = [(each["a"], each["b"], each["losses"], each["ties"], each["winner"]) for each in found]
    assert results == [("a", "b", 0, 3, None), ("a", "c", 1, 2, None), ("b", "c", 1, 2, None)]


@pytest.mark.parametrize(
    ("folders", "words"),
    [(["a"], "two folders"), (["a", "gone"], "gone is no folder"), (["a", "b"], "partner")],
)
def test_nothing_to_compare_is_an_error_before_the_model_loads(command, folders, words):
    generation(Path("a/ComfyUI_00001_.png"), 0, "a fox")
    generation(Path("b/ComfyUI_00001_.png"), 0, "a hare")
    status, _, err = command("compare", *folders, "--model", "missing")
    assert status == 2 and words in err
