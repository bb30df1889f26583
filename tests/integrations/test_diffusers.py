import weakref
from types import SimpleNamespace

import accelerate
import pytest
import torch
from material import drawing
from pipelines import assert_real, build, seeded

from dino_aesthetic import FailedImageWarning, InputError, Scorer, best_of_n, rerank


class Painter:
    """A pipeline that takes text, and is instant."""

    def __init__(self, stop_at=None):
        self.calls, self.stop_at = [], stop_at

    def __call__(self, prompt, generator, **arguments):
        seeds = [each.initial_seed() for each in (generator if isinstance(generator, list) else [generator])]
        if self.stop_at in seeds:
            raise KeyboardInterrupt
        self.calls.append((prompt, seeds, arguments))
        return SimpleNamespace(images=[drawing(seed % 12, "warm" in prompt) for seed in seeds])


@pytest.mark.filterwarnings("ignore:This scheduler")
@pytest.mark.parametrize("batch_size", [1, 3])
def test_stochastic_schedulers_repeat_and_leave_the_global_seed_alone(batch_size):
    pipe, arguments = build("stochastic")
    before = torch.get_rng_state()
    ranking = best_of_n(pipe, n=3, keep=3, batch_size=batch_size, **arguments)
    assert torch.equal(torch.get_rng_state(), before)
    assert_real(ranking)
    for seed, image in zip(ranking.seeds, ranking.images, strict=True):
        torch.manual_seed(seed)
        assert pipe(generator=seeded(seed), **arguments).images[0].tobytes() == image.tobytes()


@pytest.mark.parametrize("return_dict", [True, False])
@pytest.mark.parametrize("output_type", ["pil", "np", "pt"])
def test_rerank_takes_every_output_form(output_type, return_dict, scorer):
    pipe, arguments = build("sd")
    arguments["num_images_per_prompt"] = 3
    expected = scorer.rank(pipe(generator=seeded(0), **arguments).images).indices
    output = pipe(generator=seeded(0), output_type=output_type, return_dict=return_dict, **arguments)
    ranking = rerank(output, pipe=pipe, keep=2)
    assert_real(ranking)
    assert ranking.indices == expected[:2] == rerank(output[0]).indices[:2] and type(ranking.images) is type(
        output[0]
    )


@pytest.mark.parametrize("name", ["sd", "flux"])
def test_latents_are_refused(name):
    pipe, arguments = build(name)
    with pytest.raises(InputError, match="Latents"):
        best_of_n(pipe, output_type="latent", **arguments)
    with pytest.raises(InputError, match="Latents"):
        rerank(pipe(output_type="latent", **arguments))


def test_prompts_are_ranked_apart_and_flags_follow_their_images(photos, scorer):
    best = scorer.rank(photos[:3]).indices[0]
    output = SimpleNamespace(images=photos, nsfw_content_detected=[index == best for index in range(6)])
    with pytest.warns(FailedImageWarning, match="safety checker"):
        first, second = rerank(output, prompts=["one", "two"]).per_prompt()
    assert first.indices[2] == best and first.nsfw_content_detected == [False, False, True]
    assert second.indices == [3 + index for index in scorer.rank(photos[3:]).indices] and sum(
        second.chances
    ) == pytest.approx(1)
    with pytest.raises(InputError, match="don't divide"):
        rerank(output, prompts=4)


def test_best_of_n_searches_each_prompt_with_its_own_arguments():
    pipe = Painter()
    ranking = best_of_n(pipe, ["warm", "cold"], n=3, negative_prompt=["x", "y"])
    assert ranking.prompts == [0, 1]
    assert [call[0] for call in pipe.calls] == [["warm"]] * 3 + [["cold"]] * 3
    assert pipe.calls[3][2] == {"negative_prompt": ["y"]}


def test_offloaded_pipelines_lend_their_execution_device(monkeypatch):
    pipe, arguments = build("sd")
    asked, load = [], Scorer.load
    monkeypatch.setattr(
        Scorer, "load", lambda model, **options: asked.append(options) or load(model, **options)
    )
    plain = best_of_n(pipe, n=2, **arguments)
    for module in (pipe.unet, pipe.vae):
        accelerate.cpu_offload(module, "cpu")
    assert pipe.device.type == "meta" and best_of_n(pipe, n=2, **arguments).seeds == plain.seeds
    assert asked == [{"device": torch.device("cpu"), "offload": offload} for offload in (False, True)]


@pytest.mark.parametrize("how", ["sequential", "model", "group"])
def test_an_offloaded_pipeline_gives_the_same_winners_and_stays_offloaded(how):
    pipe, arguments = build("sd")
    expected = best_of_n(pipe, n=3, keep=3, **arguments)
    if how == "group":
        pipe.enable_group_offload(torch.device("cpu"), offload_type="leaf_level")
    elif how == "model":
        pipe.enable_model_cpu_offload(device="cpu")
    else:  # after enable_sequential_cpu_offload, even a plain call fails on a CPU
        for module in (pipe.unet, pipe.vae):
            accelerate.cpu_offload(module, "cpu")
    ranking = best_of_n(pipe, n=3, keep=3, **arguments)
    assert_real(ranking)
    assert ranking.seeds == expected.seeds and ranking.images == expected.images
    again = [pipe(generator=seeded(seed), **arguments).images[0] for seed in range(3)]
    assert rerank(again, pipe=pipe).images == expected.images
    assert hasattr(pipe.unet.conv_in, "_diffusers_hook") if how == "group" else hasattr(pipe.unet, "_hf_hook")
    assert pipe.unet.conv_in.weight.is_meta == (how == "sequential")


