"""Each seed gives what a plain call gives, however the arguments are batched or split."""

import warnings
from types import SimpleNamespace

import diffusers
import numpy as np
import pytest
import torch
from pipelines import assert_real, build, picture, seeded

from dino_aesthetic import InputError, best_of_n

TASKS = ("", "-img2img", "-inpaint", "-controlnet", "-controlnets")
BATCHED = [
    *(family + task for family in ("sd", "sdxl") for task in TASKS),
    *("sd3", "sd3-img2img", "flux", "flux-img2img", "flux2-reference", "flux2-references", "wan"),
    *("unconditional-ddpm", "unconditional-ddim"),
]
UNBATCHED = ["wan-i2v", "kandinsky", "kandinsky-combined", "deepfloyd", "modular"]


def assert_plain(ranking, pipe, arguments, tolerance=0.0):
    assert_real(ranking)
    for seed, image in zip(ranking.seeds, ranking.images, strict=True):
        output = pipe(generator=seeded(seed), **arguments)
        plain = output.frames if hasattr(output, "frames") else output.images
        assert np.abs(image - plain[0]).max() <= tolerance


def spy(pipe, monkeypatch):
    """The arguments of each call. The pipeline's class keeps its signature, and makes a drawing."""
    calls = []

    def call(self, generator, **arguments):
        calls.append(arguments)
        count = len(generator) if isinstance(generator, list) else 1
        return SimpleNamespace(images=[picture(len(calls))] * count)

    call.__wrapped__ = type(pipe).__call__
    monkeypatch.setattr(type(pipe), "__call__", call)
    return calls


@pytest.mark.parametrize("name", BATCHED + UNBATCHED)
def test_a_plain_call_gives_the_winner_again_and_batches_agree(name):
    pipe, arguments = build(name)
    arguments["output_type"] = "np"
    ranking = best_of_n(pipe, n=2, keep=2, seed=5, frames=1, **arguments)
    assert_plain(ranking, pipe, arguments)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        batched = best_of_n(pipe, n=2, keep=2, seed=5, frames=1, batch_size=2, **arguments)
    assert sum("one seed at a time" in str(each.message) for each in caught) == (name in UNBATCHED)
    assert batched.seeds == ranking.seeds and np.allclose(batched.images, ranking.images, atol=1e-3)


@pytest.mark.parametrize("name", ["sd-img2img", "sd-inpaint", "sd-controlnet", "flux2-reference", "wan-i2v"])
def test_the_tiny_pipelines_look_at_their_pictures(name):
    """Or else the comparisons here would pass whichever picture they got."""
    pipe, arguments = build(name)
    one, other = (
        pipe(generator=seeded(0), output_type="np", **arguments | {"image": picture(seed)})[0]
        for seed in (0, 1)
    )
    assert np.abs(one - other).max() > 2e-3


def as_tensor(*seeds):
    return torch.stack([torch.from_numpy(np.array(picture(seed))).permute(2, 0, 1) for seed in seeds]) / 255


@pytest.mark.parametrize("form", ["tensor", "tensor batch", "array", "list"])
def test_inpainting_batches_take_pictures_in_any_form(form):
    pipe, arguments = build("sd-inpaint")
    image, mask = as_tensor(0)[0], torch.ones(64, 64).tril()
    forms = {
        "tensor": (image, mask),
        "tensor batch": (image[None], mask[None, None]),
        "array": (image.permute(1, 2, 0).numpy(), mask.numpy()),
        "list": ([arguments["image"]], [arguments["mask_image"]]),
    }
    arguments |= {"image": forms[form][0], "mask_image": forms[form][1], "output_type": "np"}
    assert_plain(best_of_n(pipe, n=2, keep=2, batch_size=2, **arguments), pipe, arguments, 1e-3)


A, B, C = picture(0), picture(1), picture(2)


@pytest.mark.parametrize(
    ("name", "together", "apart"),
    [
        pytest.param("flux2-references", [A, B], [[A, B], [A, B]], id="references"),
        pytest.param("sd-controlnets", [A, B], [[A, B], [A, B]], id="one for each control"),
        pytest.param("sd-controlnets", [[A, B], [C, A]], [[A, B], [C, A]], id="nested controls"),
        pytest.param(
            "sd-controlnets",
            [as_tensor(0, 2), as_tensor(1, 0)],
            [[as_tensor(0), as_tensor(1)], [as_tensor(2), as_tensor(0)]],
            id="a batch for each control",
        ),
        pytest.param("sd-controlnet", [A, B], [A, B], id="one control"),
        pytest.param("sd-img2img", [A, B], [A, B], id="img2img"),
        pytest.param("sd-img2img", as_tensor(0, 1), [as_tensor(0), as_tensor(1)], id="a tensor"),
        pytest.param("wan-i2v", [A, B], [A, B], id="video"),
    ],
)
def test_each_of_two_prompts_gets_the_pictures_meant_for_it(name, together, apart):
    pipe, arguments = build(name)
    arguments["output_type"] = "np"
    embeds = torch.randn(2, 4, 16)
    both = arguments | {"prompt_embeds": embeds, "image": together}
    rankings = best_of_n(pipe, n=2, keep=2, frames=1, **both).per_prompt()
    for ranking, row, image in zip(rankings, embeds, apart, strict=True):
        assert_plain(ranking, pipe, arguments | {"prompt_embeds": row[None], "image": image})


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        ("Lumina2Pipeline", {"prompt": "a", "system_prompt": "Draw well."}),
        ("QwenImageEditPlusPipeline", {"prompt": "a", "image": [A, B]}),
        ("HiDreamImagePipeline", {"prompt_embeds_llama3": torch.zeros(2, 1, 4, 8)}),
        ("StableDiffusionPipeline", {"prompt": "a", "ip_adapter_image": A}),
        ("StableDiffusionPipeline", {"prompt": "a", "cross_attention_kwargs": {"masks": [as_tensor(0)]}}),
        ("StableDiffusionInpaintPipeline", {"prompt": "a", "image": A, "padding_mask_crop": 4}),
    ],
)
def test_what_is_not_known_to_batch_goes_seed_by_seed_as_it_came(kind, arguments, monkeypatch):
    pipe = weightless(kind, monkeypatch)
    calls = spy(pipe, monkeypatch)
    with pytest.warns(UserWarning, match="one seed at a time, whatever batch_size"):
        best_of_n(pipe, n=2, batch_size=2, **arguments)
    assert len(calls) == 2 and all(call[name] is arguments[name] for call in calls for name in arguments)


