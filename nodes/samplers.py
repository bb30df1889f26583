"""Nodes that try seeds one at a time, and keep the best."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from ..scorer import InputError, Scorer
from ..scorer.display.report import file_name, report, summary
from ..scorer.display.sheet import SHEET_LIMIT, contact_sheet, thumbnail
from ..scorer.display.tile import tiles_of
from ..scorer.selection.search import Candidate, SeedSearch
from . import host
from .base import (
    DIVERSITY,
    KEEP,
    MINIMUMS,
    NO_MINIMUM,
    OPTIONAL_SCORER,
    Inputs,
    Node,
    frames,
    if_none_pass,
    selection_of,
)
from .batches import Latent
from .gallery.gallery import Gallery, passing
from .gallery.judge import USE_TASTE, Personal
from .wiring import HIDDEN, Graph, Wiring

_BEST = "keep the best"
_SEEDS = 2**64
_SEED = {
    "seed": (
        "INT",
        {
            "default": 0,
            "min": 0,
            "max": _SEEDS - 1,
            "control_after_generate": True,
            "tooltip": "The first seed to try; the others count up from it.",
        },
    )
}
_SEARCH = {
    "vae": ("VAE", {"tooltip": "Decodes each try, so that it can be scored."}),
    "n": (
        "INT",
        {
            "default": 8,
            "min": 1,
            "max": SHEET_LIMIT,
            "tooltip": "The most seeds to try. With a minimum, it stops once enough pass.",
        },
    ),
    **KEEP,
}
_OPTIONAL = OPTIONAL_SCORER | MINIMUMS | if_none_pass(_BEST) | DIVERSITY | USE_TASTE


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

    def run(
        self,
        seed: int,
        latent_image: Latent,
        vae: Any,
        n: int,
        keep: int,
        scorer: Scorer | None = None,
        min_score: float = NO_MINIMUM,
        min_percentile: float = 0.0,
        if_none_pass: str = _BEST,
        diversity: float = 0.0,
        use_taste: bool = False,
        graph: Graph | None = None,
        node_id: str | None = None,
        png_info: Any = None,
        **inputs: Any,
    ) -> dict[str, Any]:
        if latent_image["samples"].shape[0] != 1:
            raise InputError(
                f"The latent is a batch of {latent_image['samples'].shape[0]}, but this node tries one "
                "image for each seed. Set its batch_size to 1, and set n here."
            )
        judge = self.judge(self.scorer(scorer), use_taste, min_percentile > 0)
        wiring = Wiring.of(self, [graph or {}], [node_id], [png_info])
        gallery = Gallery(judge, wiring)
        selection = selection_of(judge.scorer, keep, diversity, min_score, min_percentile, if_none_pass)
        search = SeedSearch(selection, n, seed, _SEEDS)
        pictures: list[Image.Image] = []

        def generate(seeds: Sequence[int]) -> Iterator[Candidate]:
            for each in seeds:
                latent = self.sample(each, latent_image, **inputs)
                decoded = host.run_core("VAEDecode", "decode", vae=vae, samples=latent)
                clip = frames([decoded])  # one frame, unless the model makes video
                verdict = judge.scorer.judge_clip(clip, subjects=diversity > 0)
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
            "ui": gallery.ui() | (host.preview(sheet) if wiring.workflow is None else {}),
            "result": (*lists, torch.from_numpy(np.array(sheet))[None] / 255, f"{outcome}\n{report(tried)}"),
        }


class BestOfNSampler(_Search):
    TITLE = "Best-of-N Sampler"
    DESCRIPTION = "A KSampler that tries seeds until enough images are good, and keeps the best."

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        return {"required": host.core_inputs("KSampler") | _SEED | _SEARCH, "optional": _OPTIONAL, **HIDDEN}

    def sample(self, seed: int, latent_image: Latent, **inputs: Any) -> Any:
        return host.run_core("KSampler", "sample", seed=seed, latent_image=latent_image, **inputs)


class BestOfNCustomSampler(_Search):
    TITLE = "Best-of-N Custom Sampler"
    DESCRIPTION = "The Best-of-N Sampler for a guider, sampler and sigmas."

    @classmethod
    def INPUT_TYPES(cls) -> Inputs:
        inputs = {
            "guider": ("GUIDER", {"tooltip": "The model and prompts, as for SamplerCustomAdvanced."}),
            "sampler": ("SAMPLER", {"tooltip": "The sampling algorithm."}),
            "sigmas": ("SIGMAS", {"tooltip": "The noise schedule."}),
            "latent_image": ("LATENT", {"tooltip": "The latent to denoise, with a batch size of 1."}),
        }
        return {"required": inputs | _SEED | _SEARCH, "optional": _OPTIONAL, **HIDDEN}

    def sample(self, seed: int, latent_image: Latent, **inputs: Any) -> Any:
        noise = host.run_core("RandomNoise", "get_noise", noise_seed=seed)
        return host.run_core(
            "SamplerCustomAdvanced", "sample", noise=noise, latent_image=latent_image, **inputs
        )