@pytest.mark.parametrize(
    ("prompts", "groups"),
    [
        (list("aaabb"), [[0, 1, 2], [3, 4]]),
        (list("babab"), [[0, 2, 4], [1, 3]]),
        (list("aaaa"), [[0, 1, 2, 3]]),
        (list("aa"), [[0, 1, 2], [3, 4, 5]]),
        (3, [[0], [1], [2]]),
    ],
)
def test_prompts_come_for_each_image_or_for_each_run(prompts, groups, photos, scorer):
    images = photos[: sum(map(len, groups))]
    scores = scorer.score(images)
    ranking = rerank(images, prompts=prompts, keep=1)
    assert ranking.indices == [max(group, key=lambda index: scores[index]) for group in groups]
    assert ranking.prompts == list(range(len(groups)))
    assert ranking.images == [images[index] for index in ranking.indices]


@pytest.mark.parametrize("prompts", [[], [0, 1], 0, 1.5, None])
def test_prompts_that_are_no_texts_and_no_count_are_refused(prompts, photos):
    with pytest.raises(InputError, match="prompts must be"):
        rerank(photos, prompts=prompts)


def test_no_seed_makes_a_fresh_search_that_can_be_repeated():
    def fresh():
        torch.manual_seed(0)
        return best_of_n(Painter(), "a", n=2, keep=2, seed=None)

    first = fresh()
    assert first.seeds != fresh().seeds
    start = first.seeds[first.indices.index(0)]
    assert best_of_n(Painter(), "a", n=2, keep=2, seed=start).seeds == first.seeds


@pytest.mark.parametrize("name", ["sd", "kandinsky-combined", "modular"])
def test_the_users_bars_stay_as_they_were_set(name, capsys):
    pipe, arguments = build(name)
    capsys.readouterr()
    best_of_n(pipe, n=1, progress=False, **arguments)
    pipe(**arguments)
    assert "it/s" not in capsys.readouterr().err
    pipe.set_progress_bar_config(desc="my steps")
    best_of_n(pipe, n=1, progress=False, **arguments)
    during = capsys.readouterr().err
    pipe(**arguments)
    # A bar that stays ends its line.
    assert "my steps" in during and during.endswith("\r") and capsys.readouterr().err.endswith("\n")


def test_it_stops_early_or_says_that_it_fell_short():
    every = best_of_n(Painter(), "a", n=8, keep=8)
    pipe, seen = Painter(), []
    early = best_of_n(pipe, "a", n=8, min_score=float(every.scores[2]) - 1e-4, callback=seen.append)
    assert early.reached and len(pipe.calls) == len(seen) == early.tried == min(every.seeds[:3]) + 1
    with pytest.warns(UserWarning, match="best found"):
        short = best_of_n(Painter(), "a", n=8, min_score=99)
    assert not short.reached and short.seeds == every.seeds[:1]


def test_ctrl_c_keeps_the_best_so_far():
    with pytest.warns(UserWarning, match="Interrupted"):
        ranking = best_of_n(Painter(stop_at=4), "a", n=8, keep=2)
    assert ranking.interrupted and ranking.seeds == best_of_n(Painter(), "a", n=4, keep=2).seeds
    with pytest.raises(KeyboardInterrupt):
        best_of_n(Painter(stop_at=0), "a")


@pytest.mark.parametrize("n", [8, 256])
def test_images_held_follow_keep_not_n(n):
    references, held = [], []

    def watch(candidate):
        references.append(weakref.ref(candidate.image))
        held.append(sum(reference() is not None for reference in references))

    best_of_n(Painter(), "a", n=n, keep=2, callback=watch)
    assert len(held) == n and max(held) == 3


def test_a_taste_steers_the_search(scorer):
    worst = best_of_n(Painter(), "a", n=3, keep=3).images[::-1]
    personal = scorer.with_taste(scorer.learn_taste(pairs=[(worst[0], other) for other in worst[1:]]), 2)
    assert (
        best_of_n(Painter(), "a", n=3, scorer=personal).best
        == worst[0]
        == rerank(worst, scorer=personal).best
    )


@pytest.mark.parametrize("output_type", ["np", "pil", "pt"])
def test_video(output_type, scorer):
    pipe, arguments = build("wan")
    clips = [pipe(generator=seeded(seed), **arguments).frames[0] for seed in range(2)]
    expected = sorted((float(scorer.score(clip[::2]).mean()) for clip in clips), reverse=True)
    ranking = best_of_n(pipe, n=2, keep=2, frames=3, output_type=output_type, **arguments)
    assert_real(ranking)
    assert ranking.scores.tolist() == pytest.approx(expected, abs=1e-3) and len(ranking.best) == 5
    output = pipe(generator=seeded(1), output_type=output_type, **arguments)
    assert float(rerank(output, frames=3).scores) == pytest.approx(expected[ranking.seeds.index(1)], abs=1e-3)