def weightless(kind, monkeypatch):
    kind = getattr(diffusers, kind)
    monkeypatch.setattr(kind, "components", {})
    monkeypatch.setattr(kind, "config", {})
    monkeypatch.setattr(kind, "_execution_device", "cpu")
    return object.__new__(kind)


def test_texts_are_split_along_their_own_batch_axis(monkeypatch):
    pipe = weightless("HiDreamImagePipeline", monkeypatch)
    calls = spy(pipe, monkeypatch)
    t5, llama = torch.randn(2, 4, 8), torch.randn(2, 2, 4, 8)
    best_of_n(pipe, n=1, prompt_embeds_t5=t5, prompt_embeds_llama3=llama)
    assert len(calls) == 2 and torch.equal(calls[1]["prompt_embeds_t5"], t5[1:])
    assert torch.equal(calls[1]["prompt_embeds_llama3"], llama[:, 1:])


def test_texts_are_repeated_for_a_batch(monkeypatch):
    pipe = weightless("StableDiffusionXLPipeline", monkeypatch)
    calls = spy(pipe, monkeypatch)
    best_of_n(pipe, ["a", "b"], n=2, batch_size=2, prompt_2="c", negative_prompt=["x", "y"], sigmas=[1.0])
    assert calls[1] == {
        "prompt": ["b"] * 2,
        "prompt_2": ["c"] * 2,
        "negative_prompt": ["y"] * 2,
        "sigmas": [1],
    }


@pytest.mark.parametrize("name", ["sd", "flux", "modular"])
@pytest.mark.parametrize(
    ("wrong", "right"), [("min_percentil", "min_percentile"), ("num_inference_step", "num_inference_steps")]
)
def test_a_misspelt_name_is_refused(name, wrong, right):
    pipe, arguments = build(name)
    with pytest.raises(InputError, match=f"takes {wrong}=. Did you mean {right}"):
        best_of_n(pipe, n=1, **arguments, **{wrong: 9})


@pytest.mark.parametrize("name", ["flux", "modular"])
def test_a_pipeline_that_lists_all_its_names_gets_no_other(name):
    pipe, arguments = build(name)
    with pytest.raises(InputError, match=r"takes xyzzy=\. Leave it out"):
        best_of_n(pipe, n=1, xyzzy=9, **arguments)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("StableDiffusionPipeline", "xyzzy"),
        ("StableDiffusionXLPipeline", "negative_prompt_3"),
        ("HiDreamImagePipeline", "negative_prompt_embeds"),
        ("PixArtAlphaPipeline", "mask_feature"),
    ],
)
def test_a_name_that_kwargs_may_read_goes_through_with_a_warning(kind, name, monkeypatch):
    pipe = weightless(kind, monkeypatch)
    calls = spy(pipe, monkeypatch)
    with pytest.warns(UserWarning, match=f"{kind} doesn't list {name}=") as caught:
        best_of_n(pipe, "a", n=1, **{name: 9})
    assert calls[0][name] == 9 and caught[0].filename == __file__


def test_a_deprecated_name_that_the_pipeline_reads_goes_through():
    pipe, arguments = build("sd")
    with pytest.warns(UserWarning, match="may ignore"), pytest.warns(FutureWarning, match="callback_steps"):
        best_of_n(pipe, n=1, callback_steps=1, **arguments)


def test_the_users_own_pipeline_gets_any_name_but_a_slip():
    seen = []

    class Styled(diffusers.StableDiffusionPipeline):
        def __call__(self, **arguments):
            seen.append(arguments.pop("guidance_scale_2"))
            return super().__call__(**arguments)

    plain, arguments = build("sd")
    pipe = Styled(**plain.components, requires_safety_checker=False)
    best_of_n(pipe, n=1, guidance_scale_2=3, **arguments)
    assert seen == [3]
    for wrong, right in (("min_percentil", "min_percentile"), ("guidance_scal", "guidance_scale")):
        with pytest.raises(InputError, match=f"Did you mean {right}"):
            best_of_n(pipe, n=1, guidance_scale_2=3, **arguments, **{wrong: 9})


def test_a_prompt_in_the_pipelines_place_is_refused():
    with pytest.raises(InputError, match="must be a loaded pipeline"):
        best_of_n("a fox")
