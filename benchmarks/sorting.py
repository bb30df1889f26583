"""The time and memory of `pick` beyond the embedding, and the speed of its gallery, on many small files."""

import argparse
import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin
from timing import process

from dino_aesthetic import Scorer
from dino_aesthetic.embedding.cache import Embedding
from dino_aesthetic.embedding.store import Store
from dino_aesthetic.images.failures import State
from dino_aesthetic.images.inputs import content_key
from dino_aesthetic.sorting.miniatures import read_miniature, save_miniatures

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from outputs import comfy_graph

MODEL = "dinov2-small"
SEEDS = 20  # of each prompt


def make(folder: Path, count: int) -> None:
    """Files with workflows, a tenth of them copies, and a store as a first `score` would have left it.

    The features are random, since the backbone would take hours and is not what is measured.
    """
    scorer, store = Scorer.load(MODEL, "cpu"), Store(folder / "store.sqlite")
    random = np.random.default_rng(0)
    for start in range(0, count, 1000):
        features, miniatures = [], {}
        for number in range(start, min(start + 1000, count)):
            path = folder / "output" / str(start) / f"ComfyUI_{number - start:05}_.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            texts = PngImagePlugin.PngInfo()
            if number % 10 != 9:
                picture = Image.fromarray(random.integers(0, 256, (4, 4, 3), np.uint8)).resize((48, 48))
                views = random.standard_normal((1, scorer.backbone.spec.layout.size), np.float32)
                texts.add_text(
                    "prompt", json.dumps(comfy_graph(f"subject {number // SEEDS}, at dusk", number))
                )
            picture.save(path, pnginfo=texts, compress_level=1)
            key = content_key(path, scorer.head.framing)
            features.append(Embedding(key, views, State.OK))
            miniatures[key] = read_miniature(path)
        store.put(scorer.backbone.identity, features)
        save_miniatures(store, miniatures)


def browse(page_file: Path) -> None:
    from playwright.sync_api import sync_playwright

    shown = "[...document.querySelectorAll('.card img')].every(image => image.complete)"
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        steps = {
            "open": lambda: page.goto(page_file.as_uri()),
            "jump to the end": lambda: page.evaluate("scrollTo(0, 1e9); new Promise(requestAnimationFrame)"),
            "search": lambda: page.fill("#search", "subject 12"),
        }
        for name, step in steps.items():
            start = time.perf_counter()
            step()
            page.wait_for_function(f"() => {shown}")
            print(f"  gallery, {name}: {time.perf_counter() - start:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[10_000, 100_000])
    for count in parser.parse_args().counts:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            make(folder, count)
            before = os.times()
            seconds, megabytes, _ = process(
                *("-m", "dino_aesthetic", "pick", folder / "output", "--to", folder / "best"),
                *("--per", "prompt", "--keep", 2, "--gallery", folder / "best.html"),
                *("--model", MODEL, "--device", "cpu", "--store", folder / "store.sqlite"),
            )
            after = os.times()
            busy = after.children_user + after.children_system - before.children_user - before.children_system
            print(f"{count} files: {seconds:.1f} s, {busy:.1f} s of CPU, {megabytes:.0f} MB", flush=True)
            browse(folder / "best.html")


if __name__ == "__main__":
    main()
