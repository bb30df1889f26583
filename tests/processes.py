"""Runs code in a new process that has torch imported already, for tests that aren't about starting up."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path
from subprocess import CompletedProcess

if "forkserver" in multiprocessing.get_all_start_methods():
    _CONTEXT = multiprocessing.get_context("forkserver")
    # Not timm: it imports the hub, which reads its settings from the environment only once.
    _CONTEXT.set_forkserver_preload(["torch", "torchvision", "pytest"])
else:
    _CONTEXT = multiprocessing.get_context("spawn")


def run_python(code, *arguments, env=None):
    """Gives what subprocess.run would for `python -c code`, with the output as text."""
    argv = ["-c", *map(str, arguments)]
    with tempfile.TemporaryDirectory() as folder:
        outputs = Path(folder, "out"), Path(folder, "err")
        process = _CONTEXT.Process(target=_run, args=(code, argv, dict(env or os.environ), outputs))
        process.start()
        process.join()
        return CompletedProcess(argv, process.exitcode, *(path.read_text() for path in outputs))


def _run(code, argv, environment, outputs):
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = argv
    for descriptor, path in enumerate(outputs, start=1):
        with path.open("w") as file:
            os.dup2(file.fileno(), descriptor)
    exec(code, {"__name__": "__main__"})
