"""A spec's problems, its bundles, and whether they fit. For the editor, REST and `plan`."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from rlweb.cluster import selectors as cluster
from rlweb.cluster.fit import shortfall
from rlweb.cluster.placement import Node, Room, total
from rlweb.runs.models import ON_CLUSTER, Job, State
from trainer.spec.checking import Checked, check


@dataclass(frozen=True)
class Plan:
    checked: Checked
    capacity: dict[str, float]
    reasons: list[str]
    """Why the bundles can never fit. Empty if they can."""
    must_wait: bool

    @property
    def fits(self) -> bool:
        return bool(self.checked.bundles) and not self.reasons

    @property
    def needs(self) -> dict[str, float]:
        return total(bundle.resources for bundle in self.checked.bundles)

    def to_data(self) -> dict[str, Any]:
        return {
            "bundles": [asdict(bundle) for bundle in self.checked.bundles],
            "strategy": self.checked.strategy,
            "fits": self.fits,
            "reasons": self.reasons,
            "warnings": self.checked.problems.warnings,
        }


def plan(data: Any, nodes: Sequence[Node] | None = None) -> Plan:
    """Against the given nodes, taken as idle, or else the cluster as it is now."""
    checked = check(data)
    jobs = [] if nodes else list(Job.objects.filter(state__in=[State.QUEUED, *ON_CLUSTER]))
    nodes = nodes or cluster.nodes()
    reasons = shortfall(checked.bundles, checked.strategy, free_rooms(nodes, []))
    queued = any(job.state == State.QUEUED for job in jobs)
    must_wait = queued or bool(
        shortfall(checked.bundles, checked.strategy, free_rooms(nodes, jobs))
    )
    return Plan(checked, total(node.resources for node in nodes), reasons, must_wait)


def free_rooms(nodes: Iterable[Node], jobs: Iterable[Job]) -> list[Room]:
    """The nodes, less the bundles that these jobs hold or are about to."""
    rooms = {node.id: Room(node) for node in nodes}
    for job in jobs:
        for bundle, node_id in zip(job.bundles, job.nodes, strict=False):
            if node_id in rooms:
                rooms[node_id].take(bundle["resources"])
    return list(rooms.values())
