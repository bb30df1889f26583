import json
import random
import shutil
from pathlib import Path

import pytest
from material import drawing
from outputs import a1111, comfy_graph, edit_graph, generation, node, save, with_second_pass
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
    with pytest.warns(UserWarning, match="contact sheet|no partner"):
        (same,) = compare("old", "new", scorer=scorer)
    assert (same.low, same.high) == (found["low"], found["high"])
    assert all(pair.a.header.origin.topic == pair.b.header.origin.topic for pair in same.pairs)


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


def made(side, name, number, record):
    """The drawing of that number. Like two checkpoints' files, those of two sides differ in their bytes."""
    key = "parameters" if isinstance(record, str) else "prompt"
    save(Path(side, f"{name}.png"), drawing(number), {key: record, "side": side})


def outcome(command):
    """The ties, and the files left out. True partners have the same drawing, so nothing may win."""
    _, out, err = command("compare", "a", "b", "--format", "jsonl")
    found = json.loads(out)
    assert found["wins"] + found["losses"] == 0
    assert all(path in err for path in found["unpaired"])
    return found["ties"], sorted(Path(path).with_suffix("").as_posix() for path in found["unpaired"])


@pytest.mark.parametrize(
    ("extra", "own", "theirs"),
    [
        ("draft_{0}", "final_{0}", "final_{0}"),
        ("draft_0000{0}_", "final_0000{0}_", "final_0002{0}_"),
        ("grids/grid-000{0}", "images/0000{0}-5", "images/0001{0}-5"),
    ],
)
def test_drafts_and_grids_are_nobodys_partners(command, extra, own, theirs):
    for at in range(4):
        made("a", extra.format(at), 8 + at, a1111(f"subject {at}", 5))
        made("b", theirs.format(at), at, a1111(f"subject {at}", 5))
        if at:  # not even where the finished image is gone
            made("a", own.format(at), at, a1111(f"subject {at}", 5))
    left_out = [f"a/{extra.format(at)}" for at in range(4)] + [f"b/{theirs.format(0)}"]
    assert outcome(command) == (3, left_out)


def test_edits_pair_by_their_input_pictures_though_one_was_never_made(command):
    for side, photos in (("a", [0, 1, 2, 3]), ("b", [0, 2, 3])):
        for at, photo in enumerate(photos, start=1):
            made(side, f"ComfyUI_0000{at}_", photo, edit_graph("remove the cat", f"{photo}.jpg"))
    assert outcome(command) == (3, ["a/ComfyUI_00002_"])


def test_a1111s_counter_proves_nothing_once_an_edit_was_never_made(command):
    for side, photos in (("a", [0, 1, 2]), ("b", [0, 2])):
        for at, photo in enumerate(photos):
            made(side, f"0000{at}-5", photo, a1111("remove the cat", 5))
    status, _, err = command("compare", "a", "b")
    assert status == 2 and "certain partner" in err


@pytest.mark.parametrize("has_metadata", [True, False])
def test_without_metadata_a_counter_proves_nothing_once_an_image_was_never_made(command, has_metadata):
    for at in range(4):
        texts = {"parameters": a1111(f"subject {at}", 5)} if has_metadata else {}
        save(Path("a", f"ComfyUI_0000{at}_.png"), drawing(at), texts)
        if at:
            save(Path("b", f"ComfyUI_0000{at - 1}_.jpg"), drawing(at))
    status, _, err = command("compare", "a", "b")
    assert status == 2 and "certain partner" in err
    save(Path("b", "ComfyUI_00003_.jpg"), drawing(9))
    assert json.loads(command("compare", "a", "b", "--format", "jsonl")[1])["pairs"] == 4


def test_a_second_pass_on_one_side_changes_no_pair(command):
    for at in range(3):
        made("a", f"old_{at}", at, comfy_graph(f"subject {at}", at))
        made("b", f"new_{9 - at}", at, with_second_pass(comfy_graph(f"subject {at}", at)))
    assert outcome(command) == (3, [])


@pytest.mark.parametrize(
    ("prefix", "size", "drawings", "ties"),
    [
        ("ComfyUI", 4, {2: 0, 3: 1, 4: 2, 5: 3}, 4),  # whole, and numbered from elsewhere
        ("new", 4, {11: 0, 13: 2, 14: 3}, 3),  # its ends show which is gone
        ("ComfyUI", 4, {2: 1, 4: 3}, 2),  # the same names
        ("ComfyUI", 1, {1: 0, 3: 2, 4: 3}, 3),
        ("ComfyUI", 4, {11: 1, 12: 2, 13: 3}, 0),  # the first may be gone, or the last
        ("ComfyUI", 1, {1: 0, 2: 2, 3: 3}, 0),  # one was never made, so the numbers have moved up
        ("new", 1, {1: 3, 2: 2, 3: 1, 4: 0}, 0),  # four runs, in any order
    ],
)
def test_images_that_share_a_seed_pair_where_their_places_are_certain(command, prefix, size, drawings, ties):
    graph = comfy_graph("a fox", empty=node("EmptyLatentImage", batch_size=size))
    for at in range(4):
        made("a", f"ComfyUI_{at + 1:05}_", at, graph)
    for at, number in drawings.items():
        made("b", f"{prefix}_{at:05}_", number, graph)
    if ties:
        assert outcome(command)[0] == ties
    else:
        status, _, err = command("compare", "a", "b")
        assert status == 2 and "certain partner" in err and "ComfyUI_00001_.png" in err


def test_copies_of_one_pair_count_as_one_prompt(command, photos):
    for at in range(8):
        for side, photo in (("a", photos[1]), ("b", photos[2])):
            save(Path(side, f"{at}.jpg"), photo, quality=90 + at // 2)
    found = json.loads(command("compare", "a", "b", "--format", "jsonl")[1])
    assert (found["pairs"], found["prompts"], found["winner"]) == (8, 1, None)


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("seed", range(12))
def test_no_subset_or_renaming_of_a_folder_wins_or_loses(scorer, seed):
    chance = random.Random(seed)
    names = [f"{kind}_{at:05}_.png" for kind in ("ComfyUI", "draft", "sub/final") for at in range(1, 5)]
    records = [None, {"parameters": a1111("a fox")}, {"prompt": edit_graph("remove the fox")}]
    records += [{"prompt": comfy_graph("a fox", 2, empty=node("EmptyLatentImage", batch_size=4))}]
    for name in names:
        save(Path("a", name), drawing(chance.randrange(10)), chance.choice(records[: 1 + seed % 4]))
    kept = chance.sample(names, chance.randint(1, len(names)))
    Path("b/sub").mkdir(parents=True)
    for name, new in zip(kept, chance.choice([kept, names, chance.sample(names, len(names))]), strict=False):
        shutil.copy(Path("a", name), Path("b", new))
    (found,) = compare(*chance.sample("ab", 2), scorer=scorer)
    assert (found.wins, found.losses, found.ties) == (0, 0, len(kept))
