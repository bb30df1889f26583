"""The flow from images to features: take, prepare, gather into windows, encode."""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass

from PIL import Image
from torch import Tensor

from ..errors import ImageError
from ..images.inputs import Images, Item, decoded, items_of
from .cache import Embedding
from .preparation import Prepared, Unseen, prepare_on_device, prepare_on_host
from .reader import Reader

Progress = Callable[[int], object]  # told how many more images are done
_WORKERS = min(8, os.cpu_count() or 1)
# Of inputs that only we keep alive, in the read-ahead and again in a window. It is ten float32
# images of 1024 px: enough to keep the threads busy.
HELD_BYTES = 128 << 20
_WINDOW = 128  # images, when few of them need the backbone; it bounds the wait for the first result
_DEVICE_PIXELS = 8 << 20  # resized on an accelerator at once, in about 250 MB


@dataclass(frozen=True)
class Embedded:
    """One image, with an embedding for each reader, or else an `error`."""

    position: int
    item: Item
    embeddings: tuple[Embedding, ...]
    error: str = ""

    @property
    def name(self) -> str:
        return self.item.name(self.position)

    def checked(self) -> tuple[Embedding, ...]:
        if self.error:
            raise ImageError(f"{self.name}: {self.error}")
        return self.embeddings

    @property
    def embedding(self) -> Embedding:
        """The first reader's embedding."""
        return self.checked()[0]


def embed(images: Images, reader: Reader, progress: Progress | None = None) -> Iterator[Embedded]:
    """Each image with its embedding, in input order."""
    for window in embed_windows(images, [reader], progress):
        yield from window


def embed_windows(
    images: Images, readers: Sequence[Reader], progress: Progress | None = None
) -> Iterator[list[Embedded]]:
    """The images in input order, a few at a time."""
    done = 0
    with closing(_prepared(items_of(images), readers)) as prepared, ExitStack() as on_device:
        placed = None
        for window in _windows(prepared, min(reader.backbone.chunk for reader in readers)):
            made = []
            for number, reader in enumerate(readers):
                wanted = [each.by_reader[number] for each in window if not each.error]
                unseen = {each.key: each for each in wanted if isinstance(each, Unseen)}
                # A batch that is all in the cache never moves the weights. With several backbones,
                # a host may have put this one aside for another.
                if unseen and reader.backbone is not placed:
                    on_device.close()
                    on_device.enter_context(reader.backbone.placed())
                    placed = reader.backbone
                made.append(_encoded(list(unseen.values()), reader))
            yield [
                Embedded(position, each.item, _filled(each, made), each.error)
                for position, each in enumerate(window, start=done)
            ]
            done += len(window)
            if progress:
                progress(len(window))


def _prepared(items: Iterable[Item], readers: Sequence[Reader]) -> Generator[Prepared, None, None]:
    """Takes each item before the next is asked for. Threads do the rest while the backbone runs."""
    accelerated = is_accelerated(readers[0])
    ahead = 2 * max(readers[0].backbone.chunk, _WORKERS)
    queue: deque[tuple[Future[Prepared], int]] = deque()
    pool = ThreadPoolExecutor(_WORKERS, thread_name_prefix="dino-aesthetic")

    def finished(leaving: int) -> Iterator[Prepared]:
        while len(queue) > leaving or (queue and sum(size for _, size in queue) > HELD_BYTES):
            yield queue.popleft()[0].result()

    try:
        for group in _groups(items):
            item = group[0]
            if is_on_device(item):
                ready = prepare_on_device(group, readers)
            elif item.file is None and not accelerated:  # threads would take cores from the backbone
                ready = [prepare_on_host(item, readers)]
            else:
                taken = decoded(item) if item.file is None else item
                queue.append((pool.submit(prepare_on_host, taken, readers), _held(taken)))
                ready = []
            yield from finished(0 if ready else ahead)
            yield from ready
        yield from finished(0)
    finally:
        pool.shutdown(cancel_futures=True)


def is_accelerated(reader: Reader) -> bool:
    return reader.backbone.device.type != "cpu"


def is_on_device(item: Item) -> bool:
    return isinstance(item.source, Tensor) and not item.source.is_cpu


def _groups(items: Iterable[Item]) -> Iterator[list[Item]]:
    """Runs of like tensors on an accelerator, which share its kernels; any other item alone."""
    run: list[Item] = []
    for item in items:
        joins = is_on_device(item) and (not run or _kind(run[0]) == _kind(item))
        if run and (not joins or len(run) * item.pixels()[0].numel() >= _DEVICE_PIXELS):
            yield run
            run = []
        if is_on_device(item):
            run.append(decoded(item))
        else:
            yield [item]
    if run:
        yield run


def _kind(item: Item) -> object:
    pixels = item.pixels()
    return pixels.shape, pixels.dtype, pixels.device, item.value_range


def _held(item: Item) -> int:
    """The bytes that would be freed if we let go of it. A list's images are the caller's."""
    if isinstance(item.file, bytes):
        return len(item.file)
    if not item.borrowed:
        return 0
    source = item.source
    return 4 * source.width * source.height if isinstance(source, Image.Image) else item.pixels().nbytes


def _windows(prepared: Iterable[Prepared], chunk: int) -> Iterator[list[Prepared]]:
    """Runs of images that each give the backbone about a chunk of work."""
    window: list[Prepared] = []
    unseen = held = 0
    for each in prepared:
        window.append(each)
        unseen += any(isinstance(found, Unseen) for found in each.by_reader)
        held += _held(each.item)
        if unseen >= chunk or held >= HELD_BYTES or len(window) >= _WINDOW:
            yield window
            window, unseen, held = [], 0, 0
    if window:
        yield window


def _encoded(unseen: list[Unseen], reader: Reader) -> dict[bytes, Embedding]:
    if not unseen:
        return {}
    layout = reader.backbone.spec.layout
    rows = reader.backbone.encode([each.views for each in unseen], reader.patches)
    made = []
    for each, stack in zip(unseen, rows.split([len(each.views) for each in unseen]), strict=True):
        views, rest = (part.numpy().copy() for part in stack.tensor_split([layout.size], dim=1))
        side = math.isqrt(rest.shape[1] // layout.width)
        patches = rest.reshape(len(rest), side, side, layout.width) if reader.patches else None
        made.append(Embedding(each.key, views, each.state, patches))
    reader.remember(made)
    return {each.key: each for each in made}


def _filled(prepared: Prepared, made: list[dict[bytes, Embedding]]) -> tuple[Embedding, ...]:
    return tuple(
        new[each.key] if isinstance(each, Unseen) else each
        for each, new in zip(prepared.by_reader, made, strict=False)
    )
