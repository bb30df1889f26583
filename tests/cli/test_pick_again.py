"""`pick` changes or moves only what it wrote, and what nobody has touched since."""

import csv
import io
import os
import random
import shutil
from pathlib import Path

import pytest
from fake_host import ROOT
from material import drawing
from outputs import comfy_graph, generation, save
from PIL import Image

from dino_aesthetic import Scorer
from dino_aesthetic.sorting.choosing import Reason, Rules
from dino_aesthetic.sorting.picking import Picker

MANIFEST = "dino-aesthetic-manifest.csv"
RATED = '<x:xmpmeta xmlns:x="adobe:ns:meta/" xmlns:xmp="http://ns.adobe.com/xap/1.0/"><xmp:Rating>5</xmp:Rating></x:xmpmeta>'


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    for number in range(4):
        generation(Path("out/day", f"{number}.png"), number, "fox").with_suffix(".txt").write_text(
            str(number)
        )


@pytest.fixture
def pick(command):
    def run(*options, keep=9):
        status, _, err = command("pick", "out", "--to", "best", "--keep", keep, *options)
        assert status == 0, err
        return err

    return run


@pytest.fixture
def ranked(scorer):
    return [path.name for path in scorer.rank("out").images]


def shown(folder):
    """What a person finds there, through links too."""
    paths = (Path(top, name) for top, _, names in os.walk(folder, followlinks=True) for name in names)
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() if path.exists() else None
        for path in paths
        if path.name != MANIFEST and ".earlier" not in path.parts
    }


def images(folder):
    return sorted(Path(name).name for name in shown(folder) if name.endswith((".png", ".jpg")))


def rate(path):
    """Changes the metadata alone."""
    with Image.open(path) as image:
        picture, texts = image.copy(), dict(image.text)
    save(path, picture, texts | {"Rating": texts.get("Rating", "") + "*"})


def test_a_linked_folder_of_originals_is_neither_starred_nor_moved(pick):
    before = shown("out")
    Path("best").mkdir()
    Path("best/day").symlink_to("../out/day")
    for keep in (9, 1):
        pick("--stars", keep=keep)
        assert shown("out") == before and not Path("best/.earlier").exists()


def test_an_original_that_links_to_its_copy_keeps_it(pick, ranked):
    pick()
    for name in ranked[0], ranked[-1]:
        Path("out/day", name).unlink()
        Path("out/day", name).symlink_to(f"../../best/day/{name}")
    before = shown("out")
    pick("--stars", keep=1)
    assert shown("out") == before and images("best") == sorted([ranked[0], ranked[-1]])


def test_nothing_is_written_through_a_link(command):
    Path("elsewhere").mkdir()
    Path("best").mkdir()
    Path("best/day").symlink_to("../elsewhere")
    status, _, err = command("pick", "out", "--to", "best", "--keep", 1)
    assert (
        status == 2 and "Remove the link" in err and not shown("elsewhere") and os.listdir("best") == ["day"]
    )


def test_files_that_the_user_copied_there_stay_theirs(pick):
    shutil.copytree("out", "best")
    assert "already had 4 images" in pick("--stars")
    pick("--stars", keep=1)
    assert shown("best") == shown("out")


@pytest.mark.parametrize(("ending", "text"), [(".txt", "my caption"), (".xmp", RATED), (".txt", None)])
def test_a_keeper_whose_sidecars_were_touched_stays_as_it_is(pick, ranked, ending, text):
    pick()
    sidecar = Path("best/day", ranked[-1]).with_suffix(ending)
    sidecar.write_text(text) if text else sidecar.unlink()
    theirs = {name: data for name, data in shown("best").items() if Path(name).stem == sidecar.stem}
    for keep in (1, 9):
        pick("--stars", keep=keep)
        assert {name: data for name, data in shown("best").items() if sidecar.stem in name} == theirs


