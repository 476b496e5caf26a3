"""Reads the clocks and counters of the process in which it is called."""

import atexit
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import ray
import torch

from trainer import ray_internals
from trainer.diagnostics.usage.gpus import GpuReading, GpuWatch


class Reading(NamedTuple):
    """The seconds count from arbitrary points, so only two readings of one process say anything."""

    node: str
    pid: int
    clock: float
    spent: dict[str, float]
    cpu_seconds: float
    memory_mb: float
    gpu: GpuReading | None
    cost: float
    """The CPU seconds that this reading took."""
    starved: float | None = None
    """The seconds in which the thread that does its work could have run, and had no core."""


def read(actor: Any, activities: Callable[[Any], dict[str, float]] | None = None) -> Reading:
    """The CPU and the memory include those of the processes that it has started."""
    began = time.thread_time()
    clock, spent = time.perf_counter(), activities(actor) if activities else {}
    cpu_seconds = memory = 0.0
    for process in _with_descendants(psutil.Process()):
        with suppress(psutil.Error):  # It has just ended.
            times = process.cpu_times()
            cpu_seconds += times.user + times.system + times.children_user + times.children_system
            memory += process.memory_info().rss
    is_connected = ray.is_initialized()
    node = ray.get_runtime_context().get_node_id() if is_connected else ""
    cards = tuple(ray.get_gpu_ids()) if is_connected else ()
    gpu = _gpu_watch(cards).reading if cards or torch.cuda.is_initialized() else None
    starved = _seconds_without_a_core()
    cost = time.thread_time() - began
    figures = (cpu_seconds, memory / 2**20, gpu, cost, starved)
    return Reading(node, os.getpid(), clock, spent, *figures)


def _seconds_without_a_core() -> float | None:
    try:
        return int(Path("/proc/thread-self/schedstat").read_text().split()[1]) / 1e9
    except OSError:  # Only Linux counts them.
        return None


def _with_descendants(process: psutil.Process) -> list[psutil.Process]:
    if hasattr(os, "waitid"):  # This spares most actors a search of all the node's processes.
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return [process]
    return [process, *process.children(recursive=True)]


@cache
def _gpu_watch(cards: tuple[int | str, ...]) -> GpuWatch:
    watch = GpuWatch(ray_internals.nvml(), cards)
    watch.start()
    atexit.register(watch.stop)
    return watch
