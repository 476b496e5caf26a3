"""Against a stand-in for NVML, whose names are checked against the bindings that come with Ray."""

import inspect
import os
from types import SimpleNamespace

import pytest

from tests.installation import wait_for
from trainer import ray_internals
from trainer.diagnostics.usage import gpus, meter, processes

REAL = ray_internals.nvml()
ME, MB = os.getpid(), 2**20


def card(busy, memory, holders, by_process=None):
    """`holders` has each process's megabytes, and `by_process` its share of the card in percent."""
    return SimpleNamespace(busy=busy, memory=memory, holders=holders, by_process=by_process)


class Nvml:
    NVMLError, NVMLError_NotFound = REAL.NVMLError, REAL.NVMLError_NotFound

    def __init__(self, *cards):
        self.cards = cards

    def nvmlInit(self):
        pass

    def nvmlDeviceGetCount(self):
        return len(self.cards)

    def nvmlDeviceGetHandleByIndex(self, index):
        return self.cards[index]

    def nvmlDeviceGetHandleByUUID(self, uuid):
        return self.cards[int(uuid.removeprefix("GPU-"))]

    def nvmlDeviceGetComputeRunningProcesses(self, handle):
        return [
            REAL.nvmlStructToFriendlyObject(REAL.c_nvmlProcessInfo_t(pid, size * MB))
            for pid, size in handle.holders.items()
        ]

    def nvmlDeviceGetMemoryInfo(self, handle):
        return REAL.c_nvmlMemory_t(used=handle.memory * MB)

    def nvmlDeviceGetUtilizationRates(self, handle):
        return REAL.c_nvmlUtilization_t(gpu=handle.busy)

    def nvmlDeviceGetProcessUtilization(self, handle, timeStamp):
        if handle.by_process is None:
            raise REAL.NVMLError(REAL.NVML_ERROR_NOT_SUPPORTED)
        if not handle.by_process:
            raise REAL.NVMLError(REAL.NVML_ERROR_NOT_FOUND)
        sample = REAL.c_nvmlProcessUtilizationSample_t
        return [sample(pid=pid, smUtil=busy) for pid, busy in handle.by_process.items()]


def test_the_stand_in_has_only_functions_that_the_real_bindings_have():
    for name, function in inspect.getmembers(Nvml(), inspect.ismethod):
        if name.startswith("nvml"):
            inspect.signature(getattr(REAL, name)).bind(*inspect.signature(function).parameters)


@pytest.mark.parametrize(
    ("cards", "reserved", "expected"),
    [
        ([card(99, 9, {1: 9}), card(60, 900, {ME: 800})], [1], (0.6, 1, 800, False)),
        ([card(60, 900, {ME: 800})], ["GPU-0"], (0.6, 1, 800, False)),
        ([card(50, 1, {ME: 100}), card(25, 1, {ME: 50})], ["0", "1"], (0.75, 1, 150, False)),
        ([card(90, 900, {ME: 200, 1: 700}, {ME: 20, 1: 70})], [0], (0.2, 1, 200, False)),
        ([card(0, 900, {ME: 200, 1: 700}, {})], [0], (0, 1, 200, False)),
        ([card(90, 900, {ME: 200, 1: 700})], [0], (0.9, 1, 200, True)),
        ([card(40, 900, {1: 800})], [0], (0.4, 1, 900, False)),
        ([card(40, 900, {1: 400, 2: 400})], [0], (0.4, 1, 900, True)),
        ([card(0, 300, {})], [0], (0, 1, 0, False)),
        ([card(99, 9, {1: 9}), card(30, 900, {ME: 800})], [], (0.3, 1, 800, False)),
        ([card(99, 9, {1: 9})], [], None),
    ],
    ids=[
        *("its own card", "by uuid", "two cards", "a shared card", "a shared and idle card"),
        *("no figures by process", "in a container", "shared in a container", "an unused card"),
        *("a card that it has not reserved", "no card of its own"),
    ],
)
def test_a_process_is_given_its_own_use_of_the_cards(cards, reserved, expected):
    watch = gpus.GpuWatch(Nvml(*cards), reserved)
    watch.sample()
    assert watch.reading == expected


def test_an_actor_that_holds_a_card_is_sampled_between_its_readings(monkeypatch):
    nvml = Nvml(card(50, 900, {ME: 800}))
    monkeypatch.setattr(ray_internals, "nvml", lambda: nvml)
    monkeypatch.setattr(gpus, "EVERY_S", 0.01)
    context = SimpleNamespace(get_node_id=lambda: "node")
    connected = SimpleNamespace(
        is_initialized=lambda: True, get_runtime_context=lambda: context, get_gpu_ids=lambda: [0]
    )
    monkeypatch.setattr(processes, "ray", connected)
    totals = meter.ActorTotals()
    totals.add(first := processes.read(None))
    wait_for(lambda: processes.read(None).gpu != first.gpu, "a sample", every=0.01)
    totals.add(processes.read(None))
    processes._gpu_watch((0,)).stop()
    processes._gpu_watch.cache_clear()
    used = totals.usage("learner 1")
    assert (used.gpus, used.gpus_now, used.gpu_memory_mb) == (0.5, 0.5, 800)


def test_with_no_driver_there_are_no_figures():
    class Absent(Nvml):
        def nvmlInit(self):
            raise REAL.NVMLError(REAL.NVML_ERROR_LIBRARY_NOT_FOUND)

    watch = gpus.GpuWatch(Absent(), [0])
    watch._watch()
    assert watch.reading is None
