"""Prompts as people write them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dino_aesthetic import InputError
from dino_aesthetic.scoring.prompts import pieces_of, plain_prompt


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
