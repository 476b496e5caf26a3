"""What the fork server imports, and the state of those libraries that no two forks may share."""

import contextlib
import ctypes
import gc
import importlib
import inspect
import multiprocessing
import os
import sys
from pathlib import Path

from trainer import renaming
from trainer.ray_internals import workers

THREADS = "OMP_NUM_THREADS"
_MODULES = (
    *workers.MODULES,
    "torch._dynamo",  # The first optimizer imports it.
    "ray.rllib.algorithms.ppo.torch.default_ppo_torch_rl_module",
    "trainer.diagnostics.meter",
    "trainer.diagnostics.random_baseline",
    "trainer.diagnostics.usage.meter",
    "trainer.fast.installing",
    "trainer.job.wiring",
    "trainer.job.checkpoints.replay_buffer",
    "trainer.job.driver.entry_point",
    "trainer.job.driver.small_jobs",
    "trainer.job.driver.training",
)
_BLAS_SETTERS = [
    f"{prefix}openblas_set_num_threads{suffix}"
    for prefix in ("scipy_", "")
    for suffix in ("64_", "")
]


def load() -> None:
    """Imports what every job needs. No pool of threads is started, since a fork would lose it."""
    gc.disable()
    was_given = THREADS in os.environ
    os.environ.setdefault(THREADS, "1")
    for name in _MODULES:
        importlib.import_module(name)
    # Each connector looks up its callers' modules. An unknown file makes `inspect` list them all.
    inspect.getmodule(compile("", "unknown.py", "exec"))
    if not was_given:
        del os.environ[THREADS]
    workers.after_threads_are_set(_size_blas)
    gc.collect()
    gc.freeze()  # The collector writes to what it visits, so each fork would copy every page.
    gc.enable()
    with contextlib.suppress(AttributeError):  # Only glibc has it.
        ctypes.CDLL(None).malloc_trim(0)


def files() -> list[str]:
    """Returns the file of each imported module. `getattr` would make a lazy one import more."""
    found = (getattr(module, "__dict__", {}).get("__file__") for module in [*sys.modules.values()])
    return [file for file in found if isinstance(file, str)]


def forget_our_modules() -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] == renaming.NAME]:
        del sys.modules[name]
        # Otherwise `inspect` fails on a folder with no `__init__.py` that takes the name.
        vars(inspect).get("_filesbymodname", {}).pop(name, None)


def holds_a_device() -> bool:
    """Returns whether a GPU's driver has been started. It then has the device's file open."""
    files = map(os.path.realpath, Path("/proc/self/fd").iterdir())
    return any(file.startswith(("/dev/nvidia", "/dev/kfd", "/dev/dxg")) for file in files)


def renew() -> None:
    """Draws again what the imports drew at random. Python itself does so for `random`."""
    import numpy
    import torch

    numpy.random.seed()
    torch.default_generator.seed()
    multiprocessing.current_process().authkey = os.urandom(32)


def _size_blas() -> None:
    """Gives NumPy and SciPy a thread for each of the worker's CPUs. Ray does so only for torch."""
    threads = int(os.environ.get(THREADS, 1))
    if threads == 1 or "OPENBLAS_NUM_THREADS" in os.environ:
        return
    mapped = Path("/proc/self/maps").read_text().splitlines()
    for path in {line.split(maxsplit=5)[-1] for line in mapped if "openblas" in line}:
        for name in _BLAS_SETTERS:
            with contextlib.suppress(AttributeError, OSError):
                getattr(ctypes.CDLL(path), name)(min(threads, len(os.sched_getaffinity(0))))
