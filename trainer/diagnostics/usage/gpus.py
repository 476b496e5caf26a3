"""Follows one process's use of NVIDIA cards, through NVML."""

import os
import statistics
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

EVERY_S = 1.0


class GpuReading(NamedTuple):
    busy: float
    """The sum of all samples so far. In one sample, 1 is a card that is busy throughout."""
    samples: int
    memory_mb: float
    is_shared: bool
    """The figures include other processes on the card, which NVML could not tell apart."""


class GpuWatch:
    """Samples in a thread of its own.

    NVML tells only of the last second or less, and at an iteration's end that is always an update.
    """

    def __init__(self, nvml: Any, reserved: Sequence[int | str]) -> None:
        """`reserved` has Ray's ids for the process's cards. With none, every card is searched."""
        self.reading: GpuReading | None = None
        self._nvml, self._reserved = nvml, reserved
        self._sampled_at = time.time()
        self._has_ended = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._watch, name="rlweb-gpus", daemon=True).start()

    def stop(self) -> None:
        self._has_ended.set()

    def _watch(self) -> None:
        try:
            self._nvml.nvmlInit()
        except self._nvml.NVMLError:  # There is no NVIDIA driver.
            return
        while not self._has_ended.is_set():
            with suppress(self._nvml.NVMLError):  # A part of a divided card has no such figures.
                self.sample()
            self._has_ended.wait(EVERY_S)

    def sample(self) -> None:
        ids = self._reserved or range(self._nvml.nvmlDeviceGetCount())
        cards = [found for card in ids if (found := self._use_of(self._handle(card)))]
        self._sampled_at = time.time()
        if cards:
            busy, memory, is_shared = map(sum, zip(*cards, strict=True))
            before = self.reading or GpuReading(0, 0, 0, is_shared=False)
            self.reading = GpuReading(
                before.busy + busy, before.samples + 1, memory / 2**20, bool(is_shared)
            )

    def _handle(self, card: int | str) -> Any:
        if str(card).isdigit():
            return self._nvml.nvmlDeviceGetHandleByIndex(int(card))
        return self._nvml.nvmlDeviceGetHandleByUUID(card)

    def _use_of(self, card: Any) -> tuple[float, int, bool] | None:
        """Returns how busy it is, the bytes in use, and whether those include others' work."""
        nvml = self._nvml
        processes = nvml.nvmlDeviceGetComputeRunningProcesses(card)
        # In a container, NVML lists processes by the ids that they have outside it.
        own = next((process for process in processes if process.pid == os.getpid()), None)
        if own is None and not self._reserved:
            return None
        if not processes:
            return 0, 0, False
        is_alone = len(processes) == 1
        if own and own.usedGpuMemory is not None:
            memory = own.usedGpuMemory
        else:
            memory = nvml.nvmlDeviceGetMemoryInfo(card).used
        if own and not is_alone and (busy := self._own_share_of(card)) is not None:
            return busy, memory, own.usedGpuMemory is None
        return nvml.nvmlDeviceGetUtilizationRates(card).gpu / 100, memory, not is_alone

    def _own_share_of(self, card: Any) -> float | None:
        try:
            samples = self._nvml.nvmlDeviceGetProcessUtilization(card, int(self._sampled_at * 1e6))
        except self._nvml.NVMLError_NotFound:  # No process has been busy since then.
            return 0
        except self._nvml.NVMLError:
            return None
        own = [sample.smUtil for sample in samples if sample.pid == os.getpid()]
        return statistics.fmean(own or [0]) / 100
