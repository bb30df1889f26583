"""Times dino-aesthetic beside its peers, in one run, on random weights and with no downloads.

It uses a GPU if there is one. The feature cache is off, except where a row says that it is on.
siglip2-base always has a prompt.
"""

import argparse
import os
import platform
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from peers import DEFAULT, TOWERS, batched, load_recipe, write_random_weights
from PIL import Image
from timing import process, seconds
from torch import Tensor
from torch.nn import functional as F

from dino_aesthetic import Scorer, best_of_n, rerank
from dino_aesthetic.backbones.devices import choose_device, choose_dtype
from dino_aesthetic.backbones.hub import WEIGHTS_VARIABLE, is_at_hand
from dino_aesthetic.backbones.siglip import SIGLIP2_BASE
from dino_aesthetic.backbones.siglip_text import TOKENIZER
from dino_aesthetic.backbones.transformer import linear
from dino_aesthetic.display.plots import check_plot, figure
from dino_aesthetic.embedding.cache import cache_of
from dino_aesthetic.embedding.store import STORE_VARIABLE
from dino_aesthetic.heads.models import MODELS
from dino_aesthetic.heads.modules import PublishedHead

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from fake_host import FakeHost, load_pack  # noqa: E402


def pictures(count: int, height: int, width: int | None = None, seed: int = 0) -> Tensor:
    """Distinct images with detail at two scales, as ComfyUI gives them."""
    generator = torch.Generator().manual_seed(seed)
    size = (height, width or height)
    grain = torch.rand(3, *size, generator=generator) * 0.06
    batch = torch.empty(count, *size, 3)
    for image in batch:
        coarse = F.interpolate(torch.rand(1, 3, 24, 24, generator=generator), size, mode="bilinear")[0]
        image.copy_((coarse * 0.94 + grain).permute(1, 2, 0))
    return batch


