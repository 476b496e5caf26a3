"""What a node really uses, as the agent that Ray runs on it reports."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class NodeUse:
    node: str
    cpus: float
    """Of all the machine's programs, in Ray or not."""
    cores: float
    memory_mb: float
    total_memory_mb: float
    cards: list[dict[str, Any]]
    """For each GPU: its `name`, how `busy` it is, its `memory_mb` and its `total_memory_mb`."""

    @property
    def cpu_share(self) -> float:
        return self.cpus / self.cores

    @property
    def memory_share(self) -> float:
        return self.memory_mb / self.total_memory_mb


def from_summary(summary: dict[str, Any]) -> NodeUse | None:
    """Returns None for a node that is dead, or whose agent has not reported."""
    raylet, memory, cores = summary["raylet"], summary.get("mem"), summary.get("cpus")
    if raylet.get("state") != "ALIVE" or not (memory and memory[0] and cores and cores[0]):
        return None
    return NodeUse(
        node=raylet["nodeId"],
        cpus=(summary.get("cpu") or 0) / 100 * cores[0],
        cores=cores[0],
        memory_mb=memory[3] / 2**20,
        total_memory_mb=memory[0] / 2**20,
        cards=[_card(gpu) for gpu in summary.get("gpus") or ()],
    )


def _card(gpu: dict[str, Any]) -> dict[str, Any]:
    busy = gpu.get("utilizationGpu")
    return {
        "name": gpu.get("name", ""),
        "busy": busy / 100 if busy is not None and busy >= 0 else None,
        "memory_mb": gpu.get("memoryUsed"),
        "total_memory_mb": gpu.get("memoryTotal"),
    }
