"""The helpers score against a prompt only if it describes the picture, and only if there is one for each."""

import warnings
from functools import partial
from types import SimpleNamespace

import diffusers
import pipelines
import pytest
import torch

from dino_aesthetic import InputError, Scorer, best_of_n, rank_clips, rerank

LEFT_OUT = "not scored against.*prompt_weight=1"


@pytest.fixture(scope="module")
def siglip():
    return Scorer.load("siglip2-base", "cpu")


def stand_in(name, image):
    """A subclass of one of diffusers' pipelines that needs no weights."""

    def call(self, prompt, generator, **_):
        return SimpleNamespace(images=[image])

    members = {
        "__init__": lambda self: self.register_to_config(),
        "__call__": call,
        "device": torch.device("cpu"),
    }
    return type("Mine", (getattr(diffusers, f"{name}Pipeline"),), members)()


def counts(helper, *arguments, **options):
    """Whether the prompt counted. If it didn't, a warning must say so."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        counted = "prompt" in helper(*arguments, **options).terms
    assert counted != any("not scored against" in str(each.message) for each in caught)
    return counted


@pytest.mark.parametrize(
    ("name", "picture", "with_picture"),
    [
        ("StableDiffusion", "", True),
        ("StableDiffusionXL", "ip_adapter_image", True),
        ("StableDiffusionImg2Img", "image", True),
        ("StableDiffusionXLControlNet", "image", True),
        ("StableDiffusionDepth2Img", "image", True),
        ("FluxFill", "image", True),
        ("QwenImageInpaint", "image", True),
        ("WanImageToVideo", "image", True),
        ("StableDiffusionInstructPix2Pix", "image", False),
        ("FluxKontext", "image", False),
        ("FluxKontextInpaint", "image", False),
        ("QwenImageEditInpaint", "image", False),
        ("QwenImageEditPlus", "image", False),
        ("Flux2", "image", False),
        ("OmniGen", "input_images", False),
        ("LucyEdit", "video", False),
    ],
)
def test_diffusers_editors_are_told_from_its_other_pipelines(siglip, photos, name, picture, with_picture):
    pipe, given = stand_in(name, photos[1]), {picture: [photos[1]]} if picture else {}
    search = partial(best_of_n, pipe, "a cat", n=1, scorer=siglip, progress=False)
    assert counts(search) and counts(search, **given) == with_picture
    # rerank can't see whether a picture was given.
    assert counts(rerank, photos[1], pipe, siglip, prompts="a cat") == with_picture


def test_a_failed_edit_does_not_win_for_matching_its_instruction(siglip, photos):
    def edit(prompt, generator, original):
        return SimpleNamespace(images=[[original, photos[2]][generator.initial_seed()]])

    search = partial(best_of_n, edit, "without the cat", n=2, keep=2, progress=False, original=photos[1])
    heard = []
    rewarded = siglip.with_reward(lambda images, prompts: heard.extend(prompts) or [0] * len(images))
    with pytest.warns(UserWarning, match=LEFT_OUT):
        ranking = search(scorer=rewarded)
    assert ranking.scores.tolist() == pytest.approx(siglip.rank(photos[1:3]).scores.tolist(), abs=1e-3)
    assert heard == ["without the cat"] * 2
    assert search(scorer=siglip, prompt_weight=1).seeds == [0, 1]
    assert counts(search, scorer=siglip.with_prompt("a cup of coffee"))


def test_a_real_editing_pipeline(siglip, scorer, recwarn):
    pipe, arguments = pipelines.build("flux2-reference")
    embedding, encode = arguments.pop("prompt_embeds"), pipe.encode_prompt
    pipe.encode_prompt = lambda **_: encode("", prompt_embeds=embedding)  # it has no text encoder
    image = arguments.pop("image")
    options = arguments | {"prompt": "a meadow", "n": 1, "scorer": siglip, "progress": False}
    assert counts(best_of_n, pipe, **options)
    assert not counts(best_of_n, pipe, image=image, **options)
    assert not counts(best_of_n, partial(pipe, image=image), **options)
    best_of_n(pipe, image=image, **options | {"scorer": scorer})  # it would not have counted anyway
    assert not [each for each in recwarn if "not scored" in str(each.message)]


def test_without_a_pipeline_to_look_at_the_words_decide(siglip, photos):
    assert counts(rerank, photos[1:3], scorer=siglip, prompts=["a cat", "makeup on a table"])
    assert not counts(rerank, photos[1:3], scorer=siglip, prompts=["no cat", "Remove the cat."])
    assert counts(rerank, photos[1:3], scorer=siglip, prompts="remove the cat", prompt_weight=1)
    assert counts(rerank, photos[1], stand_in("Flux", None), siglip, prompts="make a poster of a cat")


@pytest.mark.parametrize("count", [1, 3])
def test_a_scorers_list_of_prompts_must_fit_the_images_or_clips(scorer, photos, count):
    prompted, clips = scorer.with_prompt(["a cat"] * count, 0), [[photos[1]]] * 2
    for helper, given in (
        (rerank, photos[:2]),
        (rerank, clips),
        (rank_clips, clips),
        (rank_clips, iter(clips)),
    ):
        with pytest.raises(InputError, match=f"{count} prompts for"):
            helper(given, scorer=prompted)
