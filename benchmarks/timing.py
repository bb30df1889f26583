"""Clocks and memory gauges."""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import psutil
import torch


def seconds(work: Callable[[], object], budget: float = 2.0, warm: bool = True) -> float:
    """The median of as many runs as fit the budget; a run longer than that is made once."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < 50):
        start = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] if warm and len(times) > 1 else times)


def process(*arguments: Any) -> tuple[float, float, str]:
    """Seconds, peak megabytes and the last line of output of a fresh Python."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output:
        child = psutil.Popen([sys.executable, *map(str, arguments)], stdout=output)
        while child.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, child.memory_info().rss)
            time.sleep(0.02)
        elapsed = time.perf_counter() - start
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, arguments)
        output.seek(0)
        return elapsed, peak / 2**20, (output.read().splitlines() or [""])[-1]
