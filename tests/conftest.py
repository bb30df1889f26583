import gc
import os
import sys
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
import skimage.data
import timm
import torch
from fake_host import ROOT, FakeHost, ask, load_pack, module
from hypothesis import settings
from material import drawing, published_head
from passes import remembering
from PIL import Image
from safetensors.torch import save_file

from dino_aesthetic import Scorer
from dino_aesthetic.backbones.dino import DinoEncoder
from dino_aesthetic.backbones.siglip import SiglipEncoder
from dino_aesthetic.cli import main
from dino_aesthetic.embedding import stages
from dino_aesthetic.embedding.cache import cache_of
from dino_aesthetic.images import pixels

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

MOST_WORKERS, WORKER_BYTES = 4, 5 << 30  # each holds its own models, and starts processes that do
# For the workers alone. glibc would hand each large tensor's memory back, and fault it in again.
KEEPING_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(512 << 20)}


def pytest_xdist_auto_num_workers(config):
    """Gives no workers to one file, to a choice by -k, or to a real ComfyUI. -n overrides it."""
    one_file = len({argument.partition("::")[0] for argument in config.args}) == 1 and ".py" in config.args[0]
    if one_file or config.option.keyword or os.environ.get("COMFYUI_DIR"):
        return 0
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    count = min(MOST_WORKERS, cores, psutil.virtual_memory().available // WORKER_BYTES)
    return count if count > 1 else 0


def pytest_xdist_setupnodes():
    os.environ.update(KEEPING_MEMORY)


def pytest_configure(config):
    if hasattr(config, "workerinput"):  # the workers share the cores
        os.environ["OMP_NUM_THREADS"] = "1"
        torch.set_num_threads(1)
        for name in KEEPING_MEMORY:  # tests measure the memory of the processes that they start
            os.environ.pop(name, None)


def pytest_collection_modifyitems(items):
    """The longest go first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: ("human_data" not in item.fixturenames, "cluster" not in item.fixturenames))


def pytest_collection_finish():
    gc.freeze()  # or the garbage collector walks all that torch and diffusers imported, again and again


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DINO_AESTHETIC_STORE", str(tmp_path_factory.mktemp("store") / "embeddings.sqlite"))
        patch.setenv("DINO_AESTHETIC_MODEL", "dinov2-small")
        yield


@pytest.fixture(scope="session")
def passes_folder(request, tmp_path_factory):
    """New for each run, and shared by its workers."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if hasattr(request.config, "workerinput") else own) / "passes"
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture(autouse=True)
def remembered_passes(request, passes_folder):
    """Has a patch of its own, since a test may undo `monkeypatch`."""
    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("every_pass"):
            in_the_pack = (
                module("scorer.backbones.dino").DinoEncoder,
                module("scorer.backbones.siglip").SiglipEncoder,
            )
            for encoder in (DinoEncoder, SiglipEncoder, *in_the_pack):
                patch.setattr(encoder, "forward", remembering(encoder.forward, passes_folder))
        yield


@pytest.fixture
def scorer():
    """Real DINOv2 weights, and the head that we ship."""
    return Scorer.load("dinov2-small", "cpu")


@pytest.fixture(scope="session")
def photos():
    names = ("astronaut", "chelsea", "coffee", "rocket", "hubble_deep_field", "immunohistochemistry")
    return [Image.fromarray(getattr(skimage.data, name)()) for name in names]


@pytest.fixture(scope="session")
def batch(photos):
    """Four photographs, as ComfyUI holds them."""
    return torch.stack([torch.from_numpy(np.array(photo.resize((256, 256)))) for photo in photos[:4]]) / 255


@pytest.fixture(scope="session")
def dinov3_weights(tmp_path_factory):
    """A folder of random weights in the real formats."""
    folder = tmp_path_factory.mktemp("dinov3")
    torch.manual_seed(0)
    state = timm.create_model("vit_base_patch16_dinov3.lvd1689m", num_classes=0).state_dict()
    for name, tensor in state.items():
        # Fresh layer scales are 1e-5 and fresh attention is flat, which would hide a broken block.
        if "gamma" in name:
            tensor.uniform_(0.1, 1)
        elif "qkv" in name:
            tensor.mul_(3)
        elif tensor.ndim == 1 or "token" in name:
            tensor.add_(torch.randn_like(tensor) * 0.1)
    save_file(state, folder / "vit_base_patch16_dinov3.lvd1689m.safetensors")
    torch.save(published_head(768), folder / "v1_dinov3_vitb.pt")
    return folder


@pytest.fixture(scope="session")
def gallery(tmp_path_factory):
    """80 drawings in a folder, and the warmth of each, from 0 (blue) to 1 (red)."""
    folder = tmp_path_factory.mktemp("gallery")
    (folder / "images").mkdir()
    warmth = {}
    for number, value in enumerate(np.random.default_rng(0).permutation(80) / 79):
        warmth[folder / "images" / f"{number:02}.png"] = float(value)
        drawing(number, value).save(folder / "images" / f"{number:02}.png")
    return folder, warmth


@pytest.fixture
def encoded(monkeypatch):
    """`with encoded(scorer) as sizes` lists the size of each pass through the backbone."""

    @contextmanager
    def watch(scorer):
        sizes = []
        hook = scorer.backbone.encoder.register_forward_pre_hook(
            lambda _, inputs: sizes.append(len(inputs[0]))
        )
        cache_of(scorer.backbone).clear()
        try:
            yield sizes
        finally:
            hook.remove()

    return watch


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """Tensors take the route of those on an accelerator."""
    monkeypatch.setattr(stages, "is_on_device", lambda item: isinstance(item.source, torch.Tensor))
    monkeypatch.setattr(
        pixels.F, "interpolate", lambda batch, size, mode, **_: pixels.resize_by_matrices(batch, *size, mode)
    )


@pytest.fixture
def command(capsys):
    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def host(tmp_path, monkeypatch):
    fake, modules = FakeHost(tmp_path / "comfy"), {}
    fake.install(modules)
    for name, stand_in in modules.items():
        monkeypatch.setitem(sys.modules, name, stand_in)
    module("nodes.gallery.batches").RECENT.__init__()
    return fake


@pytest.fixture
def click(host):
    """Marks an image in the gallery of a node's outputs, and waits until the taste's file has it."""

    def run(out, image, value=1):
        ask("mark", batch=out["ui"]["gallery"][0], image=image, value=value)
        module("nodes.gallery.clicks").settle_later("any").result()  # they are settled in order

    return run


@pytest.fixture
def node(host):
    """Runs a node as the host would, with its widgets' defaults, and gives its outputs by name."""
    instances = {}

    def run(kind, /, **given):
        instance = instances.setdefault(kind, load_pack().NODE_CLASS_MAPPINGS[f"DinoAesthetic{kind}"]())
        inputs = {}
        for name, (choices, options) in (
            item for part in ("required", "optional") for item in instance.INPUT_TYPES().get(part, {}).items()
        ):
            if not options.get("forceInput") and (
                "default" in options or (isinstance(choices, list) and choices)
            ):
                inputs[name] = options.get("default", choices[0])
        inputs |= given
        if getattr(instance, "INPUT_IS_LIST", False):
            inputs = {name: value if isinstance(value, list) else [value] for name, value in inputs.items()}
        with torch.inference_mode():
            out = instance.run(**inputs)
        out = out if isinstance(out, dict) else {"result": out}
        return dict(zip(instance.RETURN_NAMES, out["result"], strict=True), ui=out.get("ui"))

    run.instances = instances
    return run


@pytest.fixture(scope="session")
def human_data():
    folder = ROOT / os.environ.get("DINO_AESTHETIC_DATA", "../shared/data")
    if not folder.is_dir():
        pytest.skip("the human ratings are not here; name their folder in DINO_AESTHETIC_DATA")
    return folder


@pytest.fixture(scope="module")
def browser():
    import shutil

    from playwright.sync_api import sync_playwright

    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not path:
        pytest.skip("Chromium is not on PATH; name it in CHROMIUM")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        yield launched
        launched.close()


@pytest.fixture(scope="module")
def cluster():
    """One for a file's tests. It takes processor time while it idles, so it doesn't outlast them."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ.update(RAY_worker_niceness="0")  # or the other test workers starve it
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on any system, this keeps it to loopback
    import ray

    ray.init(
        "local",
        num_cpus=2,
        num_gpus=0,
        include_dashboard=False,
        object_store_memory=200 << 20,
        _node_ip_address="127.0.0.1",
    )
    yield
    ray.shutdown()
