"""Finding weights, in fresh processes against a hub of our own on loopback."""

import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import timm
import torch
from material import published_head
from processes import run_python
from safetensors.torch import save_file

from dino_aesthetic import ModelError, Scorer

pytestmark = pytest.mark.every_pass

BACKBONE = "vit_base_patch16_dinov3.lvd1689m"
SCORE = "import torch; from dino_aesthetic import Scorer; print(float(Scorer.load().score(torch.eye(9))))"


@pytest.fixture
def hub(dinov3_weights):
    files = {
        f"/timm/{BACKBONE}/resolve/model.safetensors": dinov3_weights / f"{BACKBONE}.safetensors",
        "/mikebrave/dinov3-vitb-aesthetic-scorer/resolve/heads/v1_dinov3_vitb.pt": dinov3_weights
        / "v1_dinov3_vitb.pt",
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.startswith("/gated"):
                self.send_response(403)
                self.send_header("X-Error-Code", "GatedRepo")
                self.send_header("Content-Length", "0")
                return self.end_headers()
            parts = self.path.split("?")[0].split("/")
            file = files.get("/".join(parts[:4] + parts[5:]))
            listing = [{"type": "file", "path": "heads/v1_dinov3_vitb.pt", "size": 1, "oid": "0"}]
            body = file.read_bytes() if file else json.dumps(listing).encode()
            self.send_response(200 if file or "/tree/" in self.path else 404)
            if not file and "/tree/" not in self.path:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha1(str(file).encode()).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def load_in_new_process(cache, endpoint=None):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("DINO_AESTHETIC")}
    environment |= {
        "HF_HUB_CACHE": str(cache),
        "HF_HUB_OFFLINE": "0" if endpoint else "1",
        "NO_PROXY": "127.0.0.1",
    }
    environment |= {"HF_ENDPOINT": endpoint} if endpoint else {}
    return run_python(SCORE, env=environment)


def test_the_default_downloads_once_works_offline_and_mends_a_cut_file(hub, tmp_path, dinov3_weights):
    expected = pytest.approx(
        float(Scorer.load("dinov3-base", weights=dinov3_weights).score(torch.eye(9))), abs=1e-4
    )
    first = load_in_new_process(tmp_path, hub)
    assert first.returncode == 0, first.stderr
    assert float(first.stdout) == expected
    assert float(load_in_new_process(tmp_path).stdout) == expected
    os.truncate(next(tmp_path.rglob("model.safetensors")), 10**6)
    assert "is damaged" in load_in_new_process(tmp_path).stderr
    assert float(load_in_new_process(tmp_path, hub).stdout) == expected


def test_no_network_says_where_to_put_the_files(tmp_path):
    message = load_in_new_process(tmp_path).stderr.rpartition("Could not download")[2]
    for words in ("DINO_AESTHETIC_WEIGHTS", f"{BACKBONE}.safetensors", "v1_dinov3_vitb.pt", "dinov2-small"):
        assert words in message


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: path.write_bytes(b"<html>"), "damaged or only partly downloaded"),
        (lambda path: save_file({"blocks.0.attn.qkv.weight": torch.zeros(4, 4)}, path), "damaged"),
        (lambda path: save_file({"other": torch.ones(4)}, path), "does not hold the weights"),
    ],
)
def test_bad_backbone_files(tmp_path, write, message):
    write(tmp_path / "vit_small_patch14_dinov2.lvd142m.safetensors")
    with pytest.raises(ModelError, match=message):
        Scorer.load("dinov2-small", weights=tmp_path)


def test_old_timm(monkeypatch, tmp_path):
    monkeypatch.setattr(timm, "__version__", "0.6.13")
    with pytest.raises(ModelError, match=r"timm 0\.6\.13 is too old.*pip install -U"):
        Scorer.load("dinov2-small", weights=tmp_path)


def test_unknown_model():
    with pytest.raises(ModelError, match="dinov3-base, siglip2-base, dinov2-small or the path"):
        Scorer.load("dinov2")


def test_a_head_for_another_backbone_never_stands_in(tmp_path):
    torch.save(published_head(384), tmp_path / "v1_dinov3_vitb.pt")
    with pytest.raises(ModelError, match=r"dinov2.*dinov3"):
        Scorer.load("dinov3-base", weights=tmp_path)
    torch.save(published_head(512), tmp_path / "clip.pt")
    with pytest.raises(ModelError, match="reads 512 features"):
        Scorer.load(tmp_path / "clip.pt")


def test_a_head_file_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict": Trap()}, tmp_path / "head.pt")
    with pytest.raises(ModelError, match="more than plain weights"):
        Scorer.load(tmp_path / "head.pt")
    assert not (tmp_path / "ran").exists()


def test_a_rewritten_head_is_read_again(tmp_path, batch):
    spreads = []
    for scale in (1, 10):
        torch.save(published_head(384, scale), tmp_path / "new.pt")
        os.replace(tmp_path / "new.pt", tmp_path / "head.pt")
        spreads.append(float(Scorer.load(tmp_path / "head.pt").score(batch).std()))
    assert spreads[1] == pytest.approx(10 * spreads[0], rel=1e-3)


def test_a_failed_download_names_its_real_cause(hub, tmp_path):
    offline, refused = (load_in_new_process(tmp_path, endpoint).stderr for endpoint in (None, f"{hub}/gated"))
    offline, refused = (
        offline.rpartition("Could not download")[2],
        refused.rpartition("Could not download")[2],
    )
    assert "Unset HF_HUB_OFFLINE" in offline and "accept its terms" in refused
    assert "Check the connection" not in offline + refused and "add Load Aesthetic Scorer" in offline
