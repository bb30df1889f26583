"""A wheel and a git URL both install, and run away from the checkout."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from fake_host import ROOT


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installing(route, tmp_path):
    source, pip = tmp_path / "source", [sys.executable, "-m", "pip", "--quiet"]
    shutil.copytree(
        ROOT,
        source,
        ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__", "*venv*", "tests"),
    )
    if route == "wheel":
        subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, source], check=True)
        package = next(tmp_path.glob("*.whl"))
    else:
        for step in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "Test"],
        ):
            subprocess.run(["git", *step], cwd=source, check=True, capture_output=True)
        package = f"git+{source.as_uri()}"
    subprocess.run([*pip, "install", "--no-deps", "--target", tmp_path / "site", package], check=True)
    code = "import sys, dino_aesthetic.cli as cli; print(cli.__file__); sys.exit(cli.main())"
    out = subprocess.check_output(
        [sys.executable, "-c", code, "score", ROOT / "examples" / "images"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        text=True,
    )
    assert out.startswith(str(tmp_path / "site")) and len(out.splitlines()) == 8
    assert (tmp_path / "site" / "dino_aesthetic" / "labelling" / "page" / "label.js").is_file()


def test_comfyui_and_pip_install_the_same():
    listed = re.search(r"^dependencies = (\[.*?^\])", (ROOT / "pyproject.toml").read_text(), re.M | re.S)[1]
    assert re.findall('"(.*)"', listed) == (ROOT / "requirements.txt").read_text().split()
