"""Nodes that try seeds one at a time, and keep the best."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from ..scorer import InputError
from ..scorer.display.report import file_name, report, summary
from ..scorer.display.sheet import SHEET_LIMIT, contact_sheet, thumbnail
from ..scorer.display.tile import tiles_of
from ..scorer.selection.search import Candidate, SeedSearch
from . import host
from .base import Node
from .batches import Latent
from .gallery.gallery import Gallery, passing
from .gallery.judge import USE_TASTE, Personal
from .inputs import KEEP, OPTIONAL_SCORER, Inputs, field, frames, number, selection_inputs, selection_of
from .wiring import HIDDEN, Wiring

_BEST = "keep the best"
_SEEDS = 2**64
_FIRST = "The first seed to try; the others count up from it."
_SEARCH = {
    "seed": number(0, (0, _SEEDS - 1), _FIRST, control_after_generate=True),
    "vae": field("VAE", "Decodes each try, so that it can be scored."),
    "n": number(8, (1, SHEET_LIMIT), "The most seeds to try. With a minimum, it stops once enough pass."),
    **KEEP,
}
_OPTIONAL = OPTIONAL_SCORER | selection_inputs(_BEST) | USE_TASTE


class _Search(Personal, Node):
    OUTPUTS = {
        "images": ("IMAGE", "A list of the winners, best first."),
        "latents": ("LATENT", "A list of their latents."),
        "seeds": ("INT", "A list of their seeds. Each gives its image again in the plain sampler."),
        "scores": ("FLOAT", "A list of their scores."),
        "filename": ("STRING", "A list of names with score and seed, for Save Image's filename_prefix."),
        "sheet": ("IMAGE", "A contact sheet of everything tried."),
        "report": ("STRING", "A line for each seed tried."),
    }
    OUTPUT_IS_LIST = (True,) * 5 + (False,) * 2
    OUTPUT_NODE = True

    def sample(self, seed: int, latent_image: Latent, **inputs: Any) -> Any:
        raise NotImplementedError

    def run(self, seed: int, latent_image: Latent, vae: Any, n: int, **inputs: Any) -> dict[str, Any]:
        if latent_image["samples"].shape[0] != 1:
            raise InputError(
                f"The latent is a batch of {latent_image['samples'].shape[0]}, but this node tries one "
                "image for each seed. Set its batch_size to 1, and set n here."
            )
        selection, wiring = selection_of(inputs, _BEST), Wiring.of(self, inputs)
        judge = self.judge(self.scorer(inputs.pop("scorer", None)), inputs.pop("use_taste", False), selection)
        gallery = Gallery(judge, wiring)
        search = SeedSearch(judge.scorer.check(selection), n, seed, _SEEDS)
        pictures: list[Image.Image] = []

        def generate(seeds: Sequence[int]) -> Iterator[Candidate]:
            for each in seeds:
                latent = self.sample(each, latent_image, **inputs)
                decoded = host.run_core("VAEDecode", "decode", vae=vae, samples=latent)
                clip = frames([decoded])  # one frame, unless the model makes video
                verdict = judge.scorer.judge_clip(clip, subjects=selection.diversity > 0)
                gallery.add(len(pictures), clip[len(clip) // 2])
                pictures.append(thumbnail(clip[len(clip) // 2]))
                yield Candidate(each, (decoded, latent), verdict)

        def show_so_far(words: str) -> None:
            # In the order tried, so that no picture moves from under the pointer.
            if search.tried:
                note = f"{words} {len(search.tried)} of {n} seeds."
                gallery.show(tiles_of(search.everything().entries, in_input_order=True), note)

        with host.nested_progress(n) as progress:

            def advance(_: Candidate) -> None:
                show_so_far("Sampling. So far")
                progress(1)

            try:
                search.run(generate, callback=advance)
            except BaseException:
                show_so_far("Stopped after")
                raise
        kept, everything = search.ranking(), search.everything()
        tried, tiles = everything.entries, tiles_of(everything.entries, set(kept.indices))
        outcome = f"Tried {len(tried)} of {n} seeds. {summary(kept, everything, selection)}"
        gallery.show(tiles, outcome + passing(everything, selection))
        sheet = contact_sheet([(tile, pictures[tile.entry.index]) for tile in tiles], note=outcome)
        rows = [(*entry.image, entry.seed, entry.verdict.score, file_name(entry)) for entry in kept.entries]
        lists = [list(column) for column in zip(*rows, strict=True)] or [[host.blocker()]] * 5
        return {
            "ui": gallery.ui | (host.preview(sheet) if wiring.workflow is None else {}),
            "result": (*lists, torch.from_numpy(np.array(sheet))[None] / 255, f"{outcome}\n{report(tried)}"),
        }


class BestOfNSampler(_Search):
    TITLE = "Best-of-N Sampler"
    DESCRIPTION = "A KSampler that tries seeds until enough images are good, and keeps the best."

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        return {"required": host.core_inputs("KSampler") | _SEARCH, "optional": _OPTIONAL, **HIDDEN}

    def sample(self, seed: int, latent_image: Latent, **inputs: Any) -> Any:
        return host.run_core("KSampler", "sample", seed=seed, latent_image=latent_image, **inputs)


class BestOfNCustomSampler(_Search):
    TITLE = "Best-of-N Custom Sampler"
    DESCRIPTION = "The Best-of-N Sampler for a guider, sampler and sigmas."

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        inputs = {
            "guider": field("GUIDER", "The model and prompts, as for SamplerCustomAdvanced."),
            "sampler": field("SAMPLER", "The sampling algorithm."),
            "sigmas": field("SIGMAS", "The noise schedule."),
            "latent_image": field("LATENT", "The latent to denoise, with a batch size of 1."),
        }
        return {"required": inputs | _SEARCH, "optional": _OPTIONAL, **HIDDEN}

    def sample(self, seed: int, latent_image: Latent, **inputs: Any) -> Any:
        noise = host.run_core("RandomNoise", "get_noise", noise_seed=seed)
        return host.run_core(
            "SamplerCustomAdvanced", "sample", noise=noise, latent_image=latent_image, **inputs
        )
