"""Scores images on Ray Data, with one model in each worker."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..extras import require
from ..heads.head import Head
from ..images.folders import find_images
from ..images.formats import PICTURE_EXTENSIONS, missing_decoder
from ..images.inputs import EncodedImage
from ..scorer import Scorer
from ..scoring.verdicts import judged
from ..selection.policy import check_count
from ..storage.files import PathLike


class _Worker:
    def __init__(self, head: Head, precision: str, weights: Path | None, filesystem: Any, gpu: bool) -> None:
        self._filesystem = filesystem
        self._scorer = Scorer.of(head, None if gpu else "cpu", precision, weights=weights)

    def __call__(self, batch: Any) -> Any:
        import pyarrow

        paths = batch["path"].to_pylist()
        rows = {path: {"path": path} for path in paths}

        def files() -> Any:
            # Read here, not by Ray, so that one unreadable file is a row and not a failed job.
            for path in paths:
                try:
                    with self._filesystem.open_input_stream(path, compression=None) as file:
                        yield EncodedImage(file.read(), path)
                except OSError as error:
                    rows[path]["problem"] = f"It can't be opened ({error}). Check the path."

        def unreadable(image: Any, reason: str) -> None:
            rows[image.name]["problem"] = missing_decoder(Path(image.name).suffix) or reason

        for each, verdict in judged(self._scorer.formula, files(), unreadable=unreadable):
            rows[each.name].update(
                score=verdict.score, percentile=verdict.percentile, problem=verdict.problem
            )
        schema = pyarrow.schema(
            {"path": "string", "score": "float32", "percentile": "float32", "problem": "string"}
        )
        return pyarrow.Table.from_pylist([rows[path] for path in paths], schema)


def score_to_parquet(
    paths: PathLike | Sequence[PathLike],
    output: PathLike,
    scorer: Scorer | None = None,
    *,
    workers: int = 1,
    gpus_per_worker: float = 0,
    cpus_per_worker: float = 1,
    batch_size: int = 64,
) -> None:
    """Writes `path`, `score`, `percentile` and `problem` for each image into a new Parquet folder.

    `paths` are folders, files or URIs that Ray reads. The scorer's head, taste and framing
    go to the workers, and each loads the backbone itself. A bad file has no score.
    """
    data = require("ray.data", "ray")
    from pyarrow import fs

    check_count("workers", workers)
    check_count("batch_size", batch_size)
    target, folder = _resolve(output)
    if target.get_file_info(fs.FileSelector(folder, allow_not_found=True)):
        raise InputError(f"{output} is not empty, and its rows would mix with these. Choose a new folder.")
    sources = [_resolve(path) for path in ([paths] if isinstance(paths, (str, os.PathLike)) else paths)]
    if len({filesystem.type_name for filesystem, _ in sources}) > 1:
        raise InputError("These paths are on different kinds of storage. Score each kind in its own job.")
    found = list(dict.fromkeys(file for source in sources for file in _images(*source)))
    if not found:
        raise InputError(f"There are no images in {paths}. Check the path.")
    scorer = scorer or Scorer.load(device="cpu")
    if scorer.formula.others:
        raise InputError("A prompt or a reward can't go to Ray's workers. Pass the scorer without them.")
    import pyarrow

    # Several blocks for each worker, so that none is left with a long tail.
    size = max(1, min(16 * batch_size, len(found) // (4 * workers)))
    blocks = [pyarrow.table({"path": found[start : start + size]}) for start in range(0, len(found), size)]
    scored = data.from_arrow(blocks).map_batches(
        _Worker,
        fn_constructor_args=(
            scorer.head,
            scorer.backbone.precision,
            _weights_folder(scorer),
            sources[0][0],
            gpus_per_worker > 0,
        ),
        batch_size=min(batch_size, size),
        batch_format="pyarrow",
        compute=data.ActorPoolStrategy(size=min(workers, len(blocks))),
        num_cpus=cpus_per_worker,
        num_gpus=gpus_per_worker,
    )
    # The workers may hold every CPU, and writing takes next to none.
    scored.write_parquet(folder, filesystem=target, ray_remote_args={"num_cpus": 0})


def _weights_folder(scorer: Scorer) -> Path | None:
    """The folder that the scorer's backbone came from, if it was not the hub's."""
    name = scorer.head.backbone.weights.local_name
    return next(
        (folder.resolve() for folder in scorer.backbone.runtime.folders if (folder / name).is_file()), None
    )


def _resolve(path: PathLike) -> tuple[Any, str]:
    from pyarrow import fs

    if "://" in str(path):
        filesystem, inside = fs.FileSystem.from_uri(str(path))
        return filesystem, inside
    return fs.LocalFileSystem(), os.path.abspath(path).replace(os.sep, "/")


def _images(filesystem: Any, path: str) -> list[str]:
    from pyarrow import fs

    kind = filesystem.get_file_info(path).type
    if kind == fs.FileType.NotFound:
        raise InputError(f"There is nothing at {path}. Check the path.")
    if kind == fs.FileType.File:
        return [path]
    if filesystem.type_name == "local":
        # One that can't be read here still gets its row, with the reason.
        unread: list[Path] = []
        found = list(find_images([path], unreadable=lambda file, _: unread.append(file)))
        return [file.as_posix() for file in found + unread]
    entries = filesystem.get_file_info(fs.FileSelector(path, recursive=True))
    return sorted(
        entry.path
        for entry in entries
        if entry.is_file
        and f".{entry.extension.lower()}" in PICTURE_EXTENSIONS
        and "/." not in entry.path[len(path) - 1 :]
    )