def fresh(images: Tensor, count: int) -> Iterator[Tensor]:
    """Any number of images from a few, with a changed pixel so that none is a duplicate."""
    for number in range(count):
        image = images[number % len(images)]
        image[len(image) // 2, : 8 + number // len(images)] = number % 2
        yield image


def write_files(folder: Path, count: int, height: int, width: int, kind: str) -> Path:
    folder.mkdir()
    for number in range(count):
        array = (pictures(1, height, width, number)[0] * 255).byte().numpy()
        Image.fromarray(array).save(folder / f"{number}.{kind}", quality=92, compress_level=3)
    return folder


class Benchmark:
    def __init__(self, folder: Path, device: torch.device) -> None:
        self.folder, self.device = folder, device
        self.cpu = device.type == "cpu"
        self.images = pictures(16 if self.cpu else 64, 1024)
        self.recipe = load_recipe(folder, device)
        self.bars: dict[str, float] = {}

    def scorer(self, model: str = "dinov3-base", precision: str = "exact", cache: bool = False) -> Scorer:
        scorer = Scorer.load(model, self.device, precision)
        cache_of(scorer.backbone).limit = cache << 27
        cache_of(scorer.backbone).clear()
        return scorer.with_prompt("a fox") if scorer.backbone.spec.prompt_weight else scorer

    def each(self, name: str, work: Callable[[], object], count: int, **against: float) -> float:
        """Prints and returns milliseconds an image."""
        taken = seconds(work, 8 if self.cpu else 2) * 1000 / count
        ratios = "".join(
            f"  {other / taken:.2f}x {peer.replace('_', ' ')}" for peer, other in against.items()
        )
        print(f"{name:58}{taken:10.2f} ms {1000 / taken:9.1f}/s{ratios}", flush=True)
        return taken

    def peers(self) -> None:
        images, bars = self.images.to(self.device), self.bars
        best = choose_dtype("fast", self.device)
        bars["reference recipe"] = self.each("reference recipe", partial(self.recipe, images), len(images))
        for name, architecture in {"batched timm": DEFAULT.name, **TOWERS}.items():
            some = images[:4] if self.cpu and name in TOWERS else images
            for dtype in dict.fromkeys([torch.float32, best]):
                label = f"{name}, {str(dtype).removeprefix('torch.')}"
                bars[label] = self.each(
                    label, partial(batched(architecture, self.device, dtype), some), len(some)
                )
        for model in MODELS:
            for precision, dtype in (("exact", torch.float32), ("fast", best)):
                label, kind = f"{model}, {precision}", str(dtype).removeprefix("torch.")
                against = {
                    "recipe": bars["reference recipe"],
                    "timm_alike": bars[f"batched timm, {kind}"],
                    "LAION_alike": bars[f"LAION tower, {kind}"],
                    "PickScore_alike": bars[f"PickScore tower, {kind}"],
                }
                bars[label] = self.each(
                    label, partial(self.scorer(model, precision).score, images), len(images), **against
                )
                print(f"    its matrix floor: {self.floor(model, dtype):.2f} ms")

    def floor(self, model: str, dtype: torch.dtype) -> float:
        """Our operations for one image, over the best matrix rate that this machine shows."""
        spec = MODELS[model].backbone
        width, tokens = (
            spec.layout.width,
            {"dinov3-base": 261, "dinov2-small": 257, "siglip2-base": 196}[model],
        )
        operations = 12 * (24 * tokens * width**2 + 4 * tokens**2 * width) + 2 * 3 * spec.size**2 * width
        rows = 2048 if self.cpu else 16384
        x, weight = (torch.randn(size, 3072, device=self.device).to(dtype) for size in (rows, 768))
        quickest = min(seconds(partial(product, x, weight), 0.5) for product in (linear, F.linear))
        return operations / (2 * rows * 3072 * 768 / quickest) * 1000

    def sizes(self) -> None:
        for side in (512, 1024, 2048):
            some = pictures(64 if side < 2048 and not self.cpu else 8, side)
            for count in (1, 8, 64, 640):
                # On a CPU the longest runs use the small model, to keep the whole within minutes.
                model = "dinov2-small" if self.cpu and count > 8 else "dinov3-base"
                for place in dict.fromkeys(["cpu", self.device.type]):
                    there = some.to(place)
                    batch = there[:count] if count <= len(there) else None
                    against = {}
                    if model == "dinov3-base":
                        against["recipe"] = (
                            seconds(partial(self.recipe, there[: min(count, 8)])) * 1000 / min(count, 8)
                        )
                    for precision in ("exact",) if self.cpu else ("exact", "fast"):
                        score = self.scorer(model, precision).score
                        work = (
                            partial(score, batch)
                            if batch is not None
                            else partial(_stream, score, there, count)
                        )
                        self.each(
                            f"{model}, {precision}, {count} x {side} px on {place}", work, count, **against
                        )
                        if self.device.type == "cuda":
                            self.gpu_memory(model, precision, work)
        shapes = [
            (1024, 1024),
            (768, 1344),
            (1344, 768),
            (512, 512),
            (896, 1152),
            (1536, 640),
            (333, 777),
            (2048, 2048),
        ]
        mixed = [pictures(1, *shape)[0] for shape in shapes]
        recipe = self.each("recipe, 8 of mixed sizes", partial(self.recipe, mixed), 8)
        self.each("dinov3-base, 8 of mixed sizes", partial(self.scorer().score, mixed), 8, recipe=recipe)

    def gpu_memory(self, model: str, precision: str, work: Callable[[], object]) -> None:
        weights = sum(each.nbytes for each in self.scorer(model, precision).backbone.encoder.parameters())
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        work()
        print(
            "    GPU memory, with the weights: "
            f"{(torch.cuda.max_memory_allocated() - before + weights) / 2**20:.0f} MB"
        )

    def interfaces(self) -> None:
        images = self.images[:8] if self.cpu else self.images
        count = len(images)
        recipe = self.each("recipe, from host memory", partial(self.recipe, images), count)
        FakeHost(self.folder / "host", self.device).install()
        for model in ("dinov3-base", "siglip2-base"):
            print(model)
            self.through_each(model, images, recipe)
        self.again(images)

    def through_each(self, model: str, images: Tensor, recipe: float) -> None:
        count, scorer = len(images), self.scorer(model)
        self.each("Python", partial(scorer.score, images), count, recipe=recipe)
        nodes = load_pack().NODE_CLASS_MAPPINGS
        loaded = nodes["DinoAestheticLoader"]().run(model)[0]
        if scorer.formula.others:
            loaded = nodes["DinoAestheticFollowPrompt"]().run("a fox", 1.0, loaded)[0]
        cache = import_module(f"{load_pack().__name__}.scorer.embedding.cache").cache_of(loaded.backbone)

        def node() -> None:
            cache.clear()  # and not turned off, since the gallery takes its features from there
            nodes["DinoAestheticBestOfN"]().run(images=[images], keep=[1], scorer=[loaded])

        self.each("Best of N node, with its gallery and sheet", node, count, recipe=recipe)
        listed = [Image.fromarray((image * 255).byte().numpy()) for image in images]
        self.each("rerank, PIL images", partial(rerank, listed, scorer=scorer), count, recipe=recipe)

        def pipe(generator: torch.Generator) -> Any:
            return SimpleNamespace(images=[listed[generator.initial_seed()]])

        search = partial(best_of_n, pipe, n=count, scorer=scorer, progress=False)
        self.each("best_of_n, beyond the generation", search, count, recipe=recipe)

    def again(self, images: Tensor) -> None:
        count = len(images)
        for model in MODELS:
            first = seconds(partial(self.scorer(model).score, images)) * 1000 / count
            cached = self.scorer(model, cache=True)
            cached.score(images)
            other = Scorer.of(
                replace(cached.head, module=PublishedHead(cached.head.backbone.layout)), self.device
            )
            self.each(
                f"{model}, cache on: the same batch again",
                partial(cached.score, images),
                count,
                first_time=first,
            )
            self.each(
                f"{model}, cache on: under another head",
                partial(other.score, images),
                count,
                first_time=first,
            )
            liked = cached.with_taste(cached.learn_taste(liked=images[:4], disliked=images[4:8]))
            self.each(
                f"{model}, cache on: with a taste", partial(liked.score, images), count, first_time=first
            )
            if cached.formula.others:
                another = cached.with_prompt("a hen")
                self.each(
                    f"{model}, cache on: another prompt",
                    partial(another.score, images),
                    count,
                    first_time=first,
                )

    def folders(self) -> None:
        count = 12 if self.cpu else 128
        for kind, size in (("png", (1024, 1024)), ("jpg", (4000, 6000))):
            folder = write_files(self.folder / kind, count if kind == "png" else min(count, 32), *size, kind)
            paths = sorted(folder.iterdir())
            title = f"{size[1]} x {size[0]} {kind}"
            recipe = self.each(f"recipe, {title}", partial(self.recipe, paths), len(paths))
            for precision in ("exact", "fast"):
                self.each(
                    f"dinov3-base, {precision}, {title}",
                    partial(self.scorer(precision=precision).score, folder),
                    len(paths),
                    recipe=recipe,
                )
        command = (
            "-m",
            "dino_aesthetic",
            "score",
            "--model",
            "dinov2-small",
            "--format",
            "jsonl",
            "--device",
            self.device,
        )
        runs = {
            count: write_files(self.folder / str(count), count, 512, 512, "jpg") for count in (1, 200, 2000)
        }
        start = min(process(*command, "--no-store", runs[1])[0] for _ in range(2))
        print(f"command, dinov2-small: {start:.1f} s to start and score one file")
        torch_alone = min(process("-c", "import torch")[0] for _ in range(5))
        for option in ("--help", "--version"):
            taken = min(process("-m", "dino_aesthetic", option)[0] for _ in range(5))
            print(f"{option}: {taken / torch_alone:.2f}x the {torch_alone:.2f} s of importing torch")
        for count in (200, 2000):
            os.environ[STORE_VARIABLE] = str(self.folder / f"{count}.sqlite")
            taken, peak, _ = process(*command, runs[count])
            again = min(process(*command, runs[count])[0] for _ in range(3))
            print(
                f"command, {count} files: {(taken - start) * 1000 / count:.1f} ms an image, "
                f"peak {peak:.0f} MB; again, {again:.2f} s, {again / torch_alone:.2f}x importing torch",
                flush=True,
            )

    def starts(self) -> None:
        def load() -> None:
            Scorer.unload()
            scorer = Scorer.load("dinov3-base", self.device)
            with scorer.backbone.placed():
                pass

        ours, theirs = seconds(load), seconds(partial(load_recipe, self.folder, self.device), 5)
        print(f"loading dinov3-base from disk: {ours:.2f} s, recipe {theirs:.2f} s, {theirs / ours:.1f}x")
        setup = (
            f"import sys, time, torch, pathlib; sys.path[:0] = [{str(ROOT / 'tests')!r}, "
            f"{str(ROOT / 'benchmarks')!r}]; "
        )
        image = "torch.rand(1, 1024, 1024, 3).cumsum(1) / 1024"
        for name, code in (
            (
                "ours",
                f"from dino_aesthetic import Scorer; Scorer.load(device='{self.device}').score({image})",
            ),
            (
                "recipe",
                f"import peers; peers.load_recipe(pathlib.Path({str(self.folder)!r}), "
                f"'{self.device}')({image})",
            ),
        ):
            taken, peak, _ = min(
                process("-c", f"{setup}torch.set_grad_enabled(False); {code}") for _ in range(3)
            )
            print(f"cold start to the first score, {name}: {taken:.1f} s, peak {peak:.0f} MB")
        pack = (
            "import PIL.Image, safetensors.torch, fake_host; start = time.perf_counter(); "
            "fake_host.load_pack(); print(time.perf_counter() - start)"
        )
        print(
            "loading the pack: "
            f"{np.median([float(process('-c', setup + pack)[2]) for _ in range(5)]) * 1000:.0f} ms"
        )

    def memory(self) -> None:
        if not all(is_at_hand(file, ()) for file in (SIGLIP2_BASE.weights, TOKENIZER)):
            print("This part needs the real siglip2-base, whose tokenizer counts too.")
            return
        code = (
            f"import os; del os.environ[{WEIGHTS_VARIABLE!r}]; from dino_aesthetic import Scorer; "
            f"Scorer.load('siglip2-base', '{self.device}').with_prompt('a fox')"
            f".score({str(ROOT / 'examples')!r})"
        )
        beyond = process("-c", code)[1] - process("-c", "import torch")[1]
        print(f"peak with a prompt, beyond torch: {beyond:.0f} MB")

    def plot(self, path: Path) -> None:
        names = sorted(self.bars, key=self.bars.__getitem__, reverse=True)
        with figure(path, 1, (8, 4.6)) as (axis,):
            colours = ["#4c8bd9" if name.partition(",")[0] in MODELS else "#aaaaaa" for name in names]
            axis.bar_label(
                axis.barh(names, [self.bars[name] for name in names], color=colours), fmt="%.4g", padding=3
            )
            axis.set(xlabel=f"milliseconds for a 1024 px image, {self.device.type}, random weights")


def _stream(score: Callable[[Any], Tensor], images: Tensor, count: int) -> Tensor:
    return score(image.clone() for image in fresh(images, count))


def main() -> None:
    parts = ("peers", "sizes", "interfaces", "folders", "starts", "memory")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--device")
    parser.add_argument("--plot", type=Path, help="of the peers")
    options = parser.parse_args()
    if options.plot:
        check_plot(options.plot)
    device = choose_device(options.device)
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    print(
        f"{hardware}, {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads, "
        f"torch {torch.__version__}"
    )
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, torch.no_grad():
        write_random_weights(Path(folder))
        os.environ[WEIGHTS_VARIABLE] = folder
        benchmark = Benchmark(Path(folder), device)
        for part in options.only:
            print(f"\n{part}")
            getattr(benchmark, part)()
        if options.plot and benchmark.bars:
            benchmark.plot(options.plot)


if __name__ == "__main__":
    main()