@pytest.mark.parametrize("change", ["project", "keepers", "touched", "rated", "renamed"])
def test_each_keeper_has_one_copy_after(pick, ranked, change, monkeypatch, command):
    pick()
    to = "best"
    if change == "project":
        os.rename("../project", "../renamed")
        monkeypatch.chdir("../renamed")
    elif change == "keepers":
        os.renames("best", to := "deep/down/best")
    for path in list(Path("out/day").glob("*.png")):
        if change == "touched":
            os.utime(path, (1e9, 1e9))
        elif change == "rated":
            rate(path)
        elif change == "renamed":
            for ending in (".png", ".txt"):
                path.with_suffix(ending).rename(path.with_name(f"x{path.stem}{ending}"))
    command("pick", "out", "--to", to, "--keep", 2)
    assert images(to) == sorted("x" * (change == "renamed") + name for name in ranked[:2])
    assert shown(to).items() <= shown("out").items() and len(shown(to)) == 4


def test_a_flat_folder_with_no_manifest_gets_no_second_copies(pick):
    shutil.copytree("out/day", "best", ignore=shutil.ignore_patterns("*.txt"))
    pick()
    assert shown("best") == shown("out/day")


def test_a_corrected_caption_reaches_an_untouched_copy(pick):
    pick()
    Path("out/day/0.txt").write_text("corrected")
    Path("out/day/1.caption").write_text("added")
    pick()
    assert shown("best") == shown("out")
    Path("best/day/0.txt").write_text("0")  # the user prefers the old one
    pick()
    assert Path("best/day/0.txt").read_text() == "0"


@pytest.mark.parametrize("caption", ["0", "edited"])
def test_a_deleted_keepers_caption_goes_to_no_other_picture(pick, caption):
    pick()
    Path("best/day/0.txt").write_text(caption)
    for name in ("best/day/0.png", "out/day/0.png", "out/day/0.txt"):
        Path(name).unlink()
    save(Path("out/day/0.jpg"), drawing(20))
    pick()
    (copy,) = Path("best/day").glob("*.jpg")
    assert not copy.with_suffix(".txt").exists() and Path("best/day/0.txt").exists() == (caption == "edited")


def test_two_pictures_go_on_sharing_a_caption(pick):
    save(Path("out/day/0.jpg"), drawing(20))
    for caption in ("first", "second"):
        Path("out/day/0.txt").write_text(caption)
        pick()
        assert shown("best") == shown("out")
    Path("out/day/0.png").unlink()
    pick("--min-score", 99)
    assert sorted(shown("best")) == ["day/0.png", "day/0.txt"]


