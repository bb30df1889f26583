"""Runs every command and snippet in the manual, and follows every link."""

import re
import shlex
import shutil
from types import SimpleNamespace

import pytest
import waitress
from fake_host import ROOT
from material import drawing

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# .ci/run is the first two. The benchmarks take minutes, and most need the ratings.
RUN_ELSEWHERE = re.compile(r"(\w+=\S+ )*(pip install|pytest|python benchmarks/)")


def blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def pipe(prompt, generator=None, num_images_per_prompt=1, num_inference_steps=50):
    first = generator.initial_seed() if generator else 0
    count = num_images_per_prompt * (1 if isinstance(prompt, str) else len(prompt))
    return SimpleNamespace(images=[drawing((first + number) % 4) for number in range(count)])


@pytest.fixture
def workspace(tmp_path, monkeypatch, gallery, dinov3_weights):
    """The folders and tables that the pages speak of."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DINO_AESTHETIC_WEIGHTS", str(dinov3_weights))
    monkeypatch.setattr(
        waitress, "create_server", lambda *_, **__: SimpleNamespace(effective_port=1, run=list)
    )
    monkeypatch.setattr("webbrowser.open", print)
    # Less of the same work, since only whether it runs is tested here.
    monkeypatch.setattr("dino_aesthetic.scoring.checkup._SIZES", [(300, 200)] * 3)
    monkeypatch.setattr("dino_aesthetic.training.recipes.audiences._STEPS", 10)
    samples = sorted((ROOT / "examples" / "images").iterdir())
    for folder in ("examples/images", "images", "output", "dataset/10_alice", "old", "new"):
        shutil.copytree(samples[0].parent, folder)
    for folder, paths in (("liked", samples[1::2]), ("disliked", samples[::2])):
        (tmp_path / folder).mkdir()
        for path in paths:
            shutil.copy(path, folder)
    for number, name in enumerate("abcd"):
        drawing(number).save(f"{name}.png")
        drawing(number).save(f"images/{name}.png")
    rated = list(gallery[1].items())[:42]
    people = [f"r00{n},{('18-27', '28-38')[n % 2]},{('female', 'male')[n // 3]}" for n in range(1, 5)]
    rows = [
        f"{path},r00{n},{round(4 * warmth) + n % 2},{row % 2}"
        for row, (path, warmth) in enumerate(rated)
        for n in range(1, 5)
    ]
    pairs = [f"{rated[row][0]},{rated[row + 1][0]}" for row in range(0, 20, 2)]
    for name, lines in (
        ("raters", ["rater,age,gender", *people]),
        ("ratings", ["image,rater,rating,fold", *rows]),
        ("pairs", ["winner,loser", *pairs]),
    ):
        (tmp_path / f"{name}.csv").write_text("\n".join(lines))


def pages(with_ray):
    """Those with Ray are run by test_ray.py, on its cluster."""
    found = [page for page in PAGES if blocks(page)]
    chosen = [page for page in found if ("dino-aesthetic ray " in str(blocks(page))) == with_ray]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@pages(with_ray=False)
def test_a_page_runs_from_top_to_bottom(page, workspace, command):
    run_page(page, command)


def run_page(page, command):
    names = {"pipe": pipe}
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in re.split(r"\n| && ", code.strip()):
            if RUN_ELSEWHERE.match(line):
                continue
            program, *arguments = shlex.split(line.partition(" > ")[0], comments=True)
            status, out, err = command(*arguments)
            assert (program, status) == ("dino-aesthetic", 0), f"{line}\n{out}\n{err}"


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
