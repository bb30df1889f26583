"""Outputs with other names, other ranges, and sound."""

import numpy as np
import pytest
import torch
from diffusers.pipelines.cosmos.pipeline_cosmos3_omni import Cosmos3OmniPipelineOutput
from diffusers.pipelines.kandinsky5.pipeline_output import KandinskyImagePipelineOutput
from diffusers.pipelines.ltx2.pipeline_output import LTX2PipelineOutput
from pipelines import assert_real, build, picture, seeded

from dino_aesthetic import best_of_n, rerank


def test_an_output_named_image(scorer):
    def pipe(generator):
        return KandinskyImagePipelineOutput(image=[picture(generator.initial_seed())])

    images = [picture(seed) for seed in range(3)]
    expected = scorer.rank(images).indices
    assert rerank(KandinskyImagePipelineOutput(image=images)).indices == expected
    assert best_of_n(pipe, n=3, keep=3).seeds == expected


@pytest.mark.parametrize("return_dict", [True, False])
def test_each_clip_keeps_its_sound(return_dict):
    def film(seeds):
        frames = np.stack([[np.array(picture(seed)) / 255] * 2 for seed in seeds])
        audio = torch.stack([torch.full((2, 50), float(seed)) for seed in seeds])
        return LTX2PipelineOutput(frames, audio) if return_dict else (frames, audio)

    ranking = rerank(film(range(4)), prompts=2)
    assert_real(ranking)
    assert ranking.nsfw_content_detected is None
    for each in ranking.per_prompt():
        assert [int(track[0, 0]) for track in each.audio] == each.indices
    seen = []
    found = best_of_n(lambda generator: film([generator.initial_seed()]), n=3, keep=2, callback=seen.append)
    assert [int(track[0, 0]) for track in found.audio] == found.seeds and found.audio[0].shape == (2, 50)
    assert seen[0].image.shape == found.best.shape == (2, 64, 64, 3)
    assert rerank([picture(0)]).audio is None


@pytest.mark.parametrize("stacked", [False, True])
def test_a_clip_without_a_batch_axis_is_one_clip(stacked, scorer):
    frames, sound = [picture(seed) for seed in range(3)], torch.ones(1, 50)
    ranking = rerank(Cosmos3OmniPipelineOutput(np.stack(frames) if stacked else frames, sound))
    assert ranking.scores.tolist() == pytest.approx([float(scorer.score(frames).mean())], abs=1e-4)
    assert len(ranking.best) == 3 and ranking.audio[0] is sound


@pytest.mark.parametrize("flags", [[False, True], np.array([False, True]), torch.tensor([False, True])])
def test_flags_in_a_tuple_are_no_sound(flags):
    with pytest.warns(UserWarning, match="safety checker"):
        ranking = rerank(([picture(0), picture(1)], flags))
    assert ranking.nsfw_content_detected == [False, True] and ranking.audio is None


@pytest.mark.parametrize("name", ["kandinsky", "kandinsky-combined", "deepfloyd"])
@pytest.mark.parametrize("bright", [False, True])
def test_tensors_from_minus_one_score_as_their_pictures_do(name, bright):
    pipe, arguments = build(name)
    if bright:  # no value is below 0, so only the kind of pipeline tells the range
        last = pipe.unet.conv_out if name == "deepfloyd" else pipe.movq.decoder
        last.register_forward_hook(lambda _module, _inputs, output: output * 0.4 + 0.5)
    expected = best_of_n(pipe, n=2, keep=2, output_type="np", **arguments)
    ranking = best_of_n(pipe, n=2, keep=2, output_type="pt", **arguments)
    assert_real(ranking)
    assert ranking.scores.tolist() == pytest.approx(expected.scores.tolist(), abs=5e-3)
    output = pipe(generator=seeded(ranking.seeds[0]), output_type="pt", **arguments)
    assert torch.equal(output.images[0], ranking.best) and bool(ranking.best.min() > 0) == bright
    forms = [rerank(output, pipe=pipe)] + ([] if bright else [rerank(output), rerank(output.images)])
    assert all(float(each.scores) == pytest.approx(float(ranking.scores[0]), abs=1e-4) for each in forms)


def test_a_resize_that_overshoots_is_still_read_from_zero(batch, scorer):
    images = batch.permute(0, 3, 1, 2) * 1.1 - 0.05
    assert images.min() < 0 and rerank(images).scores.tolist() == scorer.rank(images).scores.tolist()