@pytest.mark.parametrize("letter", ["a", "猫"])
def test_the_longest_names_fit(pick, letter):
    stem = letter * (251 // len(letter.encode()))
    for number in (10, 11):
        save(Path(f"out/{number}/{stem}.png"), drawing(number)).with_suffix(".txt").write_text(str(number))
    for _ in range(2):
        pick("--flat")
        assert sorted(shown("best").values()) == sorted(shown("out").values())


def test_a_picture_stays_in_each_folder_that_has_it(pick):
    shutil.copytree("out/day", "out/night")
    pick("--per", "folder")
    assert shown("best") == shown("out")


def test_a_share_is_of_the_sound_pictures(command):
    for number in range(4):
        save(Path(f"out/black{number}.png"), Image.new("RGB", (96, 96)))
    command("pick", "out", "--to", "best", "--share", "50%")
    assert len(images("best")) == 2


def test_a_copy_without_its_prompt_does_not_escape_a_poor_match(photos):
    save(Path("set/cat.png"), photos[1], {"prompt": comfy_graph("a rocket on a launch pad")})
    save(Path("set/rocket.png"), photos[3], {"prompt": comfy_graph("a rocket on a launch pad", 2)})
    picker = Picker("set", "best", Rules(keep=1, per="prompt"), note=print)
    alone = {each.source.stem: each.score for each in picker.run(Scorer.load("siglip2-base"), dry_run=True)}
    save(Path("set/shared.png"), photos[1])
    outcomes = Picker("set", "best", Rules(keep=1, per="prompt"), note=print).run(Scorer.load("siglip2-base"))
    assert images("best") == ["rocket.png"]
    assert outcomes[1].score == pytest.approx(alone["cat"], abs=0.01)


def test_a_renamed_subfolder_is_not_made_again(pick):
    pick()
    Path("best/day").rename("best/20_day")
    before = shown("best")
    for _ in range(2):
        pick()
        assert shown("best") == before


def test_a_caption_that_the_original_has_lost_moves_aside(pick):
    pick()
    Path("out/day/0.txt").unlink()
    assert "would be moved aside" in pick("--dry-run") and "0 images and 1 sidecar " in pick()
    assert "day/0.txt" not in shown("best") and Path("best/.earlier/1/day/0.txt").read_text() == "0"
    assert len(images("best")) == 4 and "Moved" not in pick()


def test_the_copy_of_an_original_that_was_painted_over_is_named(pick):
    pick()
    generation(Path("out/day/0.png"), 9, "fox")
    assert f"{Path('best/day/0.png')} stays, but its original has changed" in pick()


def test_the_manifest_names_no_folder_above_the_project_and_survives_a_spreadsheet(command, pick, ranked):
    save(Path("out/=1+1.png"), drawing(0))
    command("pick", Path("out").absolute(), "--to", Path("best").absolute(), "--keep", 9, "--rejects", "rest")
    text = Path("best", MANIFEST).read_text()
    assert "project" not in text + Path("rest", MANIFEST).read_text()
    header, *rows = csv.reader(io.StringIO(text))
    assert not any(cell.startswith("=") for row in rows for cell in row)
    with Path("best", MANIFEST).open("w", encoding="utf-8-sig", newline="") as file:
        reordered = [[*row[::-1], ""] for row in ([*map(str.title, header)], *sorted(rows))]
        csv.writer(file, delimiter=";").writerows([["My best"], [], *reordered, [""] * 8, [" "]])
    pick(keep=1)
    assert images("best") == ranked[:1]


def test_a_column_of_the_users_in_the_manifest_is_named_and_not_lost(command, pick):
    pick(keep=2)
    noted = Path("best", MANIFEST).read_text().replace("written\n", "written,my notes\n")
    Path("best", MANIFEST).write_text(noted)
    status, _, err = command("pick", "out", "--to", "best", "--keep", 1)
    assert status == 2 and "my_notes" in err and Path("best", MANIFEST).read_text() == noted


@pytest.mark.parametrize("moved", [False, True])
def test_a_folder_that_release_0_2_picked_is_still_ours(command, moved):
    released = ROOT / "tests" / "formats" / "2"
    shutil.copytree(released / "project", ".", dirs_exist_ok=True)
    for path in () if moved else Path().glob(f"*/{MANIFEST}"):
        path.write_text(path.read_text().replace("/pictures/project", os.getcwd()))
    Path("best/day1/1.txt").write_text("my caption")
    before = shown("best")
    options = ("--rejects", "rest", "--stars", "--model", released / "head-dinov2-small.safetensors")
    assert command("pick", "output", "--to", "best", "--keep", 3, *options)[0] == 0
    assert shown("best").keys() == before.keys() and images("rest") == ["3.png"]
    assert command("pick", "output", "--to", "best", "--keep", 1, *options)[0] == 0
    assert images("best") == ["1.png", "2.png"] and images("best/.earlier") == []
    assert Path("best/.earlier/1/day0/0.png").exists() and shown("best")["day1/1.txt"] == b"my caption"


class Person:
    """Does to a project what people do, and remembers which files in `best` are their work."""

    def __init__(self, seed):
        self.random, self.theirs, self.count = random.Random(seed), set(), 4

    def act(self):
        folder = self.random.choice(["out", "best"])
        files = sorted(
            Path(folder, name) for name, data in shown(folder).items() if name.endswith(".png") and data
        )
        action = self.random.choice(
            ["add", "edit", "rate", "caption", "xmp", "rename", "delete", "copy", "link"]
        )
        if files:
            made = getattr(self, action)(self.random.choice(files))
            self.theirs |= {path.as_posix()[5:] for path in made if path.parts[0] == "best"}

    def add(self, beside):
        return self.edit(beside.with_name(f"{self.random.randrange(6)}.png"))

    def edit(self, path):
        self.count += 1
        if not path.exists():
            path.unlink(missing_ok=True)  # a broken link
        return [generation(path, self.count, "fox")]

    def rate(self, path):
        rate(path)
        return [path]

    def caption(self, path, ending=".txt"):
        self.count += 1
        path.with_suffix(ending).write_text(f"{RATED * (ending == '.xmp')}<!--{self.count}-->")
        return [path, path.with_suffix(ending)]

    def xmp(self, path):
        return self.caption(path, ".xmp")

    def rename(self, path):
        self.count += 1
        self.theirs.discard(path.as_posix()[5:] if path.parts[0] == "best" else "")
        return [path.rename(path.with_name(f"renamed {self.count}.png"))]

    def delete(self, path):
        self.theirs.discard(path.as_posix()[5:] if path.parts[0] == "best" else "")
        if path.parts[0] == "best" or len(images("out")) > 2:
            path.unlink()
        return []

    def copy(self, path):
        twin = self._twin(path)
        if os.path.lexists(twin):
            return []
        twin.parent.mkdir(parents=True, exist_ok=True)
        self.count += 1
        return [Path(shutil.copy2(path, twin.with_name(f"copy {self.count}.png")))]

    def link(self, path):
        twin = self._twin(path)
        if path.is_symlink() or (path.parts[0] == "out" and not twin.parent.is_dir()):
            return []
        twin.parent.mkdir(parents=True, exist_ok=True)
        twin.unlink(missing_ok=True)
        twin.symlink_to(os.path.relpath(path, twin.parent))
        return [twin]

    @staticmethod
    def _twin(path):
        return Path({"out": "best", "best": "out"}[path.parts[0]], *path.parts[1:])


def pictures(files):
    return {
        Image.open(io.BytesIO(data)).tobytes()
        for name, data in files.items()
        if data and name.endswith(".png")
    }


@pytest.mark.parametrize("seed", [*range(10), 16, 53, 106, 153, 170, 192])
def test_whatever_people_do_no_byte_of_theirs_is_lost_or_hidden(scorer, seed):
    person, chance = Person(seed), random.Random(seed)

    def run(keep, **options):
        return Picker("out", "best", Rules(keep=keep), unreadable=print, note=print, **options).run(scorer)

    for _ in range(8):
        originals, before = shown("out"), shown("best")
        keep, options = (
            chance.randint(1, 5),
            {name: chance.random() < 0.3 for name in ("stars", "flat", "add")},
        )
        outcomes = run(keep, **options)
        after = shown("best")
        assert shown("out") == originals
        assert all(after.get(name, "gone") == before[name] for name in person.theirs if name in before)
        assert pictures(before) - pictures(originals) <= pictures(after)
        for each in outcomes:
            copy = each.destination and each.destination.relative_to("best")
            if each.reason is Reason.PICKED and copy.as_posix() not in before:
                assert Image.open(each.destination).tobytes() == Image.open(each.source).tobytes()
                captions = (path.with_suffix(".txt") for path in (each.source, *each.copies))
                caption = next((path.read_bytes() for path in captions if path.exists()), None)
                assert after.get(copy.with_suffix(".txt").as_posix()) == caption
            assert (each.reason is Reason.PICKED) == bool(copy and each.destination.exists())
        run(keep, **options)
        assert shown("best") == after
        for _ in range(chance.randint(1, 4)):
            person.act()
        if chance.random() < 0.2:
            os.rename(os.getcwd(), f"{os.getcwd()}+")
