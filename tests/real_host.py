"""Starts the real ComfyUI whose checkout is named in COMFYUI_DIR, and writes graphs for it."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from fake_host import ROOT

SAMPLES = ROOT / "examples" / "images"


class Server:
    def __init__(self, base, port):
        self.base, self.address = base, f"http://127.0.0.1:{port}"

    def ask(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        try:
            with urllib.request.urlopen(
                urllib.request.Request(self.address + path, data, {"Content-Type": "application/json"})
            ) as response:
                return json.loads(response.read() or "null")
        except urllib.error.HTTPError as error:
            raise AssertionError(error.read().decode()) from error

    def wait(self, prompt_id):
        return until(lambda: self.ask(f"/history/{prompt_id}").get(prompt_id))

    def start(self, graph):
        return self.ask("/prompt", {"prompt": graph})["prompt_id"]

    def run(self, graph):
        result = self.wait(self.start(graph))
        assert result["status"]["status_str"] == "success", result["status"]["messages"][-1]
        return result["outputs"]

    def log(self):
        return (self.base / "log").read_text(errors="replace")


def until(check, seconds=180):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if found := check():
                return found
        time.sleep(0.1)
    raise TimeoutError


@contextmanager
def running(base, *more_options):
    if not os.environ.get("COMFYUI_DIR"):
        pytest.skip("name a ComfyUI checkout in COMFYUI_DIR")
    shutil.copytree(
        ROOT, base / "custom_nodes" / "dino-aesthetic", ignore=shutil.ignore_patterns(".*", "*venv*", "build")
    )
    shutil.copy(ROOT / "tests" / "comfy_probes.py", base / "custom_nodes")
    shutil.copytree(SAMPLES, base / "input")
    (base / "models" / "aesthetic").mkdir(parents=True)
    shutil.copy(
        ROOT / "tests" / "formats" / "1" / "head-audience.safetensors",
        base / "models" / "aesthetic" / "panel.safetensors",
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = [
        "--cpu",
        "--listen",
        "127.0.0.1",
        "--port",
        str(port),
        "--disable-api-nodes",
        "--base-directory",
        base,
        "--database-url",
        "sqlite:///:memory:",
    ]
    command = [
        os.environ.get("COMFYUI_PYTHON", sys.executable),
        Path(os.environ["COMFYUI_DIR"]) / "main.py",
        *options,
        *more_options,
    ]
    with (base / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            server = Server(base, port)
            until(lambda: server.ask("/system_stats"))
            server.ask("/settings", {"Comfy.TutorialCompleted": True})
            yield server
        finally:
            process.kill()


def open_page(server, browser, **options):
    page = browser.new_page(viewport={"width": 1600, "height": 1000}, **options)
    page.route(lambda url: not url.startswith((server.address, "blob:")), lambda route: route.abort())
    page.goto(server.address)
    wait_until_ready(page)
    return page


def wait_until_ready(page):
    page.wait_for_function(
        "window.app?.vueAppReady && window.LiteGraph?.registered_node_types.DinoAestheticScore && "
        "app.extensionManager.workflow.activeWorkflow && !app.extensionManager.spinner",
        timeout=90_000,
    )


def call(kind, **inputs):
    return {"class_type": kind, "inputs": inputs}


def probe(node, output=0):
    return call("Probe", value=[node, output])


def generation(batch_size=1):
    return {
        "model": call("TinyCheckpoint"),
        "text": call("CLIPTextEncode", clip=["model", 1], text="a"),
        "latent": call("EmptyLatentImage", width=64, height=64, batch_size=batch_size),
    }


def sampling(sampler_name="euler", steps=3):
    conditioning = {
        "model": ["model", 0],
        "positive": ["text", 0],
        "negative": ["text", 0],
        "latent_image": ["latent", 0],
    }
    return conditioning | {
        "steps": steps,
        "cfg": 1,
        "sampler_name": sampler_name,
        "scheduler": "normal",
        "denoise": 1,
    }
