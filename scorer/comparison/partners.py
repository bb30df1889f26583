"""Matches the images of two folders that are certain to have been made for the same request."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..errors import ImageError
from ..images.inputs import content_key
from ..metadata.origin import Origin
from ..sorting.sameness import same_pixels

_COUNTER = re.compile(r"(?<=_)\d{5}(?=_?$)|(?<![^/])\d{5}(?=-\d)")  # in ComfyUI's names, and in A1111's


class Side(NamedTuple):
    folder: Path
    origins: Mapping[Path, Origin]  # by place under the folder, in order of name


class Pairing(NamedTuple):
    pairs: list[tuple[Path, Path]]
    doubtful: tuple[set[Path], set[Path]]  # on each side: those that had a possible partner, but no sure one


@dataclass(eq=False)
class _File:
    path: Path
    place: Path
    size: int
    origin: Origin
    topic: str
    name: str  # its place without the extension
    kind: str  # and without the numbers, such as "draft_#"
    run: range | None = None  # the counters of the files with this request, and otherwise this name
    last: int | None = None  # the highest counter of all the files with otherwise this name
    position: int | None = None  # in its batch, if the batch is whole
    is_stage: bool = False  # like drafts and grids, most of its kind share their request with another kind

    @property
    def asked(self) -> Hashable:
        """The file's topic and seed, or None if either is unknown."""
        return (self.topic, self.origin.seeds) if self.topic and self.origin.seeds else None

    @property
    def request(self) -> Hashable:
        """The file's topic, seed and input pictures, or None if too little is known."""
        inputs = self.origin.inputs
        return (self.topic, self.origin.seeds, inputs) if inputs else self.asked


_Key = Callable[[_File], Hashable]  # None for a file that it says nothing of

# What can make a pair, surest first. Each does so only where it fits one file on each side.
_KEYS: tuple[_Key, ...] = (
    lambda file: None if file.position is None else (file.request, file.kind, file.position),
    lambda file: file.request and (file.request, file.place),
    lambda file: file.request and (file.request, file.name),
    lambda file: None if file.position is None else (file.request, file.position),
    lambda file: file.request and (file.request, file.kind),
    lambda file: file.request,
    lambda file: file.asked,  # one side may have a picture more, as for a ControlNet
    lambda file: file.place,
    lambda file: file.name,
)


def pair_up(a: Side, b: Side) -> Pairing:
    """Pairs identical files, and then those that one of the keys singles out."""
    left, right = _files(a), _files(b)
    partners: dict[_File, _File] = {}
    for one, other in _identical(left, right):
        partners[one], partners[other] = other, one
    for key in _KEYS:
        # Among all files: the two that are left over may be a draft and a grid.
        ones, others = _by(key, left), _by(key, right)
        for value in ones.keys() & others.keys():
            one, other, *more = ones[value] + others[value]
            if not more and one not in partners and other not in partners and _may_pair(one, other):
                partners[one], partners[other] = other, one
    pairs = [(file.place, partners[file].place) for file in left if file in partners]
    left, right = _without(left, partners), _without(right, partners)
    return Pairing(pairs, (_doubtful(left, right), _doubtful(right, left)))


def _identical(left: list[_File], right: list[_File]) -> Iterator[tuple[_File, _File]]:
    """Pairs files with the same bytes, whatever their names. Namesakes with the same pixels go first."""
    sizes = {file.size for file in left} & {file.size for file in right}
    digests = {}
    for file in left + right:
        if file.size in sizes:
            with suppress(ImageError):  # scoring will report it
                digests[file] = content_key(file.path)
    ones, others = _by(digests.get, left), _by(digests.get, right)
    shared = ones.keys() & others.keys()
    namesakes = {file.place: file for file in right}
    taken = set()
    for one in left:
        other = namesakes.get(one.place)
        if other is None:
            continue
        twins = [digests[file] for file in (one, other) if digests.get(file) in shared]
        is_resaved = len(twins) == 1 and not _disagree(one, other) and same_pixels(one.path, other.path)
        if is_resaved or (len(twins) == 2 and twins[0] == twins[1]):
            taken |= {one, other}
            yield one, other
    for digest in shared:
        yield from zip(_without(ones[digest], taken), _without(others[digest], taken), strict=False)


def _may_pair(a: _File, b: _File) -> bool:
    if _disagree(a, b) or (a.kind != b.kind and (a.is_stage or b.is_stage)):
        return False
    if a.position is not None and b.position is not None:
        return a.position == b.position
    # After an image that was never made, equal counters are different images, and the runs end apart.
    if not (a.request and b.request):
        return a.last == b.last
    return not (a.name == b.name and a.run and b.run and a.run[-1] != b.run[-1])


def _disagree(a: _File, b: _File) -> bool:
    """Whether two files' metadata conflict, as it may for two that are called ComfyUI_00001_.png."""
    ours, theirs = set(a.origin.inputs), set(b.origin.inputs)
    return (
        bool(a.topic and b.topic and a.topic != b.topic)
        or a.origin.differs_in_seed(b.origin)
        or not (ours <= theirs or theirs <= ours)
    )


def _files(side: Side) -> list[_File]:
    files = []
    for place, origin in side.origins.items():
        path, name, size = side.folder / place, place.with_suffix("").as_posix(), 0
        with suppress(OSError):
            size = path.stat().st_size
        files.append(_File(path, place, size, origin, origin.topic, name, re.sub(r"\d+", "#", name)))
    for numbers in _counters(files):
        last = max(numbers.values())
        for file in numbers:
            file.last = last
    with_others: Counter[str] = Counter()
    for alike in _by(lambda file: file.request, files).values():
        _number(alike)
        if len({file.kind for file in alike}) > 1:
            with_others.update(file.kind for file in alike)
    totals = Counter(file.kind for file in files)
    for file in files:
        file.is_stage = 2 * with_others[file.kind] >= totals[file.kind]
    return files


def _counters(files: list[_File]) -> Iterable[dict[_File, int]]:
    """Each file's counter, in sets of files whose names differ in nothing else."""
    runs: dict[str, dict[_File, int]] = defaultdict(dict)
    for file in files:
        if counter := _COUNTER.search(file.name):
            runs[_COUNTER.sub("#", file.name)][file] = int(counter[0])
    return runs.values()


def _number(alike: list[_File]) -> None:
    """Sets the run and position of the files of one request."""
    for numbers in _counters(alike):
        run = range(min(numbers.values()), max(numbers.values()) + 1)
        for file, number in numbers.items():
            file.run = run
            if len(run) == file.origin.batch > 1:
                file.position = number - run.start


def _doubtful(files: list[_File], others: list[_File]) -> set[Path]:
    known = {clue for other in others for clue in (other.request, other.name)}
    unknown = {other.name for other in others if not other.request}
    return {file.place for file in files if (file.request or file.name) in known or file.name in unknown}


def _without(files: list[_File], taken: Container[_File]) -> list[_File]:
    return [file for file in files if file not in taken]


def _by(key: _Key, files: Iterable[_File]) -> dict[Hashable, list[_File]]:
    found = defaultdict(list)
    for file in files:
        if (value := key(file)) is not None:
            found[value].append(file)
    return found
