"""Prompts as people write them."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dino_aesthetic import InputError
from dino_aesthetic.scoring.syntax import pieces_of, plain_prompt


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("(a red fox:1.3), ((snow)), [dusk]", "a red fox, snow, dusk"),
        ("a fox <lora:fur-v2:0.8>, embedding:Easy_Style.pt, (embedding:x:1.2) snow", "a fox, snow"),
        ("a fox BREAK snow\nforest AND moon :0.5", "a fox, snow, forest, moon :0.5"),
        ("a (big (red:1.2) fox:0.9), (hen:-1), (dog:0)", "a big red fox"),
        ("score_9, score_8_up, 1girl, long_hair, saber \\(fate\\)", "1girl, long hair, saber fate"),
        ("a [cat:fox:0.3] and a {red|blue} hen", "a fox and a red, blue hen"),
        ("a fox::2 snow --ar 16:9 --v 6.1 --tile", "a fox, snow"),
        ("(fox)++ in (snow)1.2, 16:9, at 5:30", "fox in snow, 16:9, at 5:30"),
        ("雪の中の赤いキツネ", "雪の中の赤いキツネ"),
        (" <lora:x:1>, BREAK , () ", ""),
    ],
)
def test_the_syntax_is_dropped_and_the_words_stay(written, plain):
    assert plain_prompt(written) == plain


@pytest.mark.parametrize(
    "written",
    [
        "a photo --no cat",
        "a photo --no cat, dog --ar 16:9",
        "a photo,--NO (cat:1.2)",
        "a photo \u2014no cat \u2014ar 3:2",
        "a photo --n cat --w 512 --d 1",
        "a photo\nNegative prompt: cat,\ndog",
        "a photo:: cat::-1",
        "a photo::2 cat, dog:: -.5",
        "cat, dog::-1 a photo::2",
        "a photo, cat::-1",
        "a photo:: cat::0",
        "a photo, -0.8::cat::",
        "-1::cat, dog ::, 1.5::a photo::",
        "1.2::a photo::-1::cat::",
        "2::a photo::, 0::cat::",
        "a photo, -2::cat",
        "a photo AND cat :-1",
        "a photo AND_PERP cat, dog :-0.5",
        "a photo | cat:-1",
        "a photo (cat)-1.5",
        "[(cat:1.2):a photo:0.3]",
        "a photo --style raw --v 6.1",
        "a photo --sref https://example.com/a.png 123 --p m7 --niji --seed=5",
        "You are an assistant designed to generate superior images. <Prompt Start> a photo",
        "You are an assistant designed to generate superior images based on user prompts. a photo",
    ],
)
def test_unwanted_words_and_settings_leave_nothing_behind(written):
    assert plain_prompt(written) == "a photo"


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("--ar 16:9 a fox --tile in snow --v 6, dusk", "a fox in snow, dusk"),
        ("a fox --no hen\nin snow", "a fox, in snow"),
        ("route 66:: 2 cars", "route 66, 2 cars"),
        ("formula 1::2 cat::-1", "formula 1"),
        ("1.2::2 cats::, snow", "2 cats, snow"),
        ("a clock at 5:00 | snow", "a clock at 5:00, snow"),
        ("no entry -- a sign \u2014red and round", "no entry -- a sign \u2014red and round"),
    ],
)
def test_wanted_words_beside_them_stay(written, plain):
    assert plain_prompt(written) == plain


def test_no_prompt_is_slow_to_read():
    runs = ["(", " ", "1", ":", "[", "<a:", "--no ", "--a 1 ", "(: ", ":: ", "|", ", "]
    prompts = [(start + run * 20_000)[:19_999] + "x" for run in runs for start in ("", "(a:", "a --v ")]
    for prompt in [*prompts, "(" * 9_999 + "a" + ")" * 9_999]:
        began = time.process_time()
        plain_prompt(prompt)
        assert time.process_time() - began < 0.5, prompt[:20]


@given(st.text("ab ,.()[]:<>1-\\\n狐", max_size=300), st.integers(2, 40))
def test_pieces_fit_and_hold_all_of_any_prompt(written, room):
    text = plain_prompt(written)
    pieces = pieces_of(text, len, room)
    assert all(len(piece) <= room for piece in pieces)
    assert "".join(pieces).replace(" ", "") == text.replace(" ", "")


@pytest.mark.parametrize(
    ("prompt", "message"), [("x" * 20_001, "20,000 characters"), (None, "not a NoneType")]
)
def test_what_is_no_prompt_is_refused(prompt, message):
    with pytest.raises(InputError, match=message):
        plain_prompt(prompt)
