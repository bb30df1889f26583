import json
import os
import socket
import subprocess
import sys
import weakref
from types import SimpleNamespace

import accelerate
import numpy as np
import pipelines
import pytest
import torch
from material import drawing
from pipelines import build

from dino_aesthetic import FailedImageWarning, InputError, Scorer, best_of_n, rerank


def seeded(seed):
    return torch.Generator().manual_seed(seed)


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


@pytest.mark.parametrize("name", ["sd", "sdxl", "sd3", "flux", "img2img", "flux-img2img"])
def test_a_plain_call_gives_the_winner_again_and_batches_agree(name, scorer):
    pipe, arguments = build(name)
    arguments["output_type"] = "np"
    ranking = best_of_n(pipe, n=3, keep=3, seed=5, **arguments)
    plain = {seed: pipe(generator=seeded(seed), **arguments).images[0] for seed in (5, 6, 7)}
    assert ranking.seeds == [5 + index for index in scorer.rank(plain.values()).indices]
    assert all(
        np.array_equal(image, plain[seed]) for image, seed in zip(ranking.images, ranking.seeds, strict=True)
    )
    batched = best_of_n(pipe, n=3, keep=3, seed=5, batch_size=3, **arguments)
    assert all(
        np.allclose(image, plain[seed], atol=1e-4)
        for image, seed in zip(batched.images, batched.seeds, strict=True)
    )


@pytest.mark.filterwarnings("ignore:This scheduler")
@pytest.mark.parametrize("batch_size", [1, 3])
def test_stochastic_schedulers_repeat_and_leave_the_global_seed_alone(batch_size):
    pipe, arguments = build("stochastic")
    before = torch.get_rng_state()
    ranking = best_of_n(pipe, n=3, keep=3, batch_size=batch_size, **arguments)
    assert torch.equal(torch.get_rng_state(), before)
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
    ranking = best_of_n(pipe, ["warm", "cold"], n=3, negative_prompt=["x", "y"], batch_size=2)
    assert ranking.prompts == [0, 1]
    assert [call[0] for call in pipe.calls] == [["warm"] * 2, ["warm"], ["cold"] * 2, ["cold"]]
    assert pipe.calls[2][2] == {"negative_prompt": ["y", "y"]}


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
    assert ranking.scores.tolist() == pytest.approx(expected, abs=1e-3) and len(ranking.best) == 5
    output = pipe(generator=seeded(1), output_type=output_type, **arguments)
    assert float(rerank(output, frames=3).scores) == pytest.approx(expected[ranking.seeds.index(1)], abs=1e-3)


def test_two_processes_share_the_seeds_and_agree_with_one(tmp_path):
    pipe, arguments = build("sd")
    alone = best_of_n(pipe, n=7, keep=2, diversity=0.3, **arguments)
    least = float(best_of_n(pipe, n=7, keep=3, **arguments).scores[1:].mean())
    stopped = best_of_n(pipe, n=7, min_score=least, **arguments)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # --multi_gpu is accelerate's way to start several processes without MPI; they run on the CPU here.
    launch = [
        "-m",
        "accelerate.commands.launch",
        "--multi_gpu",
        "--num_processes=2",
        "--main_process_ip=127.0.0.1",
        f"--main_process_port={port}",
    ]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    subprocess.run(
        [sys.executable, *launch, pipelines.__file__, tmp_path, str(least)],
        env=environment,
        check=True,
        timeout=300,
    )
    for rank in range(2):
        result = json.loads((tmp_path / f"{rank}.json").read_text())
        assert result == {
            "made": list(range(rank, 7, 2)),
            "seeds": alone.seeds,
            "sizes": [[32, 32]] * 2,
            "stopped": [stopped.seeds, stopped.tried],
        }
