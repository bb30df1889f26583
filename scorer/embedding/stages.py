"""The flow from images to features: look up, decode, crop and encode, a chunk at a time."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from ..backbones.backbone import Backbone, halving
from ..errors import ImageError
from ..images.inputs import Item, content_key
from ..images.pixels import crops_of, to_bytes
from .cache import Embedding, State
from .store import Store

_WORKERS = min(8, os.cpu_count() or 1)
_WINDOW = 128  # images held at most, when few of them need the backbone
_DEVICE_PIXELS = 8 << 20  # resized on an accelerator at once


@dataclass
class Job:
    """One image on its way. It comes out with an `embedding` or an `error`."""

    position: int
    item: Item
    key: bytes = b""
    pixels: Tensor | None = None
    crops: Tensor | None = None
    state: State = State.OK
    embedding: Embedding | None = None
    error: str = ""

    @property
    def waiting(self) -> bool:
        return self.embedding is None and not self.error

    def result(self) -> Embedding:
        if self.embedding is None:
            raise self.failure()
        return self.embedding

    def failure(self) -> ImageError:
        return ImageError(f"{self.item.name(self.position)}: {self.error}")


@dataclass(frozen=True)
class Embedder:
    backbone: Backbone
    framing: str = "center"
    store: Store | None = None

    def run(self, items: Iterable[Item]) -> Iterator[list[Job]]:
        """Finished jobs, in input order, a few at a time."""
        with ExitStack() as stack:
            placed = False
            for window in self._windows(self._read_ahead(items)):
                # A batch that is all in the cache never moves the weights.
                if not placed and any(job.waiting for job in window):
                    stack.enter_context(self.backbone.placed())
                    placed = True
                self._crop_on_device([job for job in window if job.waiting and job.crops is None])
                self._encode([job for job in window if job.waiting])
                for job in window:
                    job.pixels = job.crops = None
                yield window

    def _read_ahead(self, items: Iterable[Item]) -> Iterator[Job]:
        """Threads decode files, and hash tensors for an accelerator, while the backbone runs."""
        queue: deque[Job | Future[Job]] = deque()
        pool = ThreadPoolExecutor(_WORKERS, thread_name_prefix="dino-aesthetic")
        ahead = 0
        try:
            for position, item in enumerate(items):
                job, source = Job(position, item), item.source
                if isinstance(source, Tensor):
                    threaded = self.backbone.accelerated and source.is_cpu
                else:
                    # A PIL image is read at once: its owner may close it or seek in it next.
                    threaded = not isinstance(source, Image.Image)
                if threaded:
                    ahead = max(2 * self.backbone.chunk, 2 * _WORKERS)
                queue.append(pool.submit(self._read, job) if threaded else self._read(job))
                if len(queue) > ahead:
                    yield _finished(queue.popleft())
            while queue:
                yield _finished(queue.popleft())
        finally:
            pool.shutdown(cancel_futures=True)

    def _windows(self, jobs: Iterable[Job]) -> Iterator[list[Job]]:
        window: list[Job] = []
        waiting = 0
        for job in jobs:
            window.append(job)
            waiting += job.waiting
            if waiting >= self.backbone.chunk or len(window) >= _WINDOW:
                yield window
                window, waiting = [], 0
        if window:
            yield window

    def _read(self, job: Job) -> Job:
        source = job.item.source
        try:
            if isinstance(source, (Tensor, Image.Image)):
                job.pixels = job.item.pixels()
                if job.pixels.is_cpu:
                    salt = f"{self.framing} {job.item.value_range}"
                    if self._look_up(job, content_key(job.pixels, salt)):
                        job.pixels = None
                    # A PIL image's pixels are our own copy, which mustn't wait at full size.
                    elif isinstance(source, Image.Image) or not self.backbone.accelerated:
                        self._crop([job], job.pixels[None])
            else:
                before = _version(source)
                if not self._look_up(job, content_key(source, self.framing)):
                    fast = self.backbone.precision == "fast"
                    pixels = job.item.pixels(3 * self.backbone.spec.size if fast else None)
                    if _version(source) != before:
                        raise ImageError("It changed while it was being read. Run this again.")
                    self._crop([job], pixels[None])
        except ImageError as error:
            job.error = str(error)
        return job

    def _look_up(self, job: Job, key: bytes) -> bool:
        job.key = key
        job.embedding = self.backbone.cache.get(key)
        if self.store is not None:
            if job.embedding is None:
                job.embedding = self.store.get(self.backbone.identity, key)
            else:
                self.store.put(self.backbone.identity, [job.embedding])
        return job.embedding is not None

    def _crop(self, jobs: list[Job], batch: Tensor) -> None:
        levels, states = to_bytes(batch, jobs[0].item.value_range)
        crops = crops_of(levels, self.backbone.spec.size, self.framing)
        # Hashing a whole image would bring it back from the accelerator; its crops are small.
        on_host = None if all(job.key for job in jobs) else crops.cpu()
        for index, job in enumerate(jobs):
            job.pixels, job.crops, job.state = None, crops[index], states[index]
            if on_host is not None and not job.key:
                self._look_up(job, content_key(on_host[index], f"crops {job.state.name}"))

    def _crop_on_device(self, jobs: list[Job]) -> None:
        def kind(job: Job) -> tuple[torch.Size, object]:
            assert job.pixels is not None
            return job.pixels.shape, (job.pixels.dtype, job.pixels.device, job.item.value_range)

        for (shape, _), alike in groupby(jobs, kind):
            chunk = max(1, _DEVICE_PIXELS // (shape[1] * shape[2]))
            halving(self._crop_together, list(alike), chunk)

    def _crop_together(self, jobs: list[Job]) -> None:
        pixels = [job.pixels for job in jobs if job.pixels is not None]
        if pixels[0].dtype in (torch.float64, torch.uint16) and pixels[0].is_cpu:
            device = pixels[0].device  # MPS has no float64, and few kernels take uint16
        else:
            device = self.backbone.device
        try:
            self._crop(jobs, torch.stack([image.to(device) for image in pixels]))
        except ImageError as error:
            if len(jobs) == 1:
                jobs[0].error = str(error)
            else:
                halving(self._crop_together, jobs, 1)  # to find which of them is at fault

    def _encode(self, jobs: list[Job]) -> None:
        distinct = {job.key: job for job in jobs}
        crops = [job.crops for job in distinct.values() if job.crops is not None]
        if not crops:
            return
        features = self.backbone.encode(crops).split([len(views) for views in crops])
        made = {
            key: Embedding(key, views.numpy().copy(), job.state)
            for (key, job), views in zip(distinct.items(), features, strict=True)
        }
        for embedding in made.values():
            self.backbone.cache.put(embedding)
        if self.store is not None:
            self.store.put(self.backbone.identity, made.values())
        for job in jobs:
            job.embedding = made[job.key]


def _finished(job: "Job | Future[Job]") -> Job:
    return job if isinstance(job, Job) else job.result()


def _version(source: object) -> object:
    """Changes when a file is rewritten, so that features aren't stored under stale content."""
    if isinstance(source, Path) and os.path.exists(source):
        status = source.stat()
        return status.st_mtime_ns, status.st_size
    return None
