"""Searches in several threads and processes."""

import json
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import diffusers
import pipelines
import pytest
import torch
from pipelines import assert_real, build

from dino_aesthetic import InputError, best_of_n

pytestmark = pytest.mark.every_pass


def test_threads_with_stochastic_schedulers_repeat_their_seeds(scorer):
    jobs = [(*build("stochastic"), seed) for seed in (0, 10)]
    together = threading.Barrier(2)

    def meet(pipe, step, timestep, values):
        # Makes the threads' steps alternate, if anything lets both run at once.
        with suppress(threading.BrokenBarrierError):
            together.wait(2)
        return values

    def search(job, **options):
        pipe, arguments, seed = job
        return best_of_n(pipe, n=2, keep=2, seed=seed, scorer=scorer, **arguments, **options)

    alone, before = [search(job) for job in jobs], torch.get_rng_state()
    with ThreadPoolExecutor(2) as pool:
        threaded = list(pool.map(lambda job: search(job, callback_on_step_end=meet), jobs))
    for one, other in zip(alone, threaded, strict=True):
        assert_real(other)
        assert one.images == other.images
    assert torch.equal(torch.get_rng_state(), before)


def test_threads_that_need_no_global_seed_run_side_by_side(scorer):
    together, met = threading.Barrier(2), []

    def pipe(generator):
        if generator.initial_seed() == 1:  # the first seed shows that nothing global is drawn
            met.append(together.wait(60))
        return [pipelines.picture(generator.initial_seed())]

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: best_of_n(pipe, n=2, scorer=scorer), range(2)))
    assert sorted(met) == [0, 1]


@pytest.mark.parametrize("options", [{"distributed": True}, {"seed": None}])
def test_processes_that_share_a_forward_pass_never_get_different_seeds(options):
    pipe, arguments = build("flux")
    # What enable_parallelism records; calling it needs two accelerators.
    config = diffusers.ContextParallelConfig(ulysses_degree=2)
    pipe.transformer._parallel_config = diffusers.ParallelConfig(context_parallel_config=config)
    with pytest.raises(InputError, match="each image together"):
        best_of_n(pipe, n=2, **options, **arguments)
    assert best_of_n(pipe, n=2, **arguments).tried == 2


def test_two_processes_share_the_seeds_only_when_asked_and_agree_with_one(tmp_path):
    pipe, arguments = build("sd")
    alone = best_of_n(pipe, n=7, keep=2, diversity=0.3, **arguments)
    assert_real(alone)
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
    results = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    for rank, result in enumerate(results):
        assert result == {
            "default": [0, 1] if rank else [0, 1, 9],
            "made": list(range(rank, 7, 2)),
            "seeds": alone.seeds,
            "sizes": [[32, 32]] * 2,
            "stopped": [stopped.seeds, stopped.tried],
            "fresh": results[0]["fresh"],
            "refused": [True, True, False],
        }
